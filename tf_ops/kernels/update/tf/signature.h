// Which input of an update op is what. Every such op reduces to a Signature, so one shape check,
// one OpKernel and one XLA kernel serve them all.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tensorflow/core/framework/attr_value.pb.h"
#include "tf_ops/kernels/framework/shapes.h"
#include "tf_ops/kernels/update/job.h"

namespace tf_ops {

// Numbers are positions among the op's inputs, or -1 for an input that is not there.
struct Signature {
  struct Variable {
    int state[kMaxState];  // As in a Target.
    int grad = -1;
    int indices = -1;
    int32_t turns = 0;
  };

  // A condition on a hyperparameter's value.
  struct Limit {
    bool (*holds)(double);
    const char* wanted;
    int input = -1;
  };

  const RuleInfo* rule = nullptr;
  std::shared_ptr<const RuleInfo> parsed;  // Owns `rule` if that is not built in.
  Features features;
  Repeats repeats = Repeats::kSum;
  bool per_variable_scalars = false;  // A hyperparameter may be a vector over the variables.
  bool scatter = false;               // Indices have any rank, and updates may be one scalar.
  bool check_only = false;            // Nothing is written.
  bool measure_only = false;          // Likewise, and the output is the sums of the rule's pass.
  std::vector<Variable> variables;
  Rounding rounding[kMaxState] = {};  // Of each array of the state.
  std::vector<int> scalars;           // In the order of rule->scalars.
  std::vector<Limit> limits;
  std::vector<std::string> names;            // Of all inputs, for errors.
  std::vector<tensorflow::DataType> dtypes;  // Of the variables, which are the first inputs.

  int num_state() const { return 1 + rule->slots.size() + features.average; }

  // Appends an input and returns its position.
  int AddInput(std::string name);
  int AddState(std::string name, tensorflow::DataType dtype);

  // Without a program, the rule is the built-in one of that name.
  absl::Status SetRule(const std::string& name, const std::vector<std::string>& program = {});

  // Appends the input `name` as the rule's hyperparameter, or the option, `scalar`.
  absl::Status AddScalar(const std::string& name, const std::string& scalar);
  absl::Status CheckScalarsAreComplete() const;
};

// Fails only on what is known to be wrong, so it also serves while shapes are partly unknown.
absl::Status CheckShapes(const Signature& signature, const ShapeOfInput& shape_of);

// A node's attribute by name. One that the op lacks reads as zero or empty.
using Attrs = std::function<const tensorflow::AttrValue&(absl::string_view)>;

// What the kernels need to know of a registered update op.
struct UpdateOp {
  std::string name;
  std::vector<std::string> resources;  // Its resource inputs. None means ref variables.
  bool compiles;                       // Whether it has an XLA kernel.
  std::function<absl::StatusOr<Signature>(const Attrs&)> bind;
  const char* integer_attr =
      nullptr;  // The attribute, if any, that lets its variable be an integer.
};

// Checks the shapes, and gives an op's output, if it has one, the variable's shape.
tensorflow::OpShapeInferenceFn ShapeFunction(const UpdateOp& op);

}  // namespace tf_ops
