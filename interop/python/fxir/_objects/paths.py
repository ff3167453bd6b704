"""Paths, which cross to C++ as bytes since they need not be UTF-8."""

import os

from fxir._error import ArgumentError, expect

Path = str | os.PathLike[str]


def encoded_path(path: Path) -> bytes:
    expect((str, bytes, os.PathLike), "a str or a path", path=path)
    try:
        encoded = os.fsencode(path)
    except UnicodeEncodeError:
        raise ArgumentError(
            f"the path {path!r} has a character that no file name can hold"
        ) from None
    if b"\0" in encoded:
        raise ArgumentError(f"the path {path!r} has a null character")
    return encoded
