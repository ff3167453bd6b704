"""The wheel's `fxir` command: becomes the native program, which lies inside the package.

It stands outside the package so that a command does not pay for importing that.
"""

import os
import signal
import sys


def main() -> None:
    program = os.path.join(os.path.dirname(__file__), "fxir", "bin", "fxir")
    # Python ignores this signal, and so would the program: `fxir print big.fxir | head` would fail.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(program, ["fxir", *sys.argv[1:]])
