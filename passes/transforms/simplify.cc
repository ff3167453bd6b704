// A call that returns the values of its input returns that very tensor, a view of it, or a copy.
// The first can always go. A view can unless it or its source may be reshaped in place. A copy can
// only where no write, no caller and no later view can tell it from its source.
//
// Sizes, dtypes and strides count only as far as they are proved; no recorded value is believed.

#include "fxir/passes/transforms/simplify.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string_view>

#include "fxir/passes/analysis/internal/shapes/autocast.h"
#include "fxir/passes/analysis/internal/shapes/proved.h"
#include "fxir/passes/internal/edit/partial_layers.h"
#include "fxir/passes/internal/edit/proved_facts.h"
#include "fxir/passes/internal/edit/sweep_state.h"

namespace fxir {
namespace {

using internal::Evaluation;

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

// `x[:n]` or `x[..., :]`: an index that only cuts dimensions.
bool IsSlicing(const Arg& index) {
  if (index.kind() == Arg::Kind::kTuple) return std::ranges::all_of(index, IsSlicing);
  return index.kind() == Arg::Kind::kSlice || index == Arg::Ellipsis();
}

// Whether a result with the sizes and dtype of the input is a view of all of it.
bool OnlyResizes(const Call& call) {
  const std::string_view name = call.name();
  return call.has(Trait::kReshape) || name == "slice" || name == "narrow" ||
         (name == "getitem" && IsSlicing(call.arg("index")));
}

bool KeepsType(const Evaluation& each) {
  const Value input = each.Input();
  return input.is_tensor() && internal::inference::SameShapes(input, each.result());
}

// `view` also takes a dtype, and whether that changes anything depends on the input's.
bool KeepsSizes(const Evaluation& each) {
  const auto is_dtype = [](const Value& value) {
    return internal::inference::IsKind(value, Arg::Kind::kDType);
  };
  const auto names_dtype = [](const internal::Slot& slot) {
    const Arg& value = slot.value;
    return (value.size() == 1 ? value[0] : value).kind() == Arg::Kind::kDType;
  };
  const bool reinterprets =
      std::ranges::any_of(each.step.operands, is_dtype) ||
      std::ranges::any_of(internal::Resolver::BindingOf(each.step.call).args, names_dtype);
  return KeepsType(each) && (!reinterprets || each.has_fixed_dtypes);
}

bool ReturnsInputItself(const Evaluation& each) {
  return each.has_fixed_strides && each.step.outcome.is_base_itself;
}

// Whether the input has the strides and offset of the result, and cannot be lazily conjugated.
bool KeepsStrides(const Evaluation& each) {
  if (!each.has_fixed_strides || !KeepsType(each)) return false;
  const TensorType before = each.Input().tensor();
  const TensorType& after = each.result().tensor();
  return before.strides && before.strides == after.strides && before.offset == 0 &&
         after.offset == 0 && !IsComplex(before.dtype);
}

// Adding zero turns -0.0 into 0.0, and multiplying a complex infinity by one gives NaN.
bool KeepsValues(const Evaluation& each, bool adds) {
  if (!KeepsType(each)) return false;
  const DType dtype = each.result().tensor().dtype;
  // Autocast computes some calls, such as `pow`, in float32.
  const internal::AutocastPolicy policy = internal::Resolver::BindingOf(each.step.call).autocast;
  const bool may_widen = internal::inference::MayBeCast(policy);
  const bool is_wide = each.has_fixed_dtypes && ItemSize(dtype) >= 4;
  return !IsComplex(dtype) && !(IsFloating(dtype) && (adds || (may_widen && !is_wide)));
}

bool HasNeutralOperand(const Call& call) {
  const std::string_view name = call.name();
  if (name == "mul" || name == "div") {
    return IsNumber(call.arg("other"), 1) && call.arg("rounding_mode").is_none();
  }
  if (name == "sub" || name == "add") {
    return IsNumber(call.arg("other"), 0) && IsNumber(call.arg("alpha"), 1);
  }
  return name == "pow" && IsNumber(call.arg("exponent"), 1);
}

class Simplifier {
 public:
  Simplifier(Graph& graph, internal::ProvedValues& proved)
      : graph_(graph), sweep_(graph), proved_(proved), facts_(sweep_, proved) {}

  size_t Run() {
    const size_t before = graph_.size();
    for (Node* node : sweep_.originals()) {
      const Call call = sweep_.Resolve(node);
      Node* input = InputOf(call);
      if (input == nullptr || !call.effects().is_pure()) continue;
      std::optional<NoOp> no_op = ForAnyInput(call, input);
      if (!no_op) no_op = ForProvedValues(call, input);
      if (no_op && CanGo(node, *no_op)) Remove(node, input, *no_op);
    }
    partial_.Mark(graph_);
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

  std::optional<NoOp> ForProvedValues(const Call& call, Node* input) {
    const Node* node = call.node();
    if (OnlyResizes(call) && proved_.Always(node, KeepsSizes)) return NoOp{input, Result::kView};
    const auto keeps_values = [&](const Evaluation& each) {
      return KeepsValues(each, /*adds=*/call.name() == "add");
    };
    if ((HasNeutralOperand(call) && proved_.Always(node, keeps_values)) ||
        (call.name() == "clone" && proved_.Always(node, KeepsStrides))) {
      return NoOp{input, Result::kCopy};
    }
    const bool is_same = call.name() == "contiguous" ? proved_.Always(node, ReturnsInputItself)
                                                     : facts_.InputOfIdleCast(node) != nullptr;
    // `x.data = y` may have given the input another type since.
    if (!is_same || sweep_.IsReshapedBefore(input, node)) return std::nullopt;
    return NoOp{input, Result::kSameTensor};
  }

  // A copy fills a storage of its own, and has any lazy conjugation carried out. `view`,
  // `as_strided` and `view_as_real` rely on that, so the source must be the same. That it has
  // memory of its own is not enough: `ifft` returns a conjugated view of a buffer.
  bool KeepsLayout(const Node* copy, const Node* source) {
    if (sweep_.IsReshapedBefore(source, copy)) return false;
    const Call call = sweep_.Resolve(source);
    const bool is_dense =
        call.has(Trait::kDenseResult) || call.has(Trait::kPointwise) || call.has(Trait::kReduction);
    return (is_dense && sweep_.IsFreshlyAllocated(source)) || proved_.Always(copy, KeepsStrides);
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
    // Two calls that undo each other may belong to different layers.
    if (input != no_op.source) {
      partial_.Note({&node, 1}, input);
      if (input->only_user() == node) partial_.Note({&input, 1}, node);
    }
    node->ReplaceAllUsesWith(no_op.source);
    graph_.EraseNode(node);
    if (input != no_op.source && !input->has_users()) graph_.EraseNode(input);
  }

  Graph& graph_;
  internal::SweepState sweep_;
  internal::ProvedValues& proved_;
  internal::ProvedFacts facts_;
  internal::PartialLayers partial_;
};

}  // namespace

PassResult Simplify(GraphModule& module) {
  PassResult result;
  internal::ProvedValues proved(module);
  module.ForEachGraph([&](const std::string&, GraphModule& each) {
    result.changes += Simplifier(each.graph(), proved).Run();
  });
  return result;
}

}  // namespace fxir
