// The module table: torch.nn.Module as data.

#ifndef FXIR_IR_MODULE_H_
#define FXIR_IR_MODULE_H_

#include <functional>
#include <memory>
#include <set>
#include <string>
#include <string_view>

#include "fxir/ir/arg.h"
#include "fxir/ir/attributes.h"
#include "fxir/ir/opaque.h"
#include "fxir/ir/ordered_map.h"
#include "fxir/ir/reference.h"
#include "fxir/ir/tensor.h"

namespace fxir {

class GraphModule;

// A class, its settings and weights, and its children. One module may be the child of several,
// as in torch. A path is dotted and relative to this module: "stem.0.weight".
class Module : public std::enable_shared_from_this<Module> {
 public:
  // A layer as its constructor would make it. `settings` are the constructor's keyword arguments;
  // those left out take their defaults when the layer is built in Python. Weights are added with
  // AddParameter and AddBuffer.
  //
  //   gm->AddSubmodule("clip", Module::Create("torch.nn.Hardtanh", {{"max_val", 6.0}}));
  static std::shared_ptr<Module> Create(Reference type = "torch.nn.Module",
                                        Attributes settings = {});

  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  virtual ~Module() = default;

  // Null unless this module has a graph.
  virtual const GraphModule* as_graph_module() const { return nullptr; }
  virtual GraphModule* as_graph_module() { return nullptr; }

  // The class, by its public name: "torch.nn.Conv2d".
  const Reference& type() const { return type_; }
  void set_type(const Reference& type);

  // Of this module alone. A new module is in training mode, as in torch.
  bool training() const { return training_; }
  void set_training(bool training) { training_ = training; }

  // Whether `settings` are the whole state of a live layer, which is then restored without its
  // constructor, rather than the constructor's arguments.
  bool is_snapshot() const { return is_snapshot_; }
  void set_is_snapshot(bool is_snapshot) { is_snapshot_ = is_snapshot; }

  // Plain attributes: `kernel_size`, `eps`, or a tensor that is neither parameter nor buffer.
  const Attributes& settings() const { return settings_; }
  Attributes& settings() { return settings_; }

  // Each is a tensor, None (a layer without bias), or a kObject or kOpaque for an exotic tensor.
  const Attributes& parameters() const { return parameters_; }
  const Attributes& buffers() const { return buffers_; }
  bool IsPersistent(std::string_view buffer) const { return !transient_.contains(buffer); }

  // Hooks, under the name of torch's table for them, such as "_forward_hooks".
  const Attributes& hooks() const { return hooks_; }
  Attributes& hooks() { return hooks_; }

  // Whether a call may do anything but what the class or graph says: there is a forward or
  // backward hook, a `forward` of its own, or a class that has no importable name.
  bool has_custom_call() const;

  // What does not bear on behaviour, such as FX's `gm.meta`. A save drops and reports the entries
  // that have no portable form.
  const Attributes& meta() const { return meta_; }
  Attributes& meta() { return meta_; }

  const OrderedMap<std::shared_ptr<Module>>& children() const { return children_; }

  // The live module that this one was read from. Unlike other origins, it is kept through edits.
  const Origin& origin() const { return origin_; }
  void set_origin(Origin origin) { origin_ = std::move(origin); }

  // Null if there is nothing of that kind at `path`. The empty path is this module.
  const Module* FindSubmodule(std::string_view path) const;
  Module* FindSubmodule(std::string_view path);
  const Arg* FindParameter(std::string_view path) const;
  const Arg* FindBuffer(std::string_view path) const;
  // A parameter, a buffer or a setting: what get_attr reads, unless that is a submodule.
  const Arg* FindAttribute(std::string_view path) const;
  bool Contains(std::string_view path) const;

  // These replace what is at `path`, and make plain modules for its missing parents. They throw
  // if a part of `path` is empty or a parent is no module; AddSubmodule also if a module would
  // come to contain itself.
  Module& AddSubmodule(std::string_view path, std::shared_ptr<Module> module);
  void AddParameter(std::string_view path, Arg tensor);
  void AddBuffer(std::string_view path, Arg tensor, bool persistent = true);
  void AddSetting(std::string_view path, Arg value);

  // Deletes whatever is at `path`, and returns whether there was something. Nodes that name it
  // stay, for Lint to find.
  bool Delete(std::string_view path);

  // `path` if it is free, or else the first free one of `path_1`, `path_2`...
  std::string UniquePath(std::string_view path) const;

  // Visits this module (with an empty path) and all below it, parents first. A module that is
  // reached by several paths is visited once, by the first. `visit` may edit the module that it is
  // given. Throws past kMaxModuleDepth or kMaxGraphDepth.
  void ForEachModule(const std::function<void(const std::string& path, Module&)>& visit);
  void ForEachModule(
      const std::function<void(const std::string& path, const Module&)>& visit) const;

  // A copy that shares nothing mutable with this one. Tensors are shared; ties are kept.
  std::shared_ptr<Module> CloneModule() const;

 protected:
  explicit Module(const Reference& type);

 private:
  // A module of the same kind, with all but what this base class holds.
  virtual std::shared_ptr<Module> CloneOwnPart() const;

  // Makes the parents of `path` and frees its last part, unless that is in `table`.
  Module& Vacate(std::string_view& path, Attributes Module::* table);

  Reference type_;
  bool training_ = true;
  bool is_snapshot_ = false;
  Attributes settings_;
  Attributes parameters_;
  Attributes buffers_;
  std::set<std::string, std::less<>> transient_;
  Attributes hooks_;
  Attributes meta_;
  OrderedMap<std::shared_ptr<Module>> children_;
  Origin origin_;
};

}  // namespace fxir

#endif  // FXIR_IR_MODULE_H_
