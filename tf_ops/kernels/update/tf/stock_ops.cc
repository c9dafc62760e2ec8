// The ops with the signatures of TensorFlow's own. Each row of the table stands for up to four:
// ResourceApplyX, ResourceSparseApplyX, ApplyX and SparseApplyX.
#include "absl/strings/str_split.h"
#include "tf_ops/kernels/framework/catalog.h"
#include "tf_ops/kernels/framework/errors.h"
#include "tf_ops/kernels/update/tf/ops.h"

namespace tf_ops {
namespace {

// A boolean attribute that, away from its default, selects another rule.
struct Flag {
  const char* name = nullptr;
  bool fallback = false;
  const char* rule = nullptr;

  std::string Turned() const { return absl::StrCat(name, fallback ? "=False" : "=True"); }
};

struct Family {
  Name name;
  const char* rule;
  // The inputs after the variable and the rule's slots. "alpha=lr" is an input named alpha that
  // the rule knows as lr, and a suffix such as ">0" is a condition on its value.
  const char* dense;
  const char* sparse = nullptr;
  Flag flag = {};
  bool has_ref_form = true;
};

constexpr bool kNoRefForm = false;

// Without the explicit Name, GCC 10 records the table's last line for each.
// clang-format off
constexpr Family kFamilies[] = {
    {Name("AdaMax"), "adamax", "beta1_power lr beta1 beta2 epsilon grad"},
    {Name("Adadelta"), "adadelta", "lr rho epsilon grad", "lr rho epsilon grad indices"},
    {Name("Adagrad"), "adagrad", "lr grad", "lr grad indices",
     {"update_slots", true, "frozen_adagrad"}},
    {Name("AdagradDA"), "adagrad_da", "grad lr l1 l2 global_step=step",
     "grad indices lr l1 l2 global_step=step"},
    {Name("AdagradV2"), "adagrad", "lr epsilon grad", "lr epsilon grad indices",
     {"update_slots", true, "frozen_adagrad"}},
    {Name("Adam"), "adam", "beta1_power beta2_power lr beta1 beta2 epsilon grad", nullptr,
     {"use_nesterov", false, "nesterov_adam"}},
    {Name("AdamWithAmsgrad"), "amsgrad", "beta1_power beta2_power lr beta1 beta2 epsilon grad",
     nullptr,
     {}, kNoRefForm},
    {Name("AddSign"), "add_sign", "lr alpha sign_decay beta grad"},
    {Name("CenteredRMSProp"), "centered_rmsprop", "lr rho momentum epsilon grad",
     "lr rho momentum epsilon grad indices"},
    {Name("Ftrl"), "ftrl", "grad lr l1 l2 lr_power", "grad indices lr>0 l1>=0 l2>=0 lr_power<=0",
     {"multiply_linear_by_lr", false, "scaled_ftrl"}},
    {Name("FtrlV2"), "ftrl", "grad lr l1 l2 l2_shrinkage lr_power",
     "grad indices lr>0 l1>=0 l2>=0 l2_shrinkage>=0 lr_power<=0",
     {"multiply_linear_by_lr", false, "scaled_ftrl"}},
    {Name("GradientDescent"), "gradient_descent", "alpha=lr delta=grad"},
    {Name("KerasMomentum"), "keras_momentum", "lr grad momentum", "lr grad indices momentum",
     {"use_nesterov", false, "keras_nesterov_momentum"}, kNoRefForm},
    {Name("Momentum"), "momentum", "lr grad momentum", "lr grad indices momentum",
     {"use_nesterov", false, "nesterov_momentum"}},
    {Name("PowerSign"), "power_sign", "lr logbase sign_decay beta grad"},
    {Name("ProximalAdagrad"), "proximal_adagrad", "lr>0 l1>=0 l2>=0 grad",
     "lr>0 l1>=0 l2>=0 grad indices"},
    {Name("ProximalGradientDescent"), "proximal_gradient_descent", "alpha=lr l1 l2 delta=grad",
     "alpha=lr l1 l2 grad indices"},
    {Name("RMSProp"), "rmsprop", "lr rho momentum epsilon grad",
     "lr rho momentum epsilon grad indices"},
};

constexpr struct { const char* suffix; Signature::Limit limit; } kConditions[] = {
    {">0", {[](double x) { return x > 0; }, "positive"}},
    {">=0", {[](double x) { return x >= 0; }, "zero or positive"}},
    {"<=0", {[](double x) { return x <= 0; }, "zero or negative"}},
};
// clang-format on

struct Input {
  std::string name, role;
  Signature::Limit limit = {};
};

struct Form {
  const Family* family;
  bool resource, sparse;

  std::string name() const {
    return absl::StrCat(kOpPrefix, resource ? "Resource" : "", sparse ? "Sparse" : "", "Apply",
                        family->name.text);
  }

  std::vector<std::string> state() const {
    std::vector<std::string> names = {"var"};
    for (const SlotInfo& slot : FindRule(family->rule)->slots) names.push_back(slot.name);
    return names;
  }

