// The graph pass that puts our ops in place of the stock nodes that stand for them.
//
// So that an export serves without this library, a graph holds a node of TensorFlow's with our
// op's inputs and outputs, and with attributes that name the op. See python/nn/portable.py.
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/match.h"
#include "tensorflow/core/common_runtime/optimization_registry.h"
#include "tf_ops/kernels/framework/device.h"

namespace tf_ops {
namespace {

using tensorflow::FunctionDef;
using tensorflow::NodeDef;

constexpr char kMarkedOp[] = "_tf_ops";     // Its value lacks the namespace.
constexpr char kMarkedAttr[] = "_tf_ops_";  // The prefix of that op's attributes.
constexpr char kFunctionSuffix[] = "_with_tf_ops";

// The types of a node's inputs and outputs. None if its op or its attributes are unknown.
std::optional<std::pair<tensorflow::DataTypeVector, tensorflow::DataTypeVector>> TypesOf(
    const NodeDef& node) {
  const tensorflow::OpDef* op;
  tensorflow::DataTypeVector inputs, outputs;
  if (!tensorflow::OpRegistry::Global()->LookUpOpDef(node.op(), &op).ok() ||
      !InOutTypesForNode(node, *op, &inputs, &outputs).ok()) {
    return std::nullopt;
  }
  return {{inputs, outputs}};
}

// A marked node stays if its types have changed, as when a gradient has made it return more.
std::optional<NodeDef> OurNode(const NodeDef& marked) {
  const auto mark = marked.attr().find(kMarkedOp);
  if (mark == marked.attr().end()) return std::nullopt;
  NodeDef node = marked;
  node.set_op("TfOps>" + mark->second.s());
  node.clear_attr();
  for (const auto& [name, value] : marked.attr()) {
    if (name == kMarkedOp || !absl::StartsWith(name, "_")) continue;
    (*node.mutable_attr())[std::string(absl::StripPrefix(name, kMarkedAttr))] = value;
  }
  const auto types = TypesOf(node);
  if (!types || types != TypesOf(marked)) return std::nullopt;
  return node;
}

// Functions are copied under new names, since a Session refuses a second definition of one.
class FunctionCopies {
 public:
  // In a Session the graph has a library of its own.
  FunctionCopies(tensorflow::FunctionLibraryDefinition* library, tensorflow::Graph* graph)
      : library_(library), graph_(graph) {}

  // Makes an attribute name the copies of its functions. Returns whether any has one.
  bool Redirect(tensorflow::AttrValue* value) {
    bool changed = value->has_func() && Redirect(value->mutable_func());
    for (int i = 0; i < value->list().func_size(); ++i)
      changed |= Redirect(value->mutable_list()->mutable_func(i));
    return changed;
  }

  const absl::Status& status() const { return status_; }

 private:
  bool Redirect(tensorflow::NameAttrList* function) {
    const std::string name = function->name();
    if (has_copy_.emplace(name, false).second) {
      const bool copied = Copy(name);
      has_copy_[name] = copied;
    }
    if (has_copy_[name]) function->set_name(name + kFunctionSuffix);
    return has_copy_[name];
  }

