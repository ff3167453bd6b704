// What a node calls or fetches.

#ifndef FXIR_IR_TARGET_H_
#define FXIR_IR_TARGET_H_

#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>

#include "fxir/ir/arg.h"

namespace fxir {

class Graph;

// What a function's name does not say.
struct TargetDetails {
  // What to import: the leading part of the name, or for `torch.ops.*` the module that registers
  // the operator. Empty if unknown: Reference guesses it then.
  std::string module{};
  // An operator's schema, as torch prints it, so that a custom operator brings its own effects.
  std::string schema{};
  // None if the name leads to the function. Otherwise the function itself: another name
  // (kFunction, kClass), a kObject, or a kOpaque. The name is then only what FX prints, and says
  // nothing of what the call does.
  Arg callable{};
  Origin origin{};

  friend bool operator==(const TargetDetails& a, const TargetDetails& b) {
    return a.module == b.module && a.schema == b.schema && a.callable == b.callable;
  }
};

namespace internal {

struct Access;

struct TargetEntry {
  const void* table;  // The table that interned it.
  uint32_t id;
  std::string name;
  TargetDetails details;
};

}  // namespace internal

// A name interned by Graph::Intern, and valid while that graph lives. For a function it is the
// name that FX prints (`torch.relu`, `operator.getitem`, `torch.ops.aten.add.Tensor`,
// `builtins.getattr`); otherwise a method's name, a path in the module table, or a parameter.
class Target {
 public:
  const std::string& str() const { return entry_->name; }
  operator const std::string&() const { return str(); }
  operator std::string_view() const { return str(); }

  const TargetDetails& details() const { return entry_->details; }

  // Dense within the graph, for caching a fact about each target in a vector.
  uint32_t id() const { return entry_->id; }

  friend bool operator==(Target a, Target b) {
    return a.entry_ == b.entry_ || (a.entry_->table != b.entry_->table && a.str() == b.str() &&
                                    a.details().callable == b.details().callable);
  }
  friend bool operator==(Target target, std::string_view name) { return target.str() == name; }
  friend std::ostream& operator<<(std::ostream& out, Target target);

 private:
  friend struct internal::Access;
  friend class Node;
  friend class TargetRef;

  explicit Target(const internal::TargetEntry* entry) : entry_(entry) {}

  const internal::TargetEntry* entry_;
};

// A parameter type that borrows a name, or a Target of any graph.
class TargetRef {
 public:
  TargetRef(Target target) : entry_(target.entry_) {}
  TargetRef(std::string_view name) : name_(name) {}
  TargetRef(const char* name) : name_(name) {}
  TargetRef(const std::string& name) : name_(name) {}

 private:
  friend class Graph;
  friend struct internal::Access;

  const internal::TargetEntry* entry_ = nullptr;
  std::string_view name_;
};

}  // namespace fxir

#endif  // FXIR_IR_TARGET_H_
