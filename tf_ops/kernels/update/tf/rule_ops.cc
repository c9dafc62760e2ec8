// The ops behind the optimizers: any rule, over a list of variables, with the options.
#include "absl/strings/str_join.h"
#include "tf_ops/kernels/framework/catalog.h"
#include "tf_ops/kernels/framework/errors.h"
#include "tf_ops/kernels/update/tf/ops.h"

namespace tf_ops {
namespace {

using tensorflow::DataType;

std::string Item(absl::string_view list, int i) { return absl::StrCat(list, "[", i, "]"); }

AbsentRows ParseAbsentRows(const std::string& name) {
  if (name == "no_decay") return AbsentRows::kNoDecay;
  if (name == "slots_only") return AbsentRows::kSlotsOnly;
  return name == "skip" ? AbsentRows::kSkip : AbsentRows::kUpdate;
}

// Slots and gradients are float64 if their variable is, and only then.
absl::Status CheckCompanion(absl::string_view name, DataType dtype, DataType var) {
  if ((dtype == tensorflow::DT_DOUBLE) == (var == tensorflow::DT_DOUBLE)) {
    return absl::OkStatus();
  }
  return Invalid(name, " has dtype ", DataTypeString(dtype), ", but var has dtype ",
                 DataTypeString(var), ".");
}

absl::Status BindState(const Attrs& attrs, DataType dtype, Signature& signature) {
  const int64_t count = attrs("N").i(), num_slots = attrs("num_slots").i();
  const int64_t num_averages = attrs("num_averages").i();
  const DataType slot_dtype = attrs("Tslots").type();
  const std::vector<SlotInfo>& slots = signature.rule->slots;
  if (num_slots != count * static_cast<int64_t>(slots.size())) {
    return Invalid("rule \"", signature.rule->name, "\" has ", slots.size(),
                   " slots a variable, but ", num_slots, " were given for ", count, " variables.");
  }
  if (num_averages != 0 && num_averages != count) {
    return Invalid(num_averages, " averages were given for ", count, " variables.");
  }
  const DataType wide = dtype == tensorflow::DT_DOUBLE ? dtype : tensorflow::DT_FLOAT;
  if (signature.rule->SlotOf(Extent::kRow) > 0 && slot_dtype != wide) {
    return Invalid("the slot of a row-wise rule must have dtype ", DataTypeString(wide), ".");
  }
  if (num_slots > 0) TF_RETURN_IF_ERROR(CheckCompanion("slots", slot_dtype, dtype));

  signature.features.average = num_averages > 0;
  signature.variables.resize(count);
  for (int i = 0; i < count; ++i) {
    signature.variables[i].state[0] = signature.AddState(Item("var", i), dtype);
  }
  for (int i = 0; i < num_slots; ++i) {
    const int variable = i / slots.size(), slot = i % slots.size();
    signature.variables[variable].state[1 + slot] =
        signature.AddState(absl::StrCat("slot ", slots[slot].name, " of ", Item("var", variable)),
                           slots[slot].wide ? wide : slot_dtype);
  }
  for (int i = 0; i < num_averages; ++i) {
    signature.variables[i].state[1 + slots.size()] = signature.AddState(Item("average", i), wide);
  }
  return absl::OkStatus();
}

void BindRounding(const Attrs& attrs, Signature& signature) {
  const Signature::Variable& first = signature.variables[0];
  for (const std::string& part : attrs("stochastic").list().s()) {
    for (int s = 0; s < signature.num_state(); ++s) {
      const bool narrow = tensorflow::DataTypeSize(signature.dtypes[first.state[s]]) == 2;
      if (narrow && (s == 0) == (part == "var")) signature.rounding[s] = Rounding::kStochastic;
    }
  }
}

absl::Status BindGradients(const Attrs& attrs, DataType dtype, Signature& signature) {
  const auto& grads = attrs("Tgrad").list().type();
  const auto& indices = attrs("Tindices").list().type();
  const auto& sparse = attrs("sparse").list().i();
  const int count = grads.size();
  if (count != 0 && count != static_cast<int>(signature.variables.size())) {
    return Invalid(count, " gradients were given for ", signature.variables.size(), " variables.");
  }
  if (sparse.size() != indices.size()) {
    return Invalid("sparse names ", sparse.size(), " gradients, but there are ", indices.size(),
                   " tensors of indices.");
  }
  for (int i = 0; i < count; ++i) {
    TF_RETURN_IF_ERROR(CheckCompanion(Item("grad", i), DataType(grads[i]), dtype));
    signature.variables[i].grad = signature.AddInput(Item("grad", i));
  }
  for (int i = 0; i < sparse.size(); ++i) {
    if (sparse[i] < (i == 0 ? 0 : sparse[i - 1] + 1) || sparse[i] >= count) {
      return Invalid("sparse must be increasing positions among the ", count,
                     " gradients, but sparse[", i, "] = ", sparse[i], ".");
    }
    signature.variables[sparse[i]].indices = signature.AddInput(Item("indices", i));
  }
  return absl::OkStatus();
}

absl::Status BindScalars(const Attrs& attrs, Signature& signature) {
  const auto& names = attrs("hyper_names").list().s();
  const auto& dtypes = attrs("Thypers").list().type();
  if (names.size() != dtypes.size()) {
    return Invalid(dtypes.size(), " hypers were given with ", names.size(), " hyper_names.");
  }
  signature.per_variable_scalars = true;
  for (const std::string& name : names) TF_RETURN_IF_ERROR(signature.AddScalar(name, name));
  return signature.CheckScalarsAreComplete();
}

absl::Status BindTurns(const Attrs& attrs, Signature& signature) {
  const auto& turns = attrs("turns").list().i();
  if (turns.empty()) return absl::OkStatus();
  if (turns.size() != static_cast<int>(signature.variables.size()))
    return Invalid(turns.size(), " turns were given for ", signature.variables.size(),
                   " variables.");
  if (signature.features.absent_rows != AbsentRows::kSkip || signature.features.average)
    return Invalid("turns needs absent_rows = \"skip\", and no average.");
  for (int i = 0; i < turns.size(); ++i) {
    if (turns[i] < 0 || turns[i] > INT32_MAX)
      return Invalid("turns[", i, "] = ", turns[i], " is negative or too large.");
    signature.variables[i].turns = turns[i];
  }
  return absl::OkStatus();
}

absl::StatusOr<Signature> BindRuleOp(const Attrs& attrs) {
  const std::string &rule = attrs("rule").s(), &absent_rows = attrs("absent_rows").s();
  const DataType dtype = attrs("T").type();
  const auto& program = attrs("program").list().s();
  Signature signature;
  signature.features.absent_rows = ParseAbsentRows(absent_rows);
  signature.features.clip_penalty = attrs("clip_penalty").b();
  signature.check_only = rule == "check" && program.empty();
  TF_RETURN_IF_ERROR(
      signature.SetRule(signature.check_only ? "keep" : rule, {program.begin(), program.end()}));
  TF_RETURN_IF_ERROR(BindState(attrs, dtype, signature));
  BindRounding(attrs, signature);
  TF_RETURN_IF_ERROR(BindGradients(attrs, dtype, signature));
  TF_RETURN_IF_ERROR(BindScalars(attrs, signature));
  TF_RETURN_IF_ERROR(BindTurns(attrs, signature));
  return signature;
}

absl::StatusOr<Signature> BindMeasureOp(const Attrs& attrs) {
  absl::StatusOr<Signature> signature = BindRuleOp(attrs);
  if (!signature.ok()) return signature;
  if (signature->rule->program || signature->rule->passes.empty())
    return Invalid("rule \"", signature->rule->name, "\" is not a built-in one that measures.");
  signature->measure_only = true;
  return signature;
}

UpdateOp MeasureForm() {
  return {"TfOps>ResourceMeasureRule", {"var", "slots"}, true, BindMeasureOp};
}

UpdateOp ResourceForm(const std::string& version = "") {
  return {"TfOps>ResourceApplyRule" + version, {"var", "slots", "average"}, true, BindRuleOp};
}

UpdateOp RefForm() { return {"TfOps>ApplyRule", {}, false, BindRuleOp}; }

constexpr char kArgumentDocs[] = R"(
var: The variables. None may appear twice among the inputs.
slots: The rule's slots of the first variable, then those of the second, and so on.
grad: One gradient per variable, or an empty list for zeros. For a sparse gradient, its values.
indices: The row numbers of each sparse gradient. Slices with the same number are summed.
hypers: Scalars, or vectors with one value per variable.
T: The dtype of the variables.
Tslots: The dtype of the slots. Like the gradients, they are float64 if and only if T is. A slot
  that must not be rounded, such as one number for a whole variable, is never of 16 bits.
rule: The name of a built-in rule, such as "adam", or any name for `program`. With "check" the op
  writes nothing; a step of several ops starts so, in order to fail before its first write.
hyper_names: The name of each of `hypers`. Besides the rule's own there are the options
  grad_scale, clip_value, l2_penalty, decay, average_weight, overwrite_average, rounding_seed,
  rounding_step and, for ResourceApplyRuleV2, turn, turn_decay, turn_l2_penalty and
  turn_clip_value.
sparse: The positions in `grad`, increasing, of the gradients that `indices` belong to.
absent_rows: What happens to rows that a sparse gradient does not name. "update" gives them a step
  with a zero gradient, "no_decay" the same without decay, "slots_only" updates only their slots,
  and "skip" leaves them alone, and out of the rule's sums.
program: If not empty, the rule as the instructions that tf_ops/kernels/update/program.h describes.
stochastic: Which of "var" and "slots" round stochastically if they have 16 bits. The noise is a
  function of rounding_seed, which should differ for each variable, rounding_step and the position.
)";

// The part of both definitions that follows the variables.
#define TF_OPS_RULE_ARGUMENTS                                                       \
  Input("grad: Tgrad")                                                              \
      .Input("indices: Tindices")                                                   \
      .Input("hypers: Thypers")                                                     \
      .Attr("N: int >= 1")                                                          \
      .Attr("num_slots: int >= 0")                                                  \
      .Attr("T: {half, bfloat16, float, double}")                                   \
      .Attr("Tslots: {half, bfloat16, float, double} = DT_FLOAT")                   \
      .Attr("Tgrad: list({half, bfloat16, float, double}) >= 0")                    \
      .Attr("Tindices: list({int32, int64}) >= 0")                                  \
      .Attr("Thypers: list({half, bfloat16, float, double, int32, int64}) >= 0")    \
      .Attr("rule: string")                                                         \
      .Attr("hyper_names: list(string) >= 0")                                       \
      .Attr("sparse: list(int) = []")                                               \
      .Attr("absent_rows: {'update', 'no_decay', 'slots_only', 'skip'} = 'update'") \
      .Attr("program: list(string) = []")                                           \
      .Attr("stochastic: list({'var', 'slots'}) = []")

TF_OPS_REGISTER_OP("TfOps>ResourceApplyRule")
    .Input("var: N * resource")
    .Input("slots: num_slots * resource")
    .Input("average: num_averages * resource")
    .TF_OPS_RULE_ARGUMENTS.Attr("num_averages: int >= 0")
    .SetShapeFn(ShapeFunction(ResourceForm()))
    .Doc(absl::StrCat(R"(
Updates a list of variables by one rule, in one pass over memory.

grad = clip(grad * grad_scale, -clip_value, clip_value) + 2 * l2_penalty * var
var -= decay * var
(the rule)
average += average_weight * (var - average)
var = where(overwrite_average > 0, average, var)

average: A moving average of each variable, in at least float32, or an empty list.)",
                      kArgumentDocs));

