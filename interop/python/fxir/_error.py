"""The exceptions that fxir raises, and the check of an argument's type."""

from typing import Any, NoReturn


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


class ArgumentError(Error, TypeError, ValueError):
    """An argument of a wrong type, or one that no graph could make sense of, such as `depth=0`."""

    __module__ = "fxir"


def expect(kinds: Any, what: str, /, **arguments: Any) -> None:
    """Refuses, by its name, an argument that is no instance of `kinds`, which `what` describes."""
    for name, value in arguments.items():
        if not isinstance(value, kinds):
            raise ArgumentError(f"`{name}` must be {what}, not {type(value).__name__}")


def expect_flags(**arguments: Any) -> None:
    expect(bool, "True or False", **arguments)


def raise_at_node(cause: Exception, node: str) -> NoReturn:
    """Raises `cause` again as an Error that names the node at which it happened."""
    if isinstance(cause, Error):
        raise Error(f"'{node}': {cause}", cause.code, node) from None
    raise Error(f"'{node}': {type(cause).__name__}: {cause}", "malformed", node) from cause
