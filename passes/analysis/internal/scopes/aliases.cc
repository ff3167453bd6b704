// Where no front end has said which paths are one module, the graph itself must show it.
// torch.compile keys each frame by its module's address. Export leaves only the weights, so modules
// that have all of several weights in common count as one. A single one is how embeddings are tied.

#include "fxir/passes/analysis/internal/scopes/aliases.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "fxir/ir/graph_module.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/ir/limits.h"

namespace fxir::internal {
namespace {

constexpr size_t kLeastWeights = 2;

std::string_view ParentOf(std::string_view path) {
  const size_t dot = path.rfind('.');
  return path.substr(0, dot == path.npos ? 0 : dot);
}

// Finds the modules of a table that have the same weights under the same names.
class TiedModules {
 public:
  explicit TiedModules(PathMap& aliases) : aliases_(aliases) {}

  // Modules with the same weights get the same number.
  struct Summary {
    size_t number = 0;
    size_t weights = 0;
  };

  Summary Visit(const Module& module, const std::string& path, size_t depth) {
    if (depth > kMaxModuleDepth || !seen_.insert(&module).second) return {};
    std::string key;
    size_t weights = 0;
    for (const Attributes* table : {&module.parameters(), &module.buffers()}) {
      for (const auto& [name, weight] : *table) {
        if (weight.kind() != Arg::Kind::kTensor) continue;
        const Tensor& tensor = weight.as_tensor();
        Append(key, name, ".", reinterpret_cast<uintptr_t>(tensor.storage().get()), "+",
               tensor.layout().offset, ".");
        ++weights;
      }
    }
    for (const auto& [name, child] : module.children()) {
      if (child == nullptr || child->as_graph_module() != nullptr) continue;
      const Summary below = Visit(*child, JoinPath(path, name), depth + 1);
      if (below.weights > 0) Append(key, name, ".#", below.number, ".");
      weights += below.weights;
    }
    const auto& [number, first] = first_.try_emplace(key, first_.size(), path).first->second;
    // A layer that is still whole is known to be a module of its own.
    if (first != path && weights >= kLeastWeights && module.type().str() == "torch.nn.Module") {
      aliases_[path] = first;
    }
    return {number, weights};
  }

 private:
  PathMap& aliases_;
  absl::flat_hash_set<const Module*> seen_;
  absl::flat_hash_map<std::string, std::pair<size_t, std::string>> first_;
};

// The module whose weights a call of torch.compile's takes, if the graph lists it. Its input for
// `stem.weight` is named `..._modules_stem_parameters_weight_`.
std::string OwnerOfWeights(const Node* node, const PathMap& owners) {
  std::string owner;
  size_t weights = 0;
  for (const Node* input : node->inputs()) {
    const std::string& name = input->target();
    const size_t start = name.find("_modules_");
    const size_t end = name.rfind("_parameters_");
    if (input->op() != Op::kPlaceholder || end == name.npos || start >= end) continue;
    const auto found = owners.find(name.substr(start, end - start));
    if (found == owners.end() || (weights++ > 0 && found->second != owner)) return "";
    owner = found->second;
  }
  return weights >= kLeastWeights ? owner : "";
}

void AddCompiledAliases(const Graph& graph, const PathMap& plain, PathMap& aliases) {
  PathMap owners;
  const Arg names = graph.owner()->meta().Get("dynamo_flat_name_to_original_fqn");
  for (size_t i = 1; names.kind() == Arg::Kind::kDict && i < names.size(); i += 2) {
    const std::string path(names[i].is_string() ? ParentOf(names.begin()[i].text()) : "");
    owners[absl::StrReplaceAll(Cat(".", path), {{".", "_modules_"}})] = path;
  }

  PathMap first;  // By address.
  PathMap address_of;
  std::vector<std::pair<std::string, std::string>> by_weights;
  for (const Node* node : graph.nodes()) {
    if (!node->is_call()) continue;
    const auto frames = node->meta().scope.frames();
    for (const ScopeFrame& frame : frames) {
      const std::string address = frame.key.substr(0, frame.key.find('@'));
      if (!frame.path.starts_with("L[") || !std::ranges::all_of(address, absl::ascii_isdigit))
        break;
      const std::string& path = plain.at(frame.path);
      if (path.empty()) continue;
      first.try_emplace(address, path);
      address_of.try_emplace(path, address);
      if (&frame != &frames.back()) continue;
      // A module that only reads the weights of one below it is not that one.
      std::string owner = OwnerOfWeights(node, owners);
      if (!owner.empty() && frame.type.starts_with("torch.nn.") && !owner.starts_with(path + ".")) {
        by_weights.emplace_back(address, std::move(owner));
      }
    }
  }
  for (const auto& [address, owner] : by_weights) {
    if (address_of.try_emplace(owner, address).first->second == address) first[address] = owner;
  }
  for (const auto& [path, address] : address_of) aliases[path] = first[address];
}

}  // namespace

PathMap FindAliases(const Graph& graph, const PathMap& plain) {
  const GraphModule* owner = graph.owner();
  if (owner == nullptr || plain.empty()) return {};
  PathMap known;
  if (const Arg stated = owner->meta().Get(kAliasesKey); stated.kind() == Arg::Kind::kDict) {
    for (const Arg* entry = stated.begin(); entry != stated.end(); entry += 2) {
      if (entry[0].is_string() && entry[1].is_string()) {
        known[std::string(entry[0].text())] = entry[1].text();
      }
    }
  } else if (std::ranges::any_of(plain,
                                 [](const auto& each) { return each.first.starts_with("L["); })) {
    AddCompiledAliases(graph, plain, known);
  } else {
    TiedModules(known).Visit(*owner, "", 0);
  }

  // What lies below a further path has one too.
  PathMap aliases;
  if (known.empty()) return aliases;
  for (const auto& [recorded, path] : plain) {
    std::string_view above = path;
    while (!above.empty() && !known.contains(Piece(above))) above = ParentOf(above);
    if (above.empty()) continue;
    std::string first = Cat(known.at(Piece(above)), path.substr(above.size()));
    if (first != path) aliases[path] = std::move(first);
  }
  return aliases;
}

}  // namespace fxir::internal
