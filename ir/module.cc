// Looking up, adding and deleting by dotted path, and walking and cloning a table in which one
// module may have several parents.

#include "fxir/ir/module.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/ir/limits.h"

namespace fxir {
namespace {

using internal::Cat;

// Removes the first part of `path`, and returns it.
std::string_view PopFront(std::string_view& path) {
  const std::string_view part = path.substr(0, path.find('.'));
  path.remove_prefix(std::min(part.size() + 1, path.size()));
  return part;
}

// The deepest module on the way to the last part of `path`, which is left as what lies below it.
template <typename M>
M& Descend(M& root, std::string_view& path) {
  M* module = &root;
  while (true) {
    // Parts are too short for a call of memchr to pay.
    const auto length = static_cast<size_t>(std::ranges::find(path, '.') - path.begin());
    if (length == path.size()) break;
    const std::shared_ptr<Module>* child = module->children().Find(path.substr(0, length));
    if (child == nullptr) break;
    module = child->get();
    path.remove_prefix(length + 1);
  }
  return *module;
}

void CheckWeight(std::string_view path, const Arg& tensor) {
  using Kind = Arg::Kind;
  const Kind kind = tensor.kind();
  if (kind != Kind::kTensor && kind != Kind::kNone && kind != Kind::kObject &&
      kind != Kind::kOpaque) {
    throw Error(ErrorCode::kInvalidArgument,
                Cat("'", path, "' must be a tensor or None, not ", KindName(kind)));
  }
}

// A depth-first walk that visits each module once, and bounds its own recursion.
class ModuleWalker {
 public:
  using Visit = std::function<void(const std::string&, Module&)>;

  ModuleWalker(const Visit& visit, bool may_edit) : visit_(visit), may_edit_(may_edit) {}

  void Enter(Module& module, size_t modules, size_t graphs) {
    if (modules > kMaxModuleDepth || graphs > kMaxGraphDepth) {
      throw Error(ErrorCode::kLimitExceeded,
                  Cat("modules may nest ", kMaxModuleDepth, " deep, and graphs ", kMaxGraphDepth));
    }
    visit_(path_, module);
    if (!may_edit_) return EnterEach(module.children(), modules, graphs);
    // A copy, since a child's visitor may reach this module and edit it.
    const std::vector<std::pair<std::string, std::shared_ptr<Module>>> children(
        module.children().begin(), module.children().end());
    EnterEach(children, modules, graphs);
  }

 private:
  template <typename Children>
  void EnterEach(const Children& children, size_t modules, size_t graphs) {
    const size_t length = path_.size();
    for (const auto& [name, child] : children) {
      // A module with one owner has one path.
      if (child.use_count() > 1 && !seen_.insert(child).second) continue;
      path_.append(length > 0 ? "." : "").append(name);
      Enter(*child, modules + 1, graphs + (child->as_graph_module() != nullptr ? 1 : 0));
      path_.resize(length);
    }
  }

