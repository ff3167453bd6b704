// What a GraphModule adds to a Module: a checked calling convention, and a graph to walk and clone.

#include "fxir/ir/graph_module.h"

#include "fxir/ir/error.h"
#include "fxir/ir/internal/graph_state.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/ir/limits.h"

namespace fxir {
namespace {

void RefuseNodes(const Arg& arg) {
  if (arg.node_count() > 0) {
    throw Error(ErrorCode::kInvalidArgument, "a calling convention cannot hold a node");
  }
}

void CheckSpec(const TreeSpec& spec, size_t depth = 0) {
  if (depth > kMaxArgDepth) {
    throw Error(ErrorCode::kLimitExceeded,
                internal::Cat("inputs and outputs may nest ", kMaxArgDepth, " deep"));
  }
  RefuseNodes(spec.type);
  RefuseNodes(spec.context);
  for (const TreeSpec& child : spec.children) CheckSpec(child, depth + 1);
}

}  // namespace

GraphModule::GraphModule() : Module("torch.fx.GraphModule") { graph_.owner_ = this; }

std::shared_ptr<GraphModule> GraphModule::Create() {
  return std::shared_ptr<GraphModule>(new GraphModule());
}

void GraphModule::set_convention(CallingConvention convention) {
  CheckSpec(convention.in_spec);
  if (convention.out_spec) CheckSpec(*convention.out_spec);
  RefuseNodes(convention.custom);
  convention_ = std::move(convention);
}

void GraphModule::ForEachGraph(const std::function<void(const std::string&, GraphModule&)>& visit) {
  ForEachModule([&visit](const std::string& path, Module& module) {
    if (GraphModule* nested = module.as_graph_module()) visit(path, *nested);
  });
}

void GraphModule::ForEachGraph(
    const std::function<void(const std::string&, const GraphModule&)>& visit) const {
  ForEachModule([&visit](const std::string& path, const Module& module) {
    if (const GraphModule* nested = module.as_graph_module()) visit(path, *nested);
  });
}

std::shared_ptr<GraphModule> GraphModule::Clone() const {
  return std::static_pointer_cast<GraphModule>(CloneModule());
}

void GraphModule::Compact() {
  ForEachGraph([](const std::string&, GraphModule& each) { each.graph().Compact(); });
}

std::shared_ptr<Module> GraphModule::CloneOwnPart() const {
  std::shared_ptr<GraphModule> copy = Create();
  internal::Access::CopyAll(graph_, copy->graph_);
  copy->name_ = name_;
  copy->convention_ = convention_;
  copy->output_specs_ = output_specs_;
  copy->is_bare_ = is_bare_;
  return copy;
}

}  // namespace fxir
