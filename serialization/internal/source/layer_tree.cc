// What torch.nn's layers print of their settings, and finding a path in the printed tree.

#include "fxir/serialization/internal/source/layer_tree.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/serialization/internal/source/layer_weights.h"
#include "fxir/serialization/internal/text/printed_names.h"

namespace fxir::internal::text {
namespace {

constexpr size_t npos = std::string_view::npos;

// Classes that print every setting which is not its default, without their `1d`, `2d` or `3d`.
struct PrintedLayers {
  std::string_view classes;
  std::string_view leading;  // The parameters that they print without a keyword.
};

constexpr PrintedLayers kPrintedLayers[] = {
    {" AdaptiveAvgPool AdaptiveMaxPool AlphaDropout Bilinear CELU ChannelShuffle ConstantPad "
     "Dropout"
     " ELU FeatureAlphaDropout Flatten Fold GELU GLU Hardsigmoid Hardswish Hardtanh Identity"
     " LeakyReLU Linear LogSigmoid LogSoftmax LPPool MaxPool MaxUnpool Mish PixelShuffle"
     " PixelUnshuffle PReLU ReLU ReLU6 RReLU SELU Sigmoid SiLU Softmax Softmin Softplus Softsign"
     " Tanh Tanhshrink Threshold Unflatten Unfold Upsample ",
     ""},
    {" Conv ConvTranspose ", "in_channels out_channels"},
    {" BatchNorm InstanceNorm SyncBatchNorm ", "num_features"},
    {" LayerNorm RMSNorm ", "normalized_shape"},
    {" GroupNorm ", "num_groups num_channels"},
    {" LocalResponseNorm ", "size"},
    {" Embedding EmbeddingBag ", "num_embeddings embedding_dim"},
    {" GRU GRUCell LSTM LSTMCell RNNCell ", "input_size hidden_size"},
    {" CircularPad ReflectionPad ReplicationPad ZeroPad ", "padding"},
    {" Hardshrink Softshrink ", "lambd"},
};

// Some whose result is never their input or a view of it.
constexpr std::string_view kAllocatingLayers =
    " BatchNorm Conv ConvTranspose GroupNorm InstanceNorm LayerNorm Linear SyncBatchNorm ";

// `Conv` for `Conv2d(3, 8, ...)`.
std::string_view FamilyOf(std::string_view layer) {
  const std::string_view type = layer.substr(0, layer.find('('));
  const bool has_rank = type.ends_with("1d") || type.ends_with("2d") || type.ends_with("3d");
  return has_rank ? type.substr(0, type.size() - 2) : type;
}

class Tree {
 public:
  explicit Tree(std::span<const std::string_view> lines) {
    std::vector<size_t> open = {0};
    for (const std::string_view line : lines) {
      const size_t colon = line.starts_with('(') ? line.find("): ") : npos;
      const size_t index = entries_.size();
      if (colon != npos) Add(open.back(), line.substr(1, colon - 1), line.substr(colon + 3));
      const size_t innermost = colon != npos ? index : open.back();
      open.resize(std::max<ptrdiff_t>(1, std::ssize(open) + BracketsOpenedBy(line)), innermost);
    }
  }

  // `Conv2d(3, 8, ...)`, or only `Sequential(` for a layer that has others. Empty if not shown.
  std::string_view Find(std::string_view path) const {
    size_t index = 0;
    for (const absl::string_view part : absl::StrSplit(Piece(path), '.')) {
      index = entries_[index].Child({part.data(), part.size()});
      if (index == npos) return {};
    }
    return entries_[index].text;
  }

 private:
  struct Entry {
    std::string_view text;
    std::map<std::string_view, size_t> children{};
    // A list shows equal layers once. By the last of each run: its first, and the entry.
    std::map<int64_t, std::pair<int64_t, size_t>> runs{};

    size_t Child(std::string_view name) const {
      if (const auto child = children.find(name); child != children.end()) return child->second;
      int64_t number = 0;
      const auto run =
          absl::SimpleAtoi(Piece(name), &number) ? runs.lower_bound(number) : runs.end();
      return run != runs.end() && run->second.first <= number ? run->second.second : npos;
    }
  };

  void Add(size_t parent, std::string_view name, std::string_view text) {
    const size_t dash = name.find('-');
    std::string_view repeated = text;
    int64_t first = 0;
    int64_t last = 0;
    if (dash != npos && absl::SimpleAtoi(Piece(name.substr(0, dash)), &first) &&
        absl::SimpleAtoi(Piece(name.substr(dash + 1)), &last) && !ConsumeWord(repeated).empty() &&
        Consume(repeated, "x ")) {
      entries_[parent].runs[last] = {first, entries_.size()};
      text = repeated;
    } else {
      entries_[parent].children[name] = entries_.size();
    }
    entries_.push_back({text});
  }

