"""The code in the README and docs is real: Python runs, and C++ is quoted from built files."""

import re
import shlex
import sys
import textwrap
import types
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/*.md")])
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)


def blocks(page, language):
    """The code blocks of a page, each with the number of lines that precede it."""
    text = page.read_text()
    return [
        (text.count("\n", 0, match.start(3)), textwrap.dedent(match[3]))
        for match in FENCE.finditer(text)
        if match[2] == language
    ]


def for_pages(pages):
    return pytest.mark.parametrize("page", pages, ids=[page.name for page in pages])


def unindented(code):
    return "\n".join(line.strip() for line in code.strip().splitlines())


@pytest.fixture(scope="module")
def cpp_sources():
    files = [f for folder in ("examples", "tests") for f in (ROOT / folder).rglob("*")]
    return [unindented(f.read_text()) for f in files if f.suffix in (".h", ".cc")]


@for_pages([page for page in PAGES if blocks(page, "python")])
def test_python_blocks_run(page, tmp_path, monkeypatch, request, cli):
    monkeypatch.chdir(tmp_path)
    if page.name == "extending.md":
        built = request.getfixturevalue("built_examples")
        (tmp_path / "build").symlink_to(built)
        monkeypatch.syspath_prepend(built)
    # A module that can be imported, as a script's __main__ can, so that its classes can be saved.
    module = types.ModuleType("docs_" + re.sub(r"\W", "_", page.stem))
    monkeypatch.setitem(sys.modules, module.__name__, module)
    for offset, code in blocks(page, "python"):
        exec(compile("\n" * offset + code, str(page), "exec"), vars(module))
    if page.name == "README.md":  # Their commands go on from the archive that their Python saved.
        commands = re.findall(r"^fxir (\w+ \w+\.pt2.*)", page.read_text(), re.MULTILINE)
        assert commands
        for command in commands:
            cli(*shlex.split(command))


@for_pages([page for page in PAGES if blocks(page, "cpp")])
def test_cpp_blocks_are_excerpts(page, cpp_sources):
    for offset, code in blocks(page, "cpp"):
        is_excerpt = any(unindented(code) in source for source in cpp_sources)
        assert is_excerpt, f"{page.name}:{offset + 1} is in no file under examples/ or tests/"


def anchors(page):
    """What may follow the `#` in a link to the page."""
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@for_pages(PAGES)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", page.read_text()))
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
