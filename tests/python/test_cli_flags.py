"""The command line is released: a command, flag or choice may be added here, but never removed."""

import re

import pytest

# As the help spells them, with a flag's value after the `=`.
SIZES = ["--dim=SYMBOL=N", "--input=[NAME=]SIZES[:DTYPE]"]
ONE_INPUT = ["INPUT", "--graph=N"]
OUTPUT = "-o,--output=FILE"
COMMANDS = {
    "print": [*ONE_INPUT, "--format=fx|exact|brief|table|python|readable|signature"],
    "lint": [*ONE_INPUT, "--strict"],
    "operators": ["NAME"],
    "opt": [
        *(*ONE_INPUT, "--rules=FILE", "--max-sweeps=N", "-p,--passes=LIST", "--list", "-q,--quiet"),
        *(*SIZES, OUTPUT, "--format=fxir|exact|fx|table|python", "--no-weights"),
        "--no-source-paths",
    ],
    "match": [*ONE_INPUT, "--rules=FILE", "--explain", "--overlapping"],
    "diff": ["A", "B", "--graph-a=N", "--graph-b=N", "--no-table", "--values", "--weights"],
    "cost": [
        *(*ONE_INPUT, *SIZES, "--device=DEVICE"),
        *("--by=operator|module|node", "--depth=N", "--json"),
    ],
    "plan": [*ONE_INPUT, *SIZES, "--alignment=BYTES", "--json", "--draw=FILE"],
    "layers": [*ONE_INPUT, *SIZES, "--depth=N", "--expand", "--operators", "--json"],
    "draw": [
        *(*ONE_INPUT, *SIZES, OUTPUT, "--format=dot|svg|png", "--nodes", "--horizontal"),
        *("--color=macs|bytes|params|time", "--device=DEVICE", "--depth=N", "--expand"),
    ],
}
EVERYWHERE = ["-h,--help", "--plugin=FILE"]


def listed(help_text, *headings):
    """The first column under each heading of a help text."""
    entries = []
    for block in re.findall(rf"^(?:{'|'.join(headings)}):\n((?:  .*\n)+)", help_text, re.M):
        for entry in re.findall(r"^  (\S+(?: \S+)*)", block, re.M):
            entries.append("=".join(w for w in entry.split() if w not in ("...", "REQUIRED")))
    return sorted(entries)


def test_the_commands(cli):
    shown = cli("--help").stdout
    assert listed(shown, "Subcommands") == sorted(COMMANDS)
    assert listed(shown, "Options") == ["--version", "-h,--help"]


@pytest.mark.parametrize("command", COMMANDS)
def test_a_commands_flags(cli, command):
    shown = listed(cli(command, "--help").stdout, "Positionals", "Options")
    assert shown == sorted(COMMANDS[command] + EVERYWHERE)


@pytest.mark.parametrize("command", COMMANDS)
def test_the_manual_has_each_flag(source_dir, command):
    sections = (source_dir / "docs" / "cli.md").read_text().split("\n## ")
    text = "".join(s for s in sections if s.startswith(("Shared flags", f"{command}\n")))
    flags = re.findall(r"--[a-z-]+", " ".join(COMMANDS[command]))
    assert [flag for flag in flags if f"`{flag}" not in text] == []