  const Visit& visit_;
  const bool may_edit_;
  std::string path_;
  absl::flat_hash_set<std::shared_ptr<Module>> seen_;
};

}  // namespace

Module::Module(const Reference& type) { set_type(type); }

std::shared_ptr<Module> Module::Create(Reference type, Attributes settings) {
  std::shared_ptr<Module> module(new Module(type));
  module->settings_ = std::move(settings);
  return module;
}

void Module::set_type(const Reference& type) {
  const std::string name = PublicClassName(type.str());
  type_ = name == type.str() ? type : Reference(name);
}

bool Module::has_custom_call() const {
  return hooks_.Contains("_forward_hooks") || hooks_.Contains("_forward_pre_hooks") ||
         hooks_.Contains("_backward_hooks") || hooks_.Contains("_backward_pre_hooks") ||
         settings_.Contains("forward") || settings_.Contains("__class__");
}

const Module* Module::FindSubmodule(std::string_view path) const {
  if (path.empty()) return this;
  const Module& parent = Descend(*this, path);
  const std::shared_ptr<Module>* child = parent.children_.Find(path);
  return child == nullptr ? nullptr : child->get();
}

Module* Module::FindSubmodule(std::string_view path) {
  return const_cast<Module*>(std::as_const(*this).FindSubmodule(path));
}

const Arg* Module::FindParameter(std::string_view path) const {
  const Module& parent = Descend(*this, path);
  return parent.parameters_.Find(path);
}

const Arg* Module::FindBuffer(std::string_view path) const {
  const Module& parent = Descend(*this, path);
  return parent.buffers_.Find(path);
}

const Arg* Module::FindAttribute(std::string_view path) const {
  const Module& parent = Descend(*this, path);
  for (const Attributes* table : {&parent.parameters_, &parent.buffers_, &parent.settings_}) {
    if (const Arg* value = table->Find(path)) return value;
  }
  return nullptr;
}

bool Module::Contains(std::string_view path) const {
  return FindSubmodule(path) != nullptr || FindAttribute(path) != nullptr;
}

Module& Module::Vacate(std::string_view& path, Attributes Module::* table) {
  const std::string_view whole = path;
  if (path.empty() || path.starts_with('.') || path.ends_with('.') ||
      path.find("..") != std::string_view::npos) {
    throw Error(ErrorCode::kInvalidArgument, Cat("the path '", path, "' has an empty part"));
  }
  if (std::cmp_greater_equal(std::ranges::count(path, '.'), kMaxModuleDepth)) {
    throw Error(ErrorCode::kLimitExceeded, Cat("modules may nest ", kMaxModuleDepth, " deep"));
  }
  Module* parent = &Descend(*this, path);
  while (path.find('.') != std::string_view::npos) {
    const std::string_view name = PopFront(path);
    if (parent->FindAttribute(name) != nullptr) {
      throw Error(ErrorCode::kInvalidArgument,
                  Cat("cannot add '", whole, "': '", name, "' is not a module"));
    }
    const std::shared_ptr<Module> plain = Create();
    plain->training_ = parent->training_;
    parent->children_.Set(name, plain);
    parent = plain.get();
  }
  const bool stays =
      table != nullptr ? (parent->*table).Contains(path) : parent->children_.Contains(path);
  if (!stays) parent->Delete(path);
  return *parent;
}

Module& Module::AddSubmodule(std::string_view path, std::shared_ptr<Module> module) {
  if (module == nullptr) {
    throw Error(ErrorCode::kInvalidArgument, Cat("cannot add a null module as '", path, "'"));
  }
  std::string_view rest = path;
  const Module* holder = &Descend(*this, rest);
  std::as_const(*module).ForEachModule([&](const std::string&, const Module& inner) {
    if (&inner == holder) {
      throw Error(ErrorCode::kInvalidArgument,
                  Cat("cannot add '", path, "': a module would contain itself"));
    }
  });
  Module& added = *module;
  Module& parent = Vacate(path, nullptr);
  parent.children_.Set(path, std::move(module));
  return added;
}

void Module::AddParameter(std::string_view path, Arg tensor) {
  CheckWeight(path, tensor);
  Module& parent = Vacate(path, &Module::parameters_);
  parent.parameters_.Set(path, std::move(tensor));
}

void Module::AddBuffer(std::string_view path, Arg tensor, bool persistent) {
  CheckWeight(path, tensor);
  Module& parent = Vacate(path, &Module::buffers_);
  parent.buffers_.Set(path, std::move(tensor));
  const auto mark = parent.transient_.emplace(path).first;
  if (persistent) parent.transient_.erase(mark);
}

void Module::AddSetting(std::string_view path, Arg value) {
  Attributes().Set(path, value);  // Refuses a node before anything changes.
  Module& parent = Vacate(path, &Module::settings_);
  parent.settings_.Set(path, std::move(value));
}

bool Module::Delete(std::string_view path) {
  Module& parent = Descend(*this, path);
  parent.transient_.erase(std::string(path));
  return parent.children_.Erase(path) || parent.parameters_.Erase(path) ||
         parent.buffers_.Erase(path) || parent.settings_.Erase(path);
}

std::string Module::UniquePath(std::string_view path) const {
  if (!Contains(path)) return std::string(path);
  // Doubling, then halving: a pass that numbers N paths in turn pays O(log N) for each.
  const auto numbered = [path](size_t number) { return Cat(path, "_", number); };
  size_t taken = 0;
  size_t free = 1;
  while (Contains(numbered(free))) taken = std::exchange(free, 2 * free);
  while (free - taken > 1) {
    const size_t middle = taken + (free - taken) / 2;
    (Contains(numbered(middle)) ? taken : free) = middle;
  }
  return numbered(free);
}

void Module::ForEachModule(const std::function<void(const std::string&, Module&)>& visit) {
  ModuleWalker(visit, /*may_edit=*/true).Enter(*this, 0, 0);
}

void Module::ForEachModule(
    const std::function<void(const std::string&, const Module&)>& visit) const {
  ModuleWalker(visit, /*may_edit=*/false).Enter(const_cast<Module&>(*this), 0, 0);
}

std::shared_ptr<Module> Module::CloneOwnPart() const { return Create(); }

std::shared_ptr<Module> Module::CloneModule() const {
  absl::flat_hash_map<const Module*, std::shared_ptr<Module>> copies;
  ForEachModule([&copies](const std::string&, const Module& module) {
    Module& copy = *(copies[&module] = module.CloneOwnPart());
    copy.type_ = module.type_;
    copy.training_ = module.training_;
    copy.is_snapshot_ = module.is_snapshot_;
    copy.settings_ = module.settings_;
    copy.parameters_ = module.parameters_;
    copy.buffers_ = module.buffers_;
    copy.transient_ = module.transient_;
    copy.hooks_ = module.hooks_;
    copy.meta_ = module.meta_;
    copy.origin_ = module.origin_;
  });
  for (const auto& [module, copy] : copies) {
    for (const auto& [name, child] : module->children_) {
      copy->children_.Set(name, copies.at(child.get()));
    }
  }
  return copies.at(this);
}

}  // namespace fxir
