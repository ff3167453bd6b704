// Finding FX's Python source among other text. This looks only at how lines start and at their
// brackets and indentation. It refuses nothing, so that a damaged graph spoils no other.

#ifndef FXIR_SERIALIZATION_INTERNAL_SOURCE_FINDER_H_
#define FXIR_SERIALIZATION_INTERNAL_SOURCE_FINDER_H_

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace fxir::internal::text {

// The text of one `forward`. Each view is trimmed, and empty if there is no such part.
struct FunctionText {
  struct Statement {
    std::string_view text;   // One line, or more while a bracket is open.
    std::string_view trace;  // The comment that holds for it: `File: a.py:7 in f, code: ...`
  };

  std::string name{};  // Of its class.
  size_t parent = 0;   // For a nested graph: the index of the function around it.
  std::string_view header{};
  std::vector<Statement> body{};
  std::vector<std::string_view> required{};  // Parameters whose default only marks them as missing.
  bool returns = false;
  std::string_view gap{};           // The first `...`.
  std::string_view interruption{};  // The first line of other text that the body goes on below.
};

// The text of one module.
struct SourceText {
  std::string_view start{};
  std::vector<FunctionText> functions{};  // The root, then the nested graphs, parents first.
  std::vector<std::string_view> imports{};
  std::vector<std::string_view> layers{};     // The lines of `print(gm)`'s tree.
  std::vector<std::string_view> signature{};  // What follows `Graph signature:`.
  std::string_view ranges{};                  // What follows `Range constraints:`.
  // Whether it has marks that only FX leaves. Otherwise it may be a model's own `forward`.
  bool is_generated = false;
};

// Takes the text of a Paste.
std::vector<SourceText> FindSources(std::string_view text);

}  // namespace fxir::internal::text

#endif  // FXIR_SERIALIZATION_INTERNAL_SOURCE_FINDER_H_
