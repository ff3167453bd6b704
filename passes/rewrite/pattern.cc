// Terms are only a notation: a Pattern turns them into a graph, so that one engine serves all.

#include "fxir/passes/rewrite/pattern.h"

#include <algorithm>
#include <cstddef>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "fxir/ir/error.h"
#include "fxir/ir/internal/bulk.h"
#include "fxir/ir/internal/strings.h"

namespace fxir {
namespace internal {

struct TermRep {
  enum class Kind : uint8_t { kConstant, kInput, kFunction, kMethod, kLayer, kList, kTuple };
  static constexpr size_t kMaxDepth = 256;

  Kind kind;
  std::string target{};  // An input's, function's or method's name.
  std::vector<pattern::Term> args{};
  std::vector<pattern::Keyword> kwargs{};
  Arg constant{};
  std::shared_ptr<Module> layer{};
  std::string label{};
  size_t depth = 0;

  static const TermRep& Of(const pattern::Term& term) { return *term.rep_; }

  static pattern::Term Make(TermRep rep) {
    for (const auto& arg : rep.args) rep.depth = std::max(rep.depth, Of(arg).depth + 1);
    for (const auto& kwarg : rep.kwargs) rep.depth = std::max(rep.depth, Of(kwarg.value).depth + 1);
    if (rep.depth > kMaxDepth) {
      throw Error(ErrorCode::kLimitExceeded,
                  Cat("terms nest more than ", kMaxDepth, " deep; build a graph instead"));
    }
    return pattern::Term(std::make_shared<const TermRep>(std::move(rep)));
  }
};

}  // namespace internal

namespace {

using internal::Cat;
using internal::TermRep;
using Kind = TermRep::Kind;

std::string CheckedName(std::string_view name) {
  if (!internal::IsIdentifier(name)) {
    throw Error(ErrorCode::kInvalidArgument,
                Cat("cannot name a term '", name, "': use letters, digits and underscores"));
  }
  return std::string(name);
}

class TermCompiler {
 public:
  std::shared_ptr<GraphModule> Compile(const pattern::Term& result) {
    graph_.Output(Emit(result));
    return module_;
  }

 private:
  Arg Emit(const pattern::Term& term) {
    const TermRep& rep = TermRep::Of(term);
    if (const auto found = emitted_.find(&rep); found != emitted_.end()) return found->second;
    std::vector<Arg> args;
    for (const pattern::Term& arg : rep.args) args.push_back(Emit(arg));
    std::vector<Kwarg> kwargs;
    for (const auto& [key, value] : rep.kwargs) kwargs.push_back({key, Emit(value)});

    Arg result = Build(rep, args, kwargs);
    if (!rep.label.empty()) {
      internal::SetExactName(result.as_node(), internal::ParseName(graph_, rep.label));
    }
    return emitted_[&rep] = std::move(result);
  }

  // Nodes start out as `_term`, which leaves every likely label free.
  Arg Build(const TermRep& rep, const std::vector<Arg>& args, const std::vector<Kwarg>& kwargs) {
    const auto create = [&](Op op, std::string_view target) {
      return graph_.CreateNode(op, target, args, kwargs, "_term");
    };
    switch (rep.kind) {
      case Kind::kConstant:
        if (rep.constant.kind() != Arg::Kind::kTensor) return rep.constant;
        return create(Op::kGetAttr, AddConstant(rep.constant));
      case Kind::kInput: {
        Node*& input = inputs_[rep.target];
        return input != nullptr ? input : input = create(Op::kPlaceholder, rep.target);
      }
      case Kind::kFunction:
        return create(Op::kCallFunction, rep.target);
      case Kind::kMethod:
        return create(Op::kCallMethod, rep.target);
      case Kind::kLayer:
        return create(Op::kCallModule, AddLayer(rep.layer));
      case Kind::kList:
        return List(args.begin(), args.end());
      case Kind::kTuple:
        return Tuple(args.begin(), args.end());
    }
    return {};
  }

  std::string AddConstant(const Arg& tensor) {
    const std::string path = module_->UniquePath("constant");
    module_->AddBuffer(path, tensor);
    return path;
  }

  // Under the name of its class: "conv2d".
  std::string AddLayer(const std::shared_ptr<Module>& layer) {
    std::string& path = layers_[layer.get()];
    if (path.empty()) {
      const std::string& type = layer->type().str();
      path = module_->UniquePath(absl::AsciiStrToLower(type.substr(type.rfind('.') + 1)));
      module_->AddSubmodule(path, layer);
    }
    return path;
  }

  const std::shared_ptr<GraphModule> module_ = GraphModule::Create();
  Graph& graph_ = module_->graph();
  absl::flat_hash_map<const TermRep*, Arg> emitted_;
  absl::flat_hash_map<std::string, Node*> inputs_;
  absl::flat_hash_map<const Module*, std::string> layers_;
};

}  // namespace

namespace pattern {

Term::Term(Arg constant) {
  if (constant.node_count() > 0) {
    throw Error(ErrorCode::kInvalidArgument,
                "a term cannot hold a node of a graph; capture it with Any() instead");
  }
  *this = TermRep::Make({.kind = Kind::kConstant, .constant = std::move(constant)});
}

Term Term::As(std::string_view name) const {
  if (rep_->kind < Kind::kFunction || rep_->kind > Kind::kLayer) {
    throw Error(ErrorCode::kInvalidArgument,
                Cat("cannot name a term '", name, "': only calls take a name"));
  }
  TermRep named = *rep_;
  named.label = CheckedName(name);
  return TermRep::Make(std::move(named));
}

Term Term::operator[](const Term& index) const {
  return Function("operator.getitem", {*this, index});
}

Term Any(std::string_view name) {
  return TermRep::Make({.kind = Kind::kInput, .target = CheckedName(name)});
}

Term Function(std::string_view name, std::vector<Term> args, std::vector<Keyword> kwargs) {
  return TermRep::Make({Kind::kFunction, std::string(name), std::move(args), std::move(kwargs)});
}

Term Method(std::string_view name, std::vector<Term> args, std::vector<Keyword> kwargs) {
  return TermRep::Make({Kind::kMethod, std::string(name), std::move(args), std::move(kwargs)});
}

Term Layer(const Reference& type, std::vector<Term> args, Attributes settings) {
  return Layer(Module::Create(type, std::move(settings)), std::move(args));
}

Term Layer(std::shared_ptr<Module> layer, std::vector<Term> args) {
  if (layer == nullptr) throw Error(ErrorCode::kInvalidArgument, "a term's layer is null");
  return TermRep::Make({.kind = Kind::kLayer, .args = std::move(args), .layer = std::move(layer)});
}

Term ListOf(std::vector<Term> items) {
  return TermRep::Make({.kind = Kind::kList, .args = std::move(items)});
}

Term TupleOf(std::vector<Term> items) {
  return TermRep::Make({.kind = Kind::kTuple, .args = std::move(items)});
}

}  // namespace pattern

Pattern::Pattern(const pattern::Term& term)
    : module_(TermCompiler().Compile(term)), is_term_(true) {
  module_->Lint();
}

Pattern::Pattern(const GraphModule& module) {
  module.Lint();
  if (module.graph().output_node() == nullptr) {
    throw Error(ErrorCode::kInvalidArgument,
                "a pattern or replacement has no output; make it return its result");
  }
  module_ = module.Clone();
}

}  // namespace fxir
