// Scatter-add on int64, the one integer type whose variables TensorFlow keeps on a GPU.
#include "tf_ops/kernels/gpu/source.h"
#include "tf_ops/kernels/update/gpu/loops.h"

namespace tf_ops::gpu {
namespace {

struct AddSlices {
  Source grad;
  uint64_t* var;

  TF_OPS_INLINE void operator()(int64_t quad) const {
    const Place place = grad.Locate(quad);
    for (int lane = 0; lane < place.lanes; ++lane) {
      int64_t key = place.first;
      do {
        const int64_t from =
            grad.broadcast ? 0 : grad.slice(key) * grad.width + place.column + lane;
        var[place.offset + lane] += grad.values.As<uint64_t>()[from];
      } while (grad.Continues(++key));
    }
  }
};

}  // namespace

void AddIntegers(const Job& job, const Device& device) {
  const Target& target = job.targets[0];
  const Source grad = MakeSource(target.grad, Repeats::kInOrder, AbsentRows::kSkip, device);
  ForEach(device, grad.quads(), AddSlices{grad, target.state[0].array().As<uint64_t>()});
}

}  // namespace tf_ops::gpu
