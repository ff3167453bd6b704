"""`python -m fxir`: the commands that need Python. The `fxir` program has all the others."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from typing import NoReturn

import fxir
from fxir._cli import calibrate, capture
from fxir._extension import cmake_dir


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        is_other = message.startswith("argument COMMAND: invalid choice")
        super().error(f"{message}; `fxir --help` lists the others" if is_other else message)


class _PrintCmakeDir(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        print(cmake_dir())
        parser.exit()


def _parser() -> argparse.ArgumentParser:
    """Each command adds its own parser, whose default `run` takes the parsed options."""
    parser = _Parser(prog="python -m fxir", description=__doc__)
    parser.add_argument("--version", action="version", version=f"fxir {fxir.__version__}")
    parser.add_argument(
        "--cmake-dir", action=_PrintCmakeDir, nargs=0, help="print fxir_DIR for CMake"
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    capture.add_command(commands)
    calibrate.add_command(commands)
    return parser


def _main(arguments: Sequence[str] | None = None) -> int:
    try:
        options = _parser().parse_args(arguments)
        options.run(options)
    except (fxir.Error, OSError) as error:
        print(f"fxir: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(_main())