  std::vector<Input> inputs() const {
    std::vector<Input> inputs;
    for (absl::string_view text : absl::StrSplit(sparse ? family->sparse : family->dense, ' ')) {
      Input& input = inputs.emplace_back();
      for (const auto& [suffix, limit] : kConditions) {
        if (absl::ConsumeSuffix(&text, suffix)) input.limit = limit;
      }
      std::tie(input.name, input.role) =
          std::pair<std::string, std::string>(absl::StrSplit(text, '='));
      if (input.role.empty()) input.role = input.name;
    }
    return inputs;
  }
};

std::vector<Form> Forms() {
  std::vector<Form> forms;
  for (const Family& family : kFamilies) {
    for (const bool resource : {true, false}) {
      if (!resource && !family.has_ref_form) continue;
      forms.push_back({&family, resource, false});
      if (family.sparse != nullptr) forms.push_back({&family, resource, true});
    }
  }
  return forms;
}

absl::StatusOr<Signature> BindForm(const Form& form, const Attrs& attrs) {
  const Flag& flag = form.family->flag;
  const bool flagged = flag.name != nullptr && attrs(flag.name).b() != flag.fallback;
  const tensorflow::DataType dtype = attrs("T").type();

  Signature signature;
  signature.repeats = Repeats::kInOrder;
  TF_RETURN_IF_ERROR(signature.SetRule(flagged ? flag.rule : form.family->rule));
  Signature::Variable& variable = signature.variables.emplace_back();
  int* state = variable.state;
  for (const std::string& name : form.state()) *state++ = signature.AddState(name, dtype);
  for (Input input : form.inputs()) {
    if (input.role == "grad" || input.role == "indices") {
      (input.role == "grad" ? variable.grad : variable.indices) = signature.AddInput(input.name);
      continue;
    }
    TF_RETURN_IF_ERROR(signature.AddScalar(input.name, input.role));
    if (input.limit.holds == nullptr) continue;
    // Scaled Ftrl exists so that the rate may be zero.
    if (flagged && input.name == "lr") input.limit = kConditions[1].limit;
    input.limit.input = signature.names.size() - 1;
    signature.limits.push_back(input.limit);
  }
  TF_RETURN_IF_ERROR(signature.CheckScalarsAreComplete());
  return signature;
}

UpdateOp ToUpdateOp(const Form& form) {
  return {form.name(), form.resource ? form.state() : std::vector<std::string>(),
          form.resource && !form.sparse,
          [form](const Attrs& attrs) { return BindForm(form, attrs); }};
}

std::string DescribeRule(const char* name) {
  const RuleInfo& rule = *FindRule(name);
  return absl::StrCat("the rule \"", rule.name, "\".\n\n", rule.formula);
}

std::string Doc(const Form& form) {
  const Flag& flag = form.family->flag;
  std::string doc = absl::StrCat("Updates ", form.sparse ? "the indexed rows of " : "", "var by ",
                                 DescribeRule(form.family->rule));
  if (flag.name != nullptr) {
    absl::StrAppend(&doc, "\nWith ", flag.Turned(), " it is ", DescribeRule(flag.rule));
  }
  doc += "\n";
  for (const Input& input : form.inputs()) {
    absl::StrAppend(&doc, input.name, ": ");
    if (input.role == "indices") {
      doc += "A vector of row numbers. A repeated row takes one step for each slice, in order.\n";
    } else if (input.role == "grad") {
      doc += form.sparse ? "The gradient, one row per index.\n" : "The gradient.\n";
    } else {
      absl::StrAppend(&doc, "A scalar, `", input.role, "` in the formula.\n");
    }
  }
  return doc + "use_locking: Without effect, as the variables are always locked.\n";
}

// What REGISTER_OP does, for a name that is not a literal.
void Register(const Form& form) {
  tensorflow::register_op::OpDefBuilderWrapper op(form.name().c_str());
  for (const std::string& name : form.state()) {
    op.Input(name + (form.resource ? ": resource" : ": Ref(T)"));
  }
  for (const Input& input : form.inputs()) {
    const char* type = input.name == "indices" ? "Tindices" : "T";
    op.Input(absl::StrCat(input.name, ": ", input.name == "global_step" ? "int64" : type));
  }
  if (!form.resource) op.Output("out: Ref(T)");
  op.Attr("T: {half, bfloat16, float, double}");
  if (form.sparse) op.Attr("Tindices: {int32, int64}");
  op.Attr("use_locking: bool = false");
  if (const Flag& flag = form.family->flag; flag.name != nullptr) {
    op.Attr(absl::StrCat(flag.name, ": bool = ", flag.fallback ? "true" : "false"));
  }
  op.SetShapeFn(ShapeFunction(ToUpdateOp(form))).Doc(Doc(form))();
}

void Catalog(const Form& form) {
  const Family& family = *form.family;
  const Location location = family.name.location;
  AddToCatalog("op", form.name(), location);
  AddToCatalog("use", form.name(), location, {{"rule", family.rule}, {"when", ""}});
  if (family.flag.name == nullptr) return;
  AddToCatalog("use", form.name(), location,
               {{"rule", family.flag.rule}, {"when", family.flag.Turned()}});
}

[[maybe_unused]] const bool stock_ops_registered = [] {
  for (const Form& form : Forms()) {
    Register(form);
    Catalog(form);
  }
  return true;
}();

}  // namespace

std::vector<UpdateOp> StockOps() {
  std::vector<UpdateOp> ops;
  for (const Form& form : Forms()) ops.push_back(ToUpdateOp(form));
  return ops;
}

}  // namespace tf_ops
