// Reading the pieces of one statement: arguments (read_args.cc), and values, expressions and
// tensors (read_values.cc). Everything here throws SyntaxError.

#ifndef FXIR_SERIALIZATION_INTERNAL_TEXT_PIECE_READER_H_
#define FXIR_SERIALIZATION_INTERNAL_TEXT_PIECE_READER_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "fxir/ir/graph_module.h"
#include "fxir/serialization/internal/text/scanner.h"

namespace fxir::internal::text {

// What the statements of one listing can refer to.
struct Names {
  // A `!0` or a weight's `@path`. It is read at its first use, so it may stand below that.
  struct Constant {
    std::string_view text;
    std::optional<Arg> value{};
  };

  absl::flat_hash_map<std::string, Constant> constants;
  absl::flat_hash_map<std::string, Expr> symbols;
  absl::flat_hash_map<std::string, Arg> stand_ins;
  // Of the graph that is being read. A node that is defined further down is null.
  absl::flat_hash_map<std::string_view, Node*> nodes;
  // If set, it makes an input of a name that no line defines.
  std::function<Node*(std::string_view)> add_input;
};

// What a word without quotes or `%` is.
enum class Words : uint8_t {
  kStrings,  // In a call's arguments.
  kNodes,    // Where FX prints a repr: after `return`, and in a slice.
};

// A call as it is written: `Enum` and `Mode, 'FAST'`.
struct WrittenCall {
  std::string_view name;
  std::string_view inside;
};

class PieceReader {
 public:
  // The methods take trimmed parts of `text`. `printed` says that FX wrote it, so that a piece
  // which is nothing else is a string, however odd; in other text that is taken for a mistake.
  PieceReader(Names& names, std::string_view text, bool printed = false)
      : names_(names), scanner_(text), printed_(printed) {}

  const Scanner& scanner() const { return scanner_; }

  // ---- Arguments.

  Arg Read(std::string_view text, Words words = Words::kStrings);
  // What FX printed with `str`: a placeholder's default, or a dict's key.
  Arg ReadStr(std::string_view text);
  // The same as Read, but `text` may also name a definition of any kind. These cannot nest, so a
  // small text cannot stand for a huge constant.
  Arg ReadShared(std::string_view text);

  // The inside of a tuple or list. `join_words` takes `ab, bc` for one string.
  std::vector<Arg> ReadItems(std::string_view inside, Words words, bool join_words = false);
  // The inside of `{key: value}`.
  std::vector<Kwarg> ReadKwargs(std::string_view inside);
  // The inside of `(key=value)` or, where values may be shared, of `{key: value}`.
  Attributes ReadSettings(std::string_view inside);
  Attributes ReadMetadata(std::string_view group);

  std::string ReadString(std::string_view text);
  int64_t ReadInt(std::string_view text);
  Reference ReadReference(std::string_view text);
  // The index of `word` among `choices`.
  static size_t ReadChoice(std::string_view word, std::span<const std::string_view> choices);

  // ---- Values.

  static bool StartsTensor(std::string_view text);
  // Whether `text` is a value rather than an annotation such as `torch.Tensor`.
  bool IsValue(std::string_view text) const;
  Value ReadValue(std::string_view text);
  InputContract ReadContract(std::string_view text);
  Symbol ReadSymbol(std::string_view label, std::string_view rest);
  TreeSpec ReadSpec(std::string_view text);

 private:
  // Bounds the reader's recursion at a multiple of one of the IR's limits, since a spec or a value
  // holds arguments in turn. The IR checks the limit itself.
  class Level {
   public:
    Level(size_t& depth, size_t limit, std::string_view at);
    ~Level() { --depth_; }

   private:
    size_t& depth_;
  };

  struct Entry {
    std::string_view key;
    std::string_view text;
    std::optional<Arg> value;
  };

  // These give nothing for an unquoted string.
  std::optional<Arg> TryRead(std::string_view text, Words words);
  std::optional<Arg> TryGroup(std::string_view text, Words words);
  std::optional<Arg> TryCall(const WrittenCall& call, Words words);
  std::optional<Arg> TryObject(std::string_view text, Words words);

  std::optional<WrittenCall> AsCall(std::string_view text) const;
  bool HasKeywords(const WrittenCall& call) const;
  Arg ReadUnquoted(std::string_view piece, Words words);
  Node* ReadNode(std::string_view text);
  Arg ReadWithReference(const WrittenCall& call, Words words);
  Arg ReadDevice(std::string_view inside);
  Arg ReadPrintedTuple(const WrittenCall& call);
  std::vector<Entry> ReadEntries(std::string_view inside, Words words);
  size_t FindKeyEnd(std::string_view piece) const;
  Attributes ReadAttributes(std::string_view inside, std::string_view separator, bool shared);
  Arg StandInFor(std::string description);

  // In read_values.cc.
  Names::Constant& FindConstant(std::string_view name);
  Arg ReadTensorName(std::string_view name);
  Tensor ReadTensor(std::string_view text);
  std::shared_ptr<const Storage> ReadStorage(Options& options);
  TensorType ReadShape(std::string_view& rest);
  Expr ReadExpr(std::string_view text);
  std::vector<Expr> ReadExprs(std::string_view group);
  Expr ReadSum(std::string_view& rest);
  Expr ReadProduct(std::string_view& rest);
  Expr ReadFactor(std::string_view& rest);
  Expr ReadAtom(std::string_view& rest);
  Number ReadNumber(std::string_view text);

  Names& names_;
  const Scanner scanner_;
  const bool printed_;
  size_t arg_depth_ = 0;
  size_t expr_depth_ = 0;
  size_t definition_depth_ = 0;  // How many definitions were opened to get here.
};

}  // namespace fxir::internal::text

#endif  // FXIR_SERIALIZATION_INTERNAL_TEXT_PIECE_READER_H_
