// Splitting a dotted name into a module and a path, and the public names of torch.nn's classes.

#include "fxir/ir/reference.h"

#include "fxir/ir/internal/strings.h"

namespace fxir {

Reference::Reference(std::string_view module, std::string_view path)
    : dotted_(internal::JoinPath(module, path)), module_size_(path.empty() ? 0 : module.size()) {}

Reference::Reference(std::string_view dotted) : dotted_(dotted) {
  const bool in_torch = dotted.starts_with("torch.ops.") || dotted.starts_with("torch.Tensor.");
  const size_t dot = in_torch ? dotted.find('.') : dotted.rfind('.');
  module_size_ = dot == std::string_view::npos || dot + 1 == dotted.size() ? 0 : dot;
}

std::string PublicClassName(std::string_view dotted) {
  const std::string_view name = dotted.substr(dotted.rfind('.') + 1);
  // torch gives a layer a class of its own when one of its weights is parametrized.
  for (const std::string_view layer :
       {"Linear", "Bilinear", "Embedding", "Conv1d", "Conv2d", "Conv3d", "ConvTranspose1d",
        "ConvTranspose2d", "ConvTranspose3d"}) {
    constexpr std::string_view kParametrized = "torch.nn.utils.parametrize.Parametrized";
    if (dotted.starts_with(kParametrized) && dotted.substr(kParametrized.size()) == layer)
      return internal::Cat("torch.nn.", layer);
  }
  const bool exported = dotted.starts_with("torch.nn.modules.") && !name.starts_with('_') &&
                        name != "NonDynamicallyQuantizableLinear" && name != "LazyModuleMixin";
  return exported ? internal::Cat("torch.nn.", name) : std::string(dotted);
}

}  // namespace fxir
