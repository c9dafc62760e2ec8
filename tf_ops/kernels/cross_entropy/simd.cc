// Cross-entropy over one tile of a row.
#include "tf_ops/kernels/cross_entropy/simd.h"

#include <limits>

#include "tf_ops/kernels/cpu/simd/vec.h"

namespace tf_ops::cpu::TF_OPS_ISA {

template <typename T>
TF_OPS_INLINE Vec<T> Targets(const LogitTile<T>& tile, int64_t i, int lanes) {
  using V = Vec<T>;
  const V target = Smoothing<V>{tile.smoothing.keep, tile.smoothing.spread}.Target(
      tile.labels ? V::Load(tile.labels + i, lanes) : V(0),
      tile.weights ? V::Load(tile.weights + i, lanes) : V(1));
  return FirstLanes(target, lanes, V(0));
}

template <typename T>
void SumTile(const LogitTile<T>& given, Sums<double>* sums) {
  using V = Vec<T>;
  const LogitTile<T> tile = given;
  const auto logits = [&](int64_t i, int lanes) TF_OPS_BODY {
    return FirstLanes(V::Load(tile.logits + i, lanes), lanes, V(-INFINITY));
  };
  V largest = std::numeric_limits<T>::lowest(), other = largest;
  ForEachVec<T>(tile.size, [&](int64_t i, int lanes) TF_OPS_BODY {
    const V next = Max(other, logits(i, lanes));  // In turns, so that no step waits for the last.
    other = largest;
    largest = next;
  });
  sums->RaiseMax(Max(largest, other).Largest());

  const V max = T(sums->max);
  const bool has_targets = tile.labels != nullptr || tile.smoothing.spread != 0;
  V exp = 0, mass = 0, margin = 0;
  ForEachVec<T>(tile.size, [&](int64_t i, int lanes) TF_OPS_BODY {
    __builtin_prefetch(tile.logits + tile.size + i);  // The next tile arrives during the exps.
    const V shifted = logits(i, lanes) - max;
    exp = exp + Exp(shifted);
    if (has_targets) {
      const V target = Targets(tile, i, lanes);
      mass = mass + target;
      margin = margin + Margin(target, -shifted);
    }
  });
  sums->exp += exp.Sum();
  sums->mass += mass.Sum();
  sums->margin += margin.Sum();
}

template <typename T>
void GradTile(const LogitTile<T>& given, T shift, T scale, T upstream, T* grad) {
  using V = Vec<T>;
  const LogitTile<T> tile = given;
  const bool has_targets = tile.labels != nullptr || tile.smoothing.spread != 0;
  ForEachVec<T>(tile.size, [&](int64_t i, int lanes) TF_OPS_BODY {
    __builtin_prefetch(tile.logits + i + 256);
    V value = Exp(V::Load(tile.logits + i, lanes) - shift) * scale;
    if (has_targets) value = value - Targets(tile, i, lanes) * upstream;
    value.Store(grad + i, lanes);
  });
}

template <typename T>
void Cap(const T* logits, int64_t size, T cap, T* capped) {
  ForEachVec<T>(size, [&](int64_t i, int lanes) TF_OPS_BODY {
    __builtin_prefetch(logits + size + i);
    SoftCap<Vec<T>>(Vec<T>::Load(logits + i, lanes), cap).Store(capped + i, lanes);
  });
}

template <typename T>
void ThroughCap(const T* capped, int64_t size, T cap, T* grad) {
  using V = Vec<T>;
  ForEachVec<T>(size, [&](int64_t i, int lanes) TF_OPS_BODY {
    const V slope = CapSlope<V>(V::Load(capped + i, lanes), cap);
    (V::Load(grad + i, lanes) * slope).Store(grad + i, lanes);
  });
}

template <typename T>
int64_t Find(const T* values, int64_t size, T value) {
  using V = Vec<T>;
  constexpr int kBlock = 8 * V::kLanes;
  int64_t i = 0;
  for (; i + kBlock <= size; i += kBlock) {
    V found = 0;
    for (int j = 0; j < kBlock; j += V::kLanes)
      found = Select(V::Load(values + i + j) == V(value), V(1), found);
    if (found.Largest() > 0) break;
  }
  while (i < size && values[i] != value) ++i;
  return i;
}

template <typename T, bool kLog>
void MapInPlace(T* values, int64_t size) {
  ForEachVec<T>(size, [&](int64_t i, int lanes) TF_OPS_BODY {
    const Vec<T> x = Vec<T>::Load(values + i, lanes);
    (kLog ? Log(x) : Exp(x)).Store(values + i, lanes);
  });
}

}  // namespace tf_ops::cpu::TF_OPS_ISA

namespace tf_ops::cpu {

template <typename T>
template <Isa>
SoftmaxLoops<T> SoftmaxLoops<T>::Make() {
  using namespace TF_OPS_ISA;
  return {SumTile<T>,           GradTile<T>,        Cap<T>, ThroughCap<T>, Find<T>,
          MapInPlace<T, false>, MapInPlace<T, true>};
}

TF_OPS_INSTANTIATE(SoftmaxLoops);

}  // namespace tf_ops::cpu
