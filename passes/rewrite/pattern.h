// What to look for, and what to put in its place. Both are small graphs, read from text, traced
// in Python, or composed from terms:
//
//   using namespace fxir::pattern;
//   Term x = Any("x");
//   Pattern gate = Function("torch.mul", {x, Function("torch.sigmoid", {x})});

#ifndef FXIR_PASSES_REWRITE_PATTERN_H_
#define FXIR_PASSES_REWRITE_PATTERN_H_

#include <concepts>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "fxir/ir/graph_module.h"

namespace fxir {

namespace internal {
struct TermRep;
}

namespace pattern {

// An immutable expression. One that is used twice stands for one node.
class Term {
 public:
  // A constant: `2`, `"tanh"`, `List{0, 1}`, a Tensor. Throws if it holds a node.
  Term(Arg constant);
  template <std::convertible_to<Arg> T>
    requires(!std::same_as<T, Arg>)
  Term(T constant) : Term(Arg(std::move(constant))) {}

  // The same call under a name, by which a Match gives its node. Throws if this is no call.
  Term As(std::string_view name) const;

  // `operator.getitem`: one result of a call that has several.
  Term operator[](const Term& index) const;

 private:
  friend struct internal::TermRep;

  explicit Term(std::shared_ptr<const internal::TermRep> rep) : rep_(std::move(rep)) {}

  std::shared_ptr<const internal::TermRep> rep_;
};

struct Keyword {
  std::string key;
  Term value;
};

// An input, which captures a node, a constant or a list. Equal names are one input.
Term Any(std::string_view name);

// These throw kLimitExceeded for terms that nest more than 256 deep.
Term Function(std::string_view name, std::vector<Term> args, std::vector<Keyword> kwargs = {});
Term Method(std::string_view name, std::vector<Term> args, std::vector<Keyword> kwargs = {});
Term Layer(const Reference& type, std::vector<Term> args, Attributes settings = {});
// Where a pattern and its replacement call the same `layer`, it stands for the one that matched.
Term Layer(std::shared_ptr<Module> layer, std::vector<Term> args);

Term ListOf(std::vector<Term> items);
Term TupleOf(std::vector<Term> items);  // As a whole pattern, it has several outputs.

}  // namespace pattern

// An immutable graph whose placeholders are inputs, and whose result is one node or several.
// Copying is O(1).
class Pattern {
 public:
  Pattern() = default;  // None.

  // As a replacement, a term takes the pattern's inputs by name.
  Pattern(const pattern::Term& term);

  // Copies `module`, and throws unless it lints and has an output. As a replacement, it takes the
  // pattern's inputs by position.
  Pattern(const GraphModule& module);

  explicit operator bool() const { return module_ != nullptr; }
  const std::shared_ptr<const GraphModule>& module() const { return module_; }
  bool is_term() const { return is_term_; }

 private:
  std::shared_ptr<const GraphModule> module_;
  bool is_term_ = false;
};

}  // namespace fxir

#endif  // FXIR_PASSES_REWRITE_PATTERN_H_
