// Every op that updates variables by a rule.
#pragma once

#include <vector>

#include "tensorflow/core/framework/node_def.pb.h"
#include "tensorflow/core/framework/node_def_util.h"
#include "tf_ops/kernels/update/tf/signature.h"

namespace tf_ops {

// With the signatures of TensorFlow's own training ops.
std::vector<UpdateOp> StockOps();

// Over a list of variables, with any rule and the options.
std::vector<UpdateOp> RuleOps();

// Scatter-add.
std::vector<UpdateOp> StateOps();

inline const std::vector<UpdateOp>& UpdateOps() {
  static const auto* all = [] {
    auto* ops = new std::vector<UpdateOp>;
    for (const auto& some : {StockOps(), RuleOps(), StateOps()}) {
      ops->insert(ops->end(), some.begin(), some.end());
    }
    return ops;
  }();
  return *all;
}

inline absl::StatusOr<Signature> Bind(const tensorflow::NodeDef& node) {
  for (const UpdateOp& op : UpdateOps()) {
    if (op.name != node.op()) continue;
    return op.bind([&](absl::string_view name) -> auto& {
      const tensorflow::AttrValue* value = tensorflow::AttrSlice(node).Find(name);
      return value != nullptr ? *value : tensorflow::AttrValue::default_instance();
    });
  }
  return absl::InternalError("not an update op");
}

}  // namespace tf_ops
