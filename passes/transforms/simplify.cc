// A call that returns the values of its input returns that very tensor, a view of it, or a copy.
// The first can always go. A view can unless it or its source may be reshaped in place. A copy can
// only where no write, no caller and no later view can tell it from its source.

#include "fxir/passes/transforms/simplify.h"

#include <algorithm>
#include <cstdint>
#include <optional>

#include "fxir/passes/analysis/internal/shapes/inferred.h"
#include "fxir/passes/internal/edit/sweep_state.h"

namespace fxir {
namespace {

struct NoOp {
  enum class Result : uint8_t { kSameTensor, kView, kCopy };

  Node* source;
  Result result;
};
using Result = NoOp::Result;

bool IsNumber(const Arg& arg, int number) { return arg == Arg(number) || arg == Arg(1.0 * number); }

bool KeepsFormat(const Call& call) {
  const Arg format = call.arg("memory_format");
  return format.is_none() || format == Arg::MemoryFormat("preserve_format");
}

// A probability that is out of range raises, also in eval mode.
bool DropsNothing(const Call& call) {
  const Arg p = call.arg("p");
  const bool is_valid = p.is_float() && p.as_float() >= 0 && p.as_float() <= 1;
  return is_valid && !call.effects().random;
}

bool IsWholeSlice(const Call& call) {
  const Arg start = call.arg("start");
  const Arg end = call.arg("end");
  return (start.is_none() || start == Arg(0)) && (end.is_none() || end == Arg(INT64_MAX)) &&
         call.arg("step") == Arg(1);
}

bool IsInOrder(const Arg& dims) {
  int64_t next = 0;
  return dims.is_sequence() &&
         std::ranges::all_of(dims, [&](const Arg& dim) { return dim == Arg(next++); });
}

bool SwapsSameAxes(const Call& a, const Call& b) {
  return (a.arg("dim0") == b.arg("dim0") && a.arg("dim1") == b.arg("dim1")) ||
         (a.arg("dim0") == b.arg("dim1") && a.arg("dim1") == b.arg("dim0"));
}

// Null unless the first argument is a node.
Node* InputOf(const Call& call) {
  return call.num_args() > 0 && call.arg(0).is_node() ? call.arg(0).as_node() : nullptr;
}

class Simplifier {
 public:
  explicit Simplifier(GraphModule& module)
      : graph_(module.graph()), sweep_(graph_), inferred_(module) {}

  size_t Run() {
    const size_t before = graph_.size();
    for (Node* node : sweep_.originals()) {
      const Call call = sweep_.Resolve(node);
      Node* input = InputOf(call);
      if (input == nullptr || !call.effects().is_pure()) continue;
      std::optional<NoOp> no_op = ForAnyInput(call, input);
      if (!no_op) no_op = ForTheseTypes(call, input);
      if (no_op && CanGo(node, *no_op)) Remove(node, input, *no_op);
    }
    return before - graph_.size();
  }

 private:
  std::optional<NoOp> ForAnyInput(const Call& call, Node* input) {
    const std::string_view name = call.name();
    if (name == "identity" || (call.has(Trait::kDropout) && DropsNothing(call))) {
      return NoOp{input, Result::kSameTensor};
    }
    if (name == "alias" || (name == "slice" && IsWholeSlice(call)) ||
        (name == "permute" && IsInOrder(call.arg("dims"))) ||
        (name == "transpose" && call.arg("dim0") == call.arg("dim1"))) {
      return NoOp{input, Result::kView};
    }
    if (name == "clone" && KeepsFormat(call)) return NoOp{input, Result::kCopy};

    const Call inner = sweep_.Resolve(input);
    if (inner.name() != name || InputOf(inner) == nullptr || !inner.effects().is_pure()) {
      return std::nullopt;
    }
    if (name == "t" || (name == "transpose" && SwapsSameAxes(call, inner))) {
      return NoOp{InputOf(inner), Result::kView};
    }
    if (name == "contiguous" && call.arg("memory_format") == inner.arg("memory_format")) {
      return NoOp{input, Result::kView};
    }
    return std::nullopt;
  }

