"""`python -m fxir`: the commands that need Python. The `fxir` program has all the others."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence

import fxir
from fxir import _calibrate_command, _capture_command


def _parser() -> argparse.ArgumentParser:
    """Each command adds its own parser, whose default `run` takes the parsed options."""
    parser = argparse.ArgumentParser(prog="python -m fxir", description=__doc__)
    parser.add_argument("--version", action="version", version=f"fxir {fxir.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    _capture_command.add_command(commands)
    _calibrate_command.add_command(commands)
    return parser


def _main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        options.run(options)
    except (fxir.Error, OSError) as error:
        print(f"fxir: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(_main())