  std::vector<Entry> entries_ = {Entry{}};
};

// Layers print their strings without quotes: `padding=same`.
class BareStrings final : public Variables {
 public:
  bool Contains(std::string_view name) const override { return name == "sum" || name == "max"; }
  Arg Use(std::string_view name) override { return name; }
};

// A pooling layer does not show whether it also returns its indices, but its users do.
bool MayReturnIndices(const Node* call) {
  return std::ranges::any_of(call->users(), [](const Node* user) {
    return user->target() == "operator.getitem" && user->num_args() == 2 && user->arg(1).is_int();
  });
}

// Whether the call's input is a new tensor that nothing else reads, so that a write to it is
// unseen.
bool OwnsInput(const Node* call, const Tree& tree) {
  if (call->num_operands() != 1) return false;
  const Node* input = call->operand(0);
  return input->op() == Op::kCallModule && input->users().size() == 1 &&
         IsAmong(FamilyOf(tree.Find(input->target())), kAllocatingLayers);
}

// Whether this call would do something else under a setting that its layer does not print.
bool DependsOnHiddenSetting(const Node* call, const Tree& tree) {
  const std::string_view family = FamilyOf(tree.Find(call->target()));
  if (family.ends_with("MaxPool")) return MayReturnIndices(call);
  if (family == "Hardswish" || family == "Hardsigmoid") return !OwnsInput(call, tree);  // `inplace`
  return family == "EmbeddingBag" && call->num_operands() > 1;  // `include_last_offset`
}

// Other modes depend on `align_corners`, and a fractional scale on `recompute_scale_factor`.
// Neither is printed.
bool IsPlainUpsampling(const Attributes& settings) {
  const auto is_fractional = [](const Arg& scale) {
    return scale.is_float() && scale.as_float() != std::floor(scale.as_float());
  };
  const Arg mode = settings.Get("mode");
  const Arg scale = settings.Get("scale_factor");
  return (mode == Arg("nearest") || mode == Arg("nearest-exact")) && !is_fractional(scale) &&
         std::ranges::none_of(scale, is_fractional);
}

// Null for a layer that the text does not determine.
std::shared_ptr<Module> ReadLayer(std::string_view text, SourceGlobals& globals) {
  const std::string_view type = text.substr(0, text.find('('));
  const std::string_view family = FamilyOf(type);
  const auto* known = std::ranges::find_if(kPrintedLayers, [family](const PrintedLayers& layers) {
    return IsAmong(family, layers.classes);
  });
  if (known == std::end(kPrintedLayers) || !text.ends_with(')')) return nullptr;

  const Syntax syntax = ParseExpression(text);
  if (syntax.kind != Syntax::Kind::kCall) return nullptr;
  BareStrings strings;
  std::vector<Arg> args;
  std::vector<Kwarg> kwargs;
  ArgumentReader(globals, strings).ReadArguments(syntax, args, kwargs);
  const std::vector<std::string> leading =
      absl::StrSplit(Piece(known->leading), ' ', absl::SkipEmpty());
  if (args.size() != leading.size()) return nullptr;
  Attributes settings;
  for (size_t i = 0; i < args.size(); ++i) settings.Set(leading[i], args[i]);
  for (const auto& [key, value] : kwargs) settings.Set(key, value);

  if (family == "Upsample" && !IsPlainUpsampling(settings)) return nullptr;
  std::shared_ptr<Module> layer = Module::Create(Cat("torch.nn.", type), std::move(settings));
  AddImpliedWeights(family, *layer);
  return layer;
}

}  // namespace

void AddLayers(std::span<const std::string_view> lines, SourceGlobals& globals, GraphModule& module,
               Warnings& warnings) {
  constexpr size_t kMostNamed = 3;
  if (lines.empty()) return;
  const Tree tree(lines);
  const std::vector<Node*> calls = module.graph().FindNodes(Op::kCallModule);
  absl::flat_hash_set<std::string_view> undetermined;
  for (const Node* call : calls) {
    if (DependsOnHiddenSetting(call, tree)) undetermined.insert(call->target());
  }
  absl::flat_hash_set<std::string_view> seen;
  std::vector<std::string> unknown;
  std::string_view first_unknown;
  for (const Node* call : calls) {
    const std::string_view path = call->target();
    const std::string_view text = tree.Find(path);
    if (!seen.insert(path).second || module.Contains(path)) continue;
    std::shared_ptr<Module> layer;
    try {
      if (!text.empty() && !undetermined.contains(path)) {
        layer = Located(text, [&] { return ReadLayer(text, globals); });
      }
    } catch (const SyntaxError&) {
      layer = nullptr;  // Another class of the same name prints what it likes.
    }
    if (layer != nullptr) {
      Located(text, [&] { module.AddSubmodule(path, layer); });
      continue;
    }
    if (unknown.empty()) first_unknown = text.empty() ? lines[0] : text;
    unknown.push_back(
        Cat("'", path, "' (", text.empty() ? "not shown" : text.substr(0, text.find('(')), ")"));
  }
  if (unknown.empty()) return;
  const size_t others = unknown.size() - std::min(unknown.size(), kMostNamed);
  unknown.resize(unknown.size() - others);
  warnings.push_back(
      {first_unknown.data(),
       Cat("the text does not show all that these layers do, so they stay unknown: ",
           absl::StrJoin(unknown, ", "), others > 0 ? Cat(" and ", others, " more") : "")});
}

}  // namespace fxir::internal::text