  std::optional<NoOp> ForTheseTypes(const Call& call, Node* input) {
    std::optional<Result> result;
    if (call.has(Trait::kReshape)) {
      result = Result::kView;
    } else if (call.has(Trait::kCast) && !sweep_.IsFreshlyAllocated(call.node()) &&
               KeepsFormat(call) &&
               (call.arg("copy").is_none() || call.arg("copy") == Arg(false))) {
      result = Result::kSameTensor;
    } else if (IsNeutralArithmetic(call, input)) {
      result = Result::kCopy;
    }
    if (!result || !KeepsType(call.node(), input)) return std::nullopt;
    // `x.data = y` may have given the input another type than the recorded one.
    if (*result == Result::kSameTensor && sweep_.IsReshapedBefore(input, call.node()))
      return std::nullopt;
    return NoOp{input, *result};
  }

  // Adding zero turns -0.0 into 0.0, and multiplying a complex infinity by one gives NaN.
  static bool IsNeutralArithmetic(const Call& call, const Node* input) {
    if (!input->value().is_tensor() || IsComplex(input->value().tensor().dtype)) return false;
    const std::string_view name = call.name();
    if (name == "mul" || name == "div") {
      return IsNumber(call.arg("other"), 1) && call.arg("rounding_mode").is_none();
    }
    if (name == "sub" || (name == "add" && !IsFloating(input->value().tensor().dtype))) {
      return IsNumber(call.arg("other"), 0) && IsNumber(call.arg("alpha"), 1);
    }
    return name == "pow" && IsNumber(call.arg("exponent"), 1);
  }

  // A symbolically traced graph takes other inputs than its example. One of ATen overloads, or of
  // torch.compile, is only valid for the shapes that it records.
  bool KeepsType(const Node* node, const Node* input) {
    const bool is_fixed = !node->target().details().schema.empty() ||
                          node->meta().value_key == ValueKey::kExampleValue;
    if (!is_fixed || !node->value().is_tensor() || !input->value().is_tensor()) return false;
    const auto same = [](const TensorType* a, const TensorType* b) {
      return a != nullptr && b != nullptr && a->dtype == b->dtype && a->sizes == b->sizes &&
             a->device == b->device;
    };
    // The record knows the symbols, and inference whether an edit has outdated it.
    return same(&node->value().tensor(), &input->value().tensor()) &&
           same(inferred_.Of(node), inferred_.Of(input));
  }

  // A copy fills a storage of its own, and has any lazy conjugation carried out. `view`,
  // `as_strided` and `view_as_real` rely on that, so the source must be the same. That it has
  // memory of its own is not enough: `ifft` returns a conjugated view of a buffer.
  bool KeepsLayout(const Node* copy, const Node* source) {
    if (sweep_.IsReshapedBefore(source, copy)) return false;
    const Call call = sweep_.Resolve(source);
    const bool is_dense =
        call.has(Trait::kDenseResult) || call.has(Trait::kPointwise) || call.has(Trait::kReduction);
    if (is_dense && sweep_.IsFreshlyAllocated(source)) return true;
    if (!KeepsType(copy, source)) return false;
    const TensorType& before = source->value().tensor();
    const TensorType& after = copy->value().tensor();
    return before.strides && before.strides == after.strides && before.offset == after.offset &&
           !IsComplex(before.dtype);
  }

  bool CanGo(const Node* node, const NoOp& no_op) {
    const EffectAnalysis& effects = sweep_.effects();
    const Node* source = no_op.source;
    if (no_op.result == Result::kSameTensor) return true;
    // Under no_grad, a new tensor is cut off from the gradient.
    if (effects.ModesChangeBetween(sweep_.originals().front(), node)) return false;
    if (no_op.result == Result::kView) {
      return !(sweep_.HasInPlaceViews() && sweep_.EitherIsWritten(node, source, source)) &&
             !sweep_.CallerTellsViewFrom(node, source);
    }
    // What outlives the graph may be written before the backward pass, by the caller or by the
    // next call. The copy then protects whichever of the two autograd has saved.
    if (effects.IsReturned(node) || effects.Escapes(source)) return false;
    return !sweep_.EitherIsWritten(node, source, node) && KeepsLayout(node, source);
  }

  void Remove(Node* node, Node* input, const NoOp& no_op) {
    if (no_op.result == Result::kCopy) sweep_.NoteShared(node, no_op.source);
    node->ReplaceAllUsesWith(no_op.source);
    graph_.EraseNode(node);
    if (input != no_op.source && !input->has_users()) graph_.EraseNode(input);
  }

  Graph& graph_;
  internal::SweepState sweep_;
  internal::InferredTypes inferred_;
};

}  // namespace

PassResult Simplify(GraphModule& module) {
  PassResult result;
  module.ForEachGraph(
      [&](const std::string&, GraphModule& each) { result.changes += Simplifier(each).Run(); });
  return result;
}

}  // namespace fxir
