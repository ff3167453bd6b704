"""The one exception that fxir raises."""

from typing import NoReturn


class Error(RuntimeError):
    """A refusal, whose message names the thing, the cause and the way out.

    `code` is one of "invalid_argument", "invalid_graph", "not_found", "malformed", "unsupported",
    "limit_exceeded" and "io". `node` is the name of the node concerned, or None.
    """

    __module__ = "fxir"

    code: str
    node: str | None

    def __init__(self, message: str, code: str = "invalid_argument", node: str | None = None):
        super().__init__(message)
        self.code = code
        self.node = node


def raise_at_node(cause: Exception, node: str) -> NoReturn:
    """Raises `cause` again as an Error that names the node at which it happened."""
    if isinstance(cause, Error):
        raise Error(f"'{node}': {cause}", cause.code, node) from None
    raise Error(f"'{node}': {type(cause).__name__}: {cause}", "malformed", node) from cause
