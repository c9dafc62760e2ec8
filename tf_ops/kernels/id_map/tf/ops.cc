// The ops of a map from ids to rows. They run on the CPU only.
#include "tensorflow/core/framework/common_shape_fns.h"
#include "tf_ops/kernels/framework/catalog.h"

namespace tf_ops::id_map {
namespace {

using tensorflow::shape_inference::InferenceContext;
using tensorflow::shape_inference::NoOutputs;

// The inputs that each op begins with. layout.h says what they hold.
#define TF_OPS_ID_MAP_INPUTS(type) \
  Input("counters: " type)         \
      .Input("records: " type)     \
      .Input("index: " type)       \
      .Input("sightings: " type)   \
      .Input("newcomers: " type)   \
      .Input("deletions: " type)

absl::Status AllVectors(InferenceContext* c) {
  for (int i = 0; i < c->num_outputs(); ++i) c->set_output(i, c->Vector(c->UnknownDim()));
  return absl::OkStatus();
}

TF_OPS_REGISTER_OP("TfOps>IdMapFind")
    .TF_OPS_ID_MAP_INPUTS("resource")
    .Input("ids: int64")
    .Attr("padding_id: list(int) = []")
    .Output("rows: int64")
    .SetShapeFn([](InferenceContext* c) {
      c->set_output(0, c->input(6));
      return absl::OkStatus();
    })
    .Doc(R"(
Gives the row of each id, and changes nothing.

An id gets row 0 if the map does not hold it, or if its row does not have its first vector yet.

padding_id: None or one. It gets row -1.
)");

TF_OPS_REGISTER_OP("TfOps>IdMapAdmit")
    .TF_OPS_ID_MAP_INPUTS("resource")
    .Input("ids: int64")
    .Input("rows: int64")
    .Attr("padding_id: list(int) = []")
    .Attr("min_count: int >= 1 = 1")
    .Attr("evict: {'never', 'lfu', 'lru'} = 'never'")
    .Attr("grace: int >= 0 = 0")
    .Attr("shards: int >= 1 = 1")
    .Attr("any_optimizer: bool = false")
    .Output("refused_before: int64")
    .Output("refused: int64")
    .SetShapeFn([](InferenceContext* c) {
      for (const int i : {0, 1}) c->set_output(i, c->Scalar());
      return absl::OkStatus();
    })
    .Doc(R"(
Counts the ids of a training step, and gives a row to each that has now been seen often enough.

Such a row is a newcomer until IdMapEndStep hears that it was reset.

rows: What IdMapFind gave for the ids, which saves finding them again. Or an empty vector.
evict: Whose row a new id takes in a full map: none, that of the least frequently used id, or that
  of the least recently used. An id that was used since the last IdMapEndStep keeps its row.
grace: So does one that was used in this many steps before it.
shards: The table is cut into this many, which get new ids in turns.
any_optimizer: Whether a step may end without IdMapEndStep.
refused_before: How often an id had found no room before this op.
refused: How often one has after it.
)");

TF_OPS_REGISTER_OP("TfOps>IdMapNewcomers")
    .TF_OPS_ID_MAP_INPUTS("resource")
    .Input("stamp: int64")
    .Attr("unwritten_only: bool = false")
    .Output("rows: int64")
    .Output("unwritten_rows: int64")
    .Output("unwritten_ids: int64")
    .SetShapeFn(AllVectors)
    .Doc(R"(
Lists the rows that have got a new id and must be reset, in ascending order. It changes nothing.

stamp: The optimizer's step counter as a vector, or an empty vector. If a restore has undone
  evictions in the map but not in the optimizer, any row may have another id's state, so all are listed.
unwritten_only: Leaves the others out of `rows` too.
unwritten_rows: Those of them that do not have their first vector yet.
unwritten_ids: The ids of those.
)");

TF_OPS_REGISTER_OP("TfOps>IdMapMarkWritten")
    .TF_OPS_ID_MAP_INPUTS("resource")
    .Input("rows: int64")
    .SetShapeFn(NoOutputs)
    .Doc(R"(
Notes that new rows have their first vectors, so that IdMapFind gives them. They stay newcomers.
)");

TF_OPS_REGISTER_OP("TfOps>IdMapCountStep")
    .TF_OPS_ID_MAP_INPUTS("resource")
    .SetShapeFn(NoOutputs)
    .Doc(R"(
Counts the step that IdMapAdmit has begun, unless it is counted. It belongs in the backward pass.
)");

TF_OPS_REGISTER_OP("TfOps>IdMapEndStep")
    .TF_OPS_ID_MAP_INPUTS("resource")
    .Input("reset: int64")
    .Input("changed: int64")
    .Input("stamp: int64")
    .Attr("sweeps: bool = false")
    .Attr("lag: int >= 0 = 0")
    .Attr("max_age: int >= 0 = 0")
    .Attr("grace: int >= 0 = 0")
    .SetShapeFn(NoOutputs)
    .Doc(R"(
Notes what an optimizer has done, and counts its step unless IdMapCountStep has.

reset: The newcomers whose weights and state were reset before the update.
changed: The rows that had a gradient.
stamp: What IdMapNewcomers got in this step.
sweeps: Whether other rows may have changed too.
lag: By how many steps the update of those rows may come later.
max_age: Unless it is 0, ids are evicted that were last used more than so many steps ago. A large
  map may take a quarter longer to find them.
)");

TF_OPS_REGISTER_OP("TfOps>IdMapEvict")
    .TF_OPS_ID_MAP_INPUTS("resource")
    .Attr("keep: int >= 0")
    .Attr("evict: {'lfu', 'lru'} = 'lfu'")
    .Attr("max_age: int >= 0 = 0")
    .Attr("grace: int >= 0 = 0")
    .SetShapeFn(NoOutputs)
    .Doc(R"(
Evicts all ids older than `max_age`, and then the least used until `keep` are left.

It spares the same rows as IdMapAdmit.
)");

TF_OPS_REGISTER_OP("TfOps>IdMapRewinds")
    .TF_OPS_ID_MAP_INPUTS("resource")
    .Output("steps: int64")
    .SetShapeFn(AllVectors)
    .Doc(R"(
Gives the earliest step that a restore in this process has gone back to, and the last that one has undone.
)");

TF_OPS_REGISTER_OP("TfOps>IdMapCheck")
    .TF_OPS_ID_MAP_INPUTS("int64")
    .SetIsStateful()
    .SetShapeFn(NoOutputs)
    .Doc(R"(
Raises unless the values are those of a map's variables.
)");

TF_OPS_REGISTER_OP("TfOps>IdMapBuildIndex")
    .Input("records: int64")
    .Attr("buckets: int >= 1")
    .Output("index: int64")
    .SetShapeFn([](InferenceContext* c) {
      c->set_output(0, c->Matrix(c->UnknownDim(), 8));
      return absl::OkStatus();
    })
    .Doc(R"(
Makes the index of a map that has these records.
)");

}  // namespace
}  // namespace tf_ops::id_map
