"""Telling the user when a graph has a module's `training` flag built in.

`F.dropout(x, training=self.training)` becomes `F.dropout(x, training=True)` in a graph, which
`eval()` then cannot change. torch.export needs none of this: its modules refuse to switch modes.
"""

import contextlib
import warnings
from collections.abc import Collection, Iterator

from torch import nn


@contextlib.contextmanager
def watching(readers: dict[str, None]) -> Iterator[None]:
    """Adds the class of each module whose flag is read to `readers`.

    A property of the class comes before the instance's own attribute. FX patches nn.Module in the
    same way while it traces.
    """

    def read(module: nn.Module) -> bool:
        readers[type(module).__name__] = None
        return bool(vars(module)["training"])

    def write(module: nn.Module, mode: bool) -> None:
        vars(module)["training"] = mode

    before = vars(nn.Module).get("training")
    nn.Module.training = property(read, write)  # type: ignore[assignment]
    try:
        yield
    finally:
        if before is None:
            del nn.Module.training
        else:
            nn.Module.training = before


def warn(readers: Collection[str]) -> None:
    if readers:
        warnings.warn(
            f"`training` is read by {', '.join(list(readers)[:5])}, and the graph keeps its "
            "present value there whatever train() or eval() say later; capture the model in each "
            "mode that you need",
            stacklevel=2,
        )
