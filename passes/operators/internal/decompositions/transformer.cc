// torch.nn's transformer layers as calls of their parts. This is the path that torch.export takes
// too: the fused one of an encoder in inference also writes zeros at the padded positions.

#include <functional>
#include <string>
#include <vector>

#include "fxir/passes/operators/internal/decompositions/attention.h"
#include "fxir/passes/operators/internal/decompositions/formulas.h"

namespace fxir::internal::lowering {
namespace {

// Adds to `x` what `block` makes of it, with the layer's norm and dropout of that number.
Term Residual(Context& call, const Term& x, int number,
              const std::function<Term(const Term&)>& block) {
  const auto part = [&](const char* name, const Term& input) {
    return call.EmitLayer(Cat(name, number), {input});
  };
  if (inference::SettingOf(call.layer(), "norm_first", 0) != 0) {
    return x + part("dropout", block(part("norm", x)));
  }
  return part("norm", x + part("dropout", block(x)));
}

// `prefix` names the call's masks: "tgt" for `tgt_mask` and `tgt_key_padding_mask`.
Term Attend(Context& call, std::string_view path, const Term& query, const Term& memory,
            std::string_view prefix, Param is_causal) {
  const std::string mask = Cat(prefix, "_mask");
  const std::string padding = Cat(prefix, "_key_padding_mask");
  return call.EmitLayer(path, {query, memory, memory},
                        {{"attn_mask", call[std::string_view(mask)]},
                         {"key_padding_mask", call[std::string_view(padding)]},
                         {"need_weights", false},
                         {"is_causal", call.Flag(is_causal)}})[0];
}

// A copy of a decoder layer has both a part and a function of that name, and calls the function.
Term Activated(Context& call, const Term& x) {
  const Arg activation = call.layer().settings().Get("activation");
  if (activation.is_none() && call.layer().FindSubmodule("activation") != nullptr)
    return call.EmitLayer("activation", {x});
  if (activation.is_none() || activation.is_string()) {
    return x.Emit(activation.is_none() ? "relu" : activation.text());
  }
  return call.EmitFunction(activation.reference().str(), {x});
}

Term FeedForward(Context& call, const Term& input, int number) {
  return Residual(call, input, number, [&](const Term& x) {
    const Term hidden = Activated(call, call.EmitLayer("linear1", {x}));
    return call.EmitLayer("linear2", {call.EmitLayer("dropout", {hidden})});
  });
}

// Runs each of the stack's layers on the result of the one before, and then its norm.
Term RunStack(Context& call, Keywords others) {
  const Module* layers = call.layer().FindSubmodule("layers");
  if (layers == nullptr) GiveUp("its layer has no part 'layers'");
  Term x = call[0];
  for (const auto& [name, child] : layers->children()) {
    x = call.EmitLayer(Cat("layers.", name), {x}, others);
  }
  return call.layer().FindSubmodule("norm") != nullptr ? call.EmitLayer("norm", {x}) : x;
}

std::vector<Keyword> DecoderArguments(Context& call, const Term& memory) {
  std::vector<Keyword> arguments = {{"memory", memory}};
  for (const char* name :
       {"tgt_mask", "memory_mask", "tgt_key_padding_mask", "memory_key_padding_mask"}) {
    arguments.push_back({name, call[name]});
  }
  for (const char* name : {"tgt_is_causal", "memory_is_causal"})
    arguments.push_back({name, call.Flag(name)});
  return arguments;
}

}  // namespace

Arg EncoderLayer(Context& call) {
  const Term attended = Residual(call, call[0], 1, [&](const Term& x) {
    return Attend(call, "self_attn", x, x, "src", "is_causal");
  });
  return FeedForward(call, attended, 2);
}

Arg DecoderLayer(Context& call) {
  const Term attended = Residual(call, call[0], 1, [&](const Term& x) {
    return Attend(call, "self_attn", x, x, "tgt", "tgt_is_causal");
  });
  const Term informed = Residual(call, attended, 2, [&](const Term& x) {
    return Attend(call, "multihead_attn", x, call["memory"], "memory", "memory_is_causal");
  });
  return FeedForward(call, informed, 3);
}

Arg Encoder(Context& call) {
  return RunStack(call, {{"src_mask", call["mask"]},
                         {"src_key_padding_mask", call["src_key_padding_mask"]},
                         {"is_causal", call.Flag("is_causal")}});
}

Arg Decoder(Context& call) { return RunStack(call, DecoderArguments(call, call["memory"])); }

Arg Transformer(Context& call) {
  const Term memory = call.EmitLayer(
      "encoder",
      {call["src"], call["src_mask"], call["src_key_padding_mask"], call["src_is_causal"]});
  return call.EmitLayer("decoder", {call["tgt"]}, DecoderArguments(call, memory));
}

}  // namespace fxir::internal::lowering