TF_OPS_REGISTER_OP("TfOps>ResourceApplyRuleV2")
    .Input("var: N * resource")
    .Input("slots: num_slots * resource")
    .Input("average: num_averages * resource")
    .TF_OPS_RULE_ARGUMENTS.Attr("num_averages: int >= 0")
    .Attr("turns: list(int) = []")
    .Attr("clip_penalty: bool = false")
    .SetShapeFn(ShapeFunction(ResourceForm("V2")))
    .Doc(R"(
ResourceApplyRule with two more attributes.

turns: Empty, or with "skip" a number for each variable. Unless it is 0, the variable is cut into
  that many blocks of ceil(rows / turns) rows. In block turn % turns, the rows that a sparse gradient
  does not name decay by turn_decay. If turn_l2_penalty is given, they then take a step with the
  gradient of that penalty, and count in the rule's sums.
clip_penalty: Whether the penalty's gradient is added before the clip, and not after. Rows in their
  turn are clipped at turn_clip_value.
)");

TF_OPS_REGISTER_OP("TfOps>ApplyRule")
    .Input("var: Ref(N * T)")
    .Input("slots: Ref(num_slots * Tslots)")
    .TF_OPS_RULE_ARGUMENTS.SetShapeFn(ShapeFunction(RefForm()))
    .Doc(absl::StrCat("ResourceApplyRule for ref variables.\n", kArgumentDocs));