  // Only a function that holds a marked node, or calls one that does, gets a copy. One that XLA
  // compiles chose its ops when it was traced, since not all of ours have a kernel there.
  bool Copy(const std::string& name) {
    const FunctionDef* original = library_->Find(name);
    if (original == nullptr) return false;
    const auto compiled = original->attr().find("_XlaMustCompile");
    if (compiled != original->attr().end() && compiled->second.b()) return false;
    FunctionDef copy = *original;
    absl::flat_hash_map<std::string, std::string> outputs;  // Here each is named as its op does.
    bool changed = false;
    for (NodeDef& node : *copy.mutable_node_def()) {
      if (const auto ours = OurNode(node)) {
        node = *ours;
        const auto& op = tensorflow::OpRegistry::Global()->LookUp(node.op())->op_def;
        for (int i = 0; i < op.output_arg_size(); ++i) {
          outputs[absl::StrCat(node.name(), ":output:", i)] =
              absl::StrCat(node.name(), ":", op.output_arg(i).name(), ":0");
        }
        changed = true;
      }
      for (auto& [_, value] : *node.mutable_attr()) changed |= Redirect(&value);
    }
    if (!changed) return false;
    const auto rename = [&](std::string& tensor) {
      if (outputs.contains(tensor)) tensor = outputs[tensor];
    };
    for (NodeDef& node : *copy.mutable_node_def())
      for (std::string& input : *node.mutable_input()) rename(input);
    for (auto& [_, result] : *copy.mutable_ret()) rename(result);
    copy.mutable_signature()->set_name(name + kFunctionSuffix);
    for (auto* library : {library_, graph_->mutable_flib_def()}) {
      const tensorflow::OpRegistrationData* known;
      if (!library->LookUp(copy.signature().name(), &known).ok())
        status_.Update(library->AddFunctionDef(copy));
    }
    return true;
  }

  tensorflow::FunctionLibraryDefinition* const library_;
  tensorflow::Graph* const graph_;
  absl::flat_hash_map<std::string, bool> has_copy_;
  absl::Status status_;
};

absl::Status ReplaceNode(tensorflow::Graph* graph, tensorflow::Node* old, const NodeDef& def) {
  absl::Status status;
  tensorflow::Node* node = graph->AddNode(def, &status);
  TF_RETURN_IF_ERROR(status);
  for (const tensorflow::Edge* edge : old->in_edges())
    graph->AddEdge(edge->src(), edge->src_output(), node, edge->dst_input());
  for (const tensorflow::Edge* edge : old->out_edges())
    graph->AddEdge(node, edge->src_output(), edge->dst(), edge->dst_input());
  node->set_assigned_device_name_index(old->assigned_device_name_index());
  node->SetStackTrace(old->GetStackTrace());
  graph->RemoveNode(old);
  return absl::OkStatus();
}

// No node has a device yet, so each must have our kernels.
bool AllHaveKernels(const tensorflow::DeviceSet* devices) {
  return devices != nullptr && absl::c_all_of(devices->devices(), [](const auto* device) {
           const std::string& type = device->device_type();
           return type == tensorflow::DEVICE_CPU || type == "COMPOSITE" ||
                  absl::StartsWith(type, "XLA_") || (kCuda && type == tensorflow::DEVICE_GPU);
         });
}

class MarkedNodesPass : public tensorflow::GraphOptimizationPass {
 public:
  absl::Status Run(const tensorflow::GraphOptimizationPassOptions& options) override {
    if (!options.graph || !options.flib_def || !AllHaveKernels(options.device_set))
      return absl::OkStatus();
    tensorflow::Graph* graph = options.graph->get();
    FunctionCopies copies(options.flib_def, graph);
    const auto nodes = graph->op_nodes();
    for (tensorflow::Node* node : std::vector<tensorflow::Node*>(nodes.begin(), nodes.end())) {
      if (const auto ours = OurNode(node->def())) {
        TF_RETURN_IF_ERROR(ReplaceNode(graph, node, *ours));
        continue;
      }
      std::map<std::string, tensorflow::AttrValue> calls;
      for (const auto& [name, value] : node->def().attr())
        if (value.has_func() || value.list().func_size() > 0) calls[name] = value;
      for (auto& [name, value] : calls) {
        if (!copies.Redirect(&value)) continue;
        node->ClearAttr(name);
        node->AddAttr(name, value);
      }
    }
    return copies.status();
  }
};

// TensorFlow inlines functions in phase 9 or 10.
REGISTER_OPTIMIZATION(tensorflow::OptimizationPassRegistry::PRE_PLACEMENT, 5, MarkedNodesPass);

}  // namespace
}  // namespace tf_ops
