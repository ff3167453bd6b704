"""Tells the user on stderr what a long command is doing."""

from __future__ import annotations

import contextlib
import sys
import threading
import time
from collections.abc import Iterator


@contextlib.contextmanager
def step(doing: str) -> Iterator[None]:
    """Prints `doing`. On a terminal the line also counts the seconds until the block ends."""
    if not sys.stderr.isatty():
        print(f"{doing}...", file=sys.stderr, flush=True)
        yield
        return
    start, done = time.monotonic(), threading.Event()

    def show(end: str = "") -> None:
        print(
            f"\r{doing}... {time.monotonic() - start:.0f} s", end=end, file=sys.stderr, flush=True
        )

    def tick() -> None:
        while not done.wait(1):
            show()

    ticker = threading.Thread(target=tick, daemon=True)
    show()
    ticker.start()
    try:
        yield
    finally:
        done.set()
        ticker.join()
        show("\n")
