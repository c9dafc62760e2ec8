// What the library tells Python about itself. Whatever registers an op, a kernel or a rule also
// adds an entry here.
#pragma once

#include <map>
#include <string>

#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/shape_inference.h"  // Every op has a shape function.
#include "tf_ops/kernels/core/location.h"

namespace tf_ops {

// `kind` is "op", "kernel", "xla", "rule" or "use", which says that the op `name` runs a rule.
// Call it while the library loads.
bool AddToCatalog(const std::string& kind, const std::string& name, Location location,
                  std::map<std::string, std::string> details = {});

}  // namespace tf_ops

// REGISTER_OP, with an entry in the catalog.
#define TF_OPS_REGISTER_OP(name)                                            \
  [[maybe_unused]] static const bool TF_OPS_JOIN(cataloged_, __COUNTER__) = \
      ::tf_ops::AddToCatalog("op", name, {__FILE__, __LINE__});             \
  REGISTER_OP(name)
#define TF_OPS_JOIN(a, b) TF_OPS_JOIN_EXPANDED(a, b)
#define TF_OPS_JOIN_EXPANDED(a, b) a##b
