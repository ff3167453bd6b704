"""Two additions to torch.fx, for what no swapping of names can reach.

Each takes a call that would otherwise fail, and leaves every other as it is.
"""

import functools
from collections.abc import Callable
from typing import Any

from torch import fx
from torch.fx._lazy_graph_module import _LazyGraphModule

from fxir._torch_private.modules import first_declared


def admit(node: type, graph: type, graph_module: type, map_arg: Callable[..., Any]) -> None:
    """The arguments are fxir's own."""
    their_map, their_new = fx.Interpreter.map_nodes_to_values, fx.GraphModule.__new__

    # FX's map_arg is written in C++, and knows only FX's nodes.
    @functools.wraps(their_map)
    def map_nodes_to_values(self: Any, args: Any, n: Any) -> Any:
        return map_arg(args, self.env.__getitem__) if type(n) is node else their_map(self, args, n)

    # torch's passes make their results through helpers, such as `_make_graph_module`.
    @functools.wraps(their_new)
    def new(cls: Any, *args: Any, **kwargs: Any) -> Any:
        given = args[1] if len(args) > 1 else kwargs.get("graph")
        is_plain = first_declared(cls) in (fx.GraphModule, _LazyGraphModule)
        if type(given) is graph and is_plain:
            return graph_module(*args, **kwargs)
        return their_new(cls, *args, **kwargs)

    fx.Interpreter.map_nodes_to_values = map_nodes_to_values  # type: ignore[method-assign]
    fx.GraphModule.__new__ = staticmethod(new)  # type: ignore[assignment, method-assign]
