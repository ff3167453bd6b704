#include "fxir/serialization/internal/source/layer_weights.h"

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"

namespace fxir::internal::text {
namespace {

using Sizes = std::vector<int64_t>;

class WeightAdder {
 public:
  explicit WeightAdder(Module& layer) : layer_(layer) {}

  void Add(std::string_view family) {
    if (family == "Linear") {
      AddWeightAndBias({Size("out_features"), Size("in_features")}, {Size("out_features")});
    } else if (family == "Bilinear") {
      AddWeightAndBias({Size("out_features"), Size("in1_features"), Size("in2_features")},
                       {Size("out_features")});
    } else if (family.starts_with("Conv")) {
      AddConvolution(family == "ConvTranspose");
    } else if (family.starts_with("Embedding")) {
      AddParameter("weight", {Size("num_embeddings"), Size("embedding_dim")});
    } else if (family == "PReLU") {
      AddParameter("weight", {Size("num_parameters")});
    } else if (family.ends_with("BatchNorm") || family == "InstanceNorm") {
      AddBatchNorm();
    } else if (family == "GroupNorm") {
      if (Flag("affine")) AddWeightAndBias({Size("num_channels")}, {Size("num_channels")});
    } else if (family == "LayerNorm" && Flag("elementwise_affine")) {
      AddWeightAndBias(SizesOf("normalized_shape"), SizesOf("normalized_shape"));
    } else if (family == "RMSNorm" && Flag("elementwise_affine")) {
      AddParameter("weight", SizesOf("normalized_shape"));
    } else if (family.starts_with("LSTM") || family.starts_with("GRU") || family == "RNNCell") {
      AddRecurrent(family.starts_with("LSTM")  ? 4
                   : family.starts_with("GRU") ? 3
                                               : 1,
                   family.ends_with("Cell"));
    }
  }

 private:
  // Small enough that no product of two overflows.
  static int64_t Checked(const Arg& size, std::string_view setting, int64_t most = INT32_MAX) {
    if (size.is_int() && size.as_int() >= 1 && size.as_int() <= most) return size.as_int();
    throw Error(ErrorCode::kMalformed, Cat("'", setting, "' is no size"));
  }

  Arg Setting(std::string_view name, const Arg& fallback = {}) const {
    const Arg* value = layer_.settings().Find(name);
    return value != nullptr ? *value : fallback;
  }
  int64_t Size(std::string_view name, const Arg& fallback = {}) const {
    return Checked(Setting(name, fallback), name);
  }
  bool Flag(std::string_view name, bool fallback = true) const {
    return Setting(name, fallback).as_bool();
  }
  Sizes SizesOf(std::string_view name) const {
    const Arg list = Setting(name);
    Sizes sizes;
    for (const Arg& size : ArgSpan(list)) sizes.push_back(Checked(size, name));
    return sizes;
  }

  void AddParameter(std::string_view name, Sizes sizes) {
    layer_.AddParameter(name, Tensor({.sizes = std::move(sizes), .requires_grad = true}));
  }

  // The parameter `bias` takes the place of the setting `bias=True`, which is the default.
  void AddWeightAndBias(Sizes weight, Sizes bias) {
    AddParameter("weight", std::move(weight));
    if (Flag("bias")) AddParameter("bias", std::move(bias));
  }

  void AddConvolution(bool is_transposed) {
    const int64_t in = Size("in_channels");
    const int64_t out = Size("out_channels");
    const int64_t groups = Size("groups", 1);
    Sizes weight = is_transposed ? Sizes{in, out / groups} : Sizes{out, in / groups};
    for (const int64_t size : SizesOf("kernel_size")) weight.push_back(size);
    AddWeightAndBias(std::move(weight), {out});
  }

  void AddBatchNorm() {
    const Sizes features = {Size("num_features")};
    if (Flag("affine")) AddWeightAndBias(features, features);
    if (!Flag("track_running_stats")) return;
    layer_.AddBuffer("running_mean", Tensor({.sizes = features}));
    layer_.AddBuffer("running_var", Tensor({.sizes = features}));
    layer_.AddBuffer("num_batches_tracked", Tensor({.dtype = DType::kInt64}));
  }

  void AddRecurrent(int64_t gates, bool is_cell) {
    constexpr int64_t kMostLayers = 256;
    const int64_t hidden = Size("hidden_size");
    const int64_t state = Size("proj_size", hidden);
    const int64_t directions = Flag("bidirectional", false) ? 2 : 1;
    const int64_t layers = Checked(Setting("num_layers", 1), "num_layers", kMostLayers);
    for (int64_t i = 0; i < layers * directions; ++i) {
      const std::string suffix =
          is_cell ? "" : Cat("_l", i / directions, i % directions == 1 ? "_reverse" : "");
      const int64_t input = i < directions ? Size("input_size") : directions * state;
      AddParameter(Cat("weight_ih", suffix), {gates * hidden, input});
      AddParameter(Cat("weight_hh", suffix), {gates * hidden, state});
      if (Flag("bias")) {
        AddParameter(Cat("bias_ih", suffix), {gates * hidden});
        AddParameter(Cat("bias_hh", suffix), {gates * hidden});
      }
      if (layer_.settings().Contains("proj_size")) {
        AddParameter(Cat("weight_hr", suffix), {state, hidden});
      }
    }
  }

  Module& layer_;
};

}  // namespace

void AddImpliedWeights(std::string_view family, Module& layer) { WeightAdder(layer).Add(family); }

}  // namespace fxir::internal::text
