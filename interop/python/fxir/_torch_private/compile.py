"""Backends of torch.compile, and what its graphs call."""

import re
from typing import Any

import torch


def compile_with(backend: Any, gm: Any, example_inputs: Any, options: dict[str, Any]) -> Any:
    """Calls a backend, given by name or not, with torch.compile's `mode` and `options`."""
    if backend == "inductor":
        mode, settings = options.get("mode"), options.get("options")
        return torch._TorchCompileInductorWrapper(mode, settings, None)(gm, example_inputs)
    return torch._dynamo.lookup_backend(backend)(gm, example_inputs, **options)


def set_grad_enabled_function() -> Any:
    """What torch.compile's graphs call to switch grad mode."""
    return torch._C._set_grad_enabled


def unlimited_recompiles() -> Any:
    """Each capture has a new backend, which torch.compile counts against a small limit."""
    return torch._dynamo.config.patch(recompile_limit=2**30, accumulated_recompile_limit=2**30)


def is_dynamos(value: Any) -> bool:
    """Whether it is one of torch.compile's own records."""
    return type(value).__module__.startswith(("torch._dynamo", "torch._guards"))


def modules_read_for_training() -> list[str]:
    """Within a backend: the modules whose `training` torch.compile has built into the graph."""
    guards = torch._guards.TracingContext.get().guards_context.dynamo_guards
    sources = {
        guard.name.removesuffix(".training") for guard in guards if guard.name.endswith(".training")
    }
    paths = (".".join(re.findall(r"_modules\['(.*?)'\]", source)) for source in sources)
    return sorted({f"'{path}'" if path else "the model" for path in paths})
