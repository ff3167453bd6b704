// A graph together with the layers, weights and nested graphs that its nodes name.

#ifndef FXIR_IR_GRAPH_MODULE_H_
#define FXIR_IR_GRAPH_MODULE_H_

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "fxir/ir/convention.h"
#include "fxir/ir/graph.h"
#include "fxir/ir/module.h"
#include "fxir/ir/signature.h"

namespace fxir {

// A nested graph is a GraphModule among the submodules. It is closed: its nodes name only its own
// table. The outer graph reaches it by call_module, or by get_attr to hand it to an operator.
class GraphModule final : public Module {
 public:
  static std::shared_ptr<GraphModule> Create();

  const GraphModule* as_graph_module() const override { return this; }
  GraphModule* as_graph_module() override { return this; }

  const Graph& graph() const { return graph_; }
  Graph& graph() { return graph_; }

  // What Python calls the module's class: "ResNet".
  const std::string& name() const { return name_; }
  void set_name(std::string name) { name_ = std::move(name); }

  const CallingConvention& convention() const { return convention_; }
  // Throws if it holds a node, or its specs nest past kMaxArgDepth.
  void set_convention(CallingConvention convention);

  // ---- The signature.

  GraphSignature signature() const;  // O(size).

  // Empty if all results are the user's; otherwise one for each item of the output's tuple.
  const std::vector<OutputSpec>& output_specs() const { return output_specs_; }
  void set_output_specs(std::vector<OutputSpec> specs);

  // Whether any input or result is not the user's. Such a graph is called with a value for each
  // placeholder; a pytree convention covers only the user's part, and waits for `unlift`. O(size).
  bool is_lifted() const;

  // The tensor that a get_attr or a lifted input yields, or the weight `name` of the layer that a
  // call_module calls. Null if there is none. Valid until the table changes. Throws if `node` is
  // of another graph.
  const Tensor* WeightOf(const Node* node, std::string_view name = "weight") const;

  // These change the graph, the signature and the calling convention together, or throw and
  // change nothing. A new input or result of the user's comes after the others. An input that is
  // removed may be used only by export's guards, which then no longer check it. `index` counts the
  // user's results.
  Node* AddInput(std::string_view name, Value value = {});
  void RemoveInput(Node* placeholder);
  void AddOutput(Node* node);
  void RemoveOutput(size_t index);

  // Whether the graph came without its table, as FX's printed form does. A path that leads nowhere
  // then stands for something unknown, and is no error.
  bool is_bare() const { return is_bare_; }
  void set_is_bare(bool is_bare) { is_bare_ = is_bare; }

  // Visits this module (with an empty path) and each nested graph, as ForEachModule does.
  void ForEachGraph(const std::function<void(const std::string& path, GraphModule&)>& visit);
  void ForEachGraph(
      const std::function<void(const std::string& path, const GraphModule&)>& visit) const;

  // Graph::Lint on this graph and each nested one, and that each fits its signature and its
  // calling convention.
  void Lint() const;

  // CloneModule, typed. The copy has no tombstones, and its nodes' ids count up in graph order.
  std::shared_ptr<GraphModule> Clone() const;

  // Graph::Compact on this graph and each nested one. No `Node*` of any stays valid.
  void Compact();

 private:
  GraphModule();

  std::shared_ptr<Module> CloneOwnPart() const override;

  Graph graph_;
  std::string name_ = "GraphModule";
  CallingConvention convention_;
  std::vector<OutputSpec> output_specs_;
  bool is_bare_ = false;
};

}  // namespace fxir

#endif  // FXIR_IR_GRAPH_MODULE_H_