TF_OPS_REGISTER_OP("TfOps>ResourceMeasureRule")
    .Input("var: N * resource")
    .Input("slots: num_slots * resource")
    .TF_OPS_RULE_ARGUMENTS.Output("sums: double")
    .SetShapeFn(ShapeFunction(MeasureForm()))
    .Doc(absl::StrCat(R"(
Runs only the read-only pass of a rule, for a step that depends on sums over all variables.

sums: For each variable, the two that the rule's Measure adds up.)",
                      kArgumentDocs));

void Catalog(const RuleInfo& rule) {
  std::vector<std::string> slots, row_slots, scalar_slots, wide_slots, hypers, required;
  for (const SlotInfo& slot : rule.slots) {
    slots.push_back(slot.name);
    if (slot.extent == Extent::kRow) row_slots.push_back(slot.name);
    if (slot.extent == Extent::kVariable) scalar_slots.push_back(slot.name);
    if (slot.wide) wide_slots.push_back(slot.name);
  }
  for (size_t i = kNumOptions; i < rule.scalars.size(); ++i) {
    hypers.push_back(rule.scalars[i].name);
    if (!rule.scalars[i].fallback) required.push_back(rule.scalars[i].name);
  }
  AddToCatalog("rule", rule.name, rule.location,
               {{"formula", rule.formula},
                {"slots", absl::StrJoin(slots, " ")},
                {"row_slots", absl::StrJoin(row_slots, " ")},
                {"scalar_slots", absl::StrJoin(scalar_slots, " ")},
                {"wide_slots", absl::StrJoin(wide_slots, " ")},
                {"hypers", absl::StrJoin(hypers, " ")},
                {"required", absl::StrJoin(required, " ")},
                {"layerwise", rule.settle != nullptr ? "true" : ""}});
}

[[maybe_unused]] const bool rules_cataloged = [] {
  for (const RuleInfo& rule : AllRules()) Catalog(rule);
  return true;
}();

}  // namespace

std::vector<UpdateOp> RuleOps() {
  return {ResourceForm(), ResourceForm("V2"), RefForm(), MeasureForm()};
}

}  // namespace tf_ops
