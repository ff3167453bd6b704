"""The `fxir` command's frame, and print, lint, opt and diff."""

import subprocess

import pytest

import fxir

PRINTED = """graph():
    %x : [num_users=1] = placeholder[target=x]
    %fc : [num_users=1] = call_module[target=fc](args = (%x,), kwargs = {})
    return fc
"""
TABLE = """@fc = module torch.nn.Linear(in_features=2, out_features=1, bias=False)
@fc.weight = parameter float32[1, 2] {data=[3, 4]}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, cli):
    """Holds printed.txt, exact.txt and model.fxir, which has weights."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "printed.txt").write_text(PRINTED)
    (tmp_path / "exact.txt").write_text(PRINTED + TABLE)
    cli("opt", "exact.txt", "-o", "model.fxir")
    return tmp_path


def refusal(result):
    assert (result.returncode, result.stdout) == (2, "")
    return result.stderr


def test_help_and_version(cli):
    assert cli("--version").stdout == f"fxir {fxir.__version__}\n"
    assert "diff" in cli("--help").stdout
    assert "--format" in cli("print", "--help").stdout
    assert "Usage" in refusal(cli(check=False))


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["prnt"], "did you mean 'print'?"),
        (["print"], "INPUT is required; see `fxir print --help`"),
        (["print", "printed.txt", "--format", "yaml"], "yaml not in"),
        (["print", "absent.fxir"], "absent.fxir"),
        (["print", "."], "directory"),
        (["print", "printed.txt", "--graph", "1"], "there is no graph 1"),
        (["opt", "printed.txt", "-o", "absent/out.txt"], "'absent': No such file"),
        (["diff", "-", "-"], "only one of A and B"),
    ],
)
def test_an_error_goes_to_stderr(cli, args, message):
    assert message in refusal(cli(*args, check=False))


def test_input_is_told_by_content(cli, cli_path, folder):
    (folder / "saved.txt").write_bytes((folder / "model.fxir").read_bytes())
    (folder / "text.fxir").write_text(PRINTED, encoding="utf-16")
    for name in ("saved.txt", "text.fxir"):
        assert cli("print", name).stdout == PRINTED
        piped = subprocess.check_output(
            [cli_path, "print", "-"], input=(folder / name).read_bytes()
        )
        assert piped.decode() == PRINTED


def test_a_file_of_another_kind_is_named(cli, folder):
    (weights,) = folder.glob("*.safetensors")
    assert "safetensors" in refusal(cli("print", weights, check=False))
    assert "<stdin> is empty" in refusal(cli("print", "-", input="", check=False))


def test_print_formats(cli):
    def shown(form):
        return cli("print", "model.fxir", "--format", form).stdout

    m = fxir.load("model.fxir")
    assert shown("exact") == m.to_text()
    assert shown("brief") == m.to_text(metadata=False)
    assert shown("python") == m.code
    assert shown("table").startswith("opcode")


def test_print_chooses_among_graphs(cli):
    log = PRINTED.replace("fc", "old") + "After:\n" + PRINTED
    assert "--graph" in refusal(cli("print", "-", input=log, check=False))
    assert cli("print", "-", "--graph", "1", input=log).stdout == PRINTED


def test_lint(cli):
    assert cli("lint", "model.fxir").stdout == "ok: 3 nodes\n"
    assert "has no output" in cli("lint", "-", input=PRINTED.replace("return fc", "")).stderr
    undefined = PRINTED.replace("(%x,)", "(%y,)")
    assert "<stdin>:3:58: '%y' is not" in refusal(cli("lint", "-", input=undefined, check=False))
    missing = PRINTED + TABLE.replace("fc", "other")
    assert "'fc'" in refusal(cli("lint", "-", input=missing, check=False))


def test_opt_chooses_the_form_by_extension(cli, folder):
    m = fxir.load("model.fxir")
    for name, want in (("out.txt", m.to_text()), ("out.py", m.code)):
        assert "weights are left out" in cli("opt", "model.fxir", "-o", name).stderr
        assert (folder / name).read_text() == want
    assert cli("opt", "model.fxir", "--no-weights", "--format", "fx").stderr == ""


def test_opt_keeps_the_weights_when_it_replaces_its_input(cli):
    cli("opt", "model.fxir", "-o", "model.fxir")
    as_text = cli("opt", "model.fxir", "-o", "model.fxir", "--format", "exact", check=False)
    assert "would lose the weights" in refusal(as_text)
    assert cli("diff", "model.fxir", "exact.txt", "--weights").stdout == ""


@pytest.mark.parametrize("form", ["exact", "fx"])
def test_a_module_from_text_does_not_replace_its_weights(cli, form):
    text = cli("print", "model.fxir", "--format", form).stdout
    result = cli("opt", "-", "-o", "model.fxir", input=text, check=False)
    assert "would lose the weights" in refusal(result)
    assert cli("diff", "model.fxir", "model.fxir", "--weights").stderr == ""


def test_no_output_replaces_a_model_of_another_kind(cli, folder):
    (weights,) = folder.glob("*.safetensors")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    for path in ("model.fxir", weights.name, "exact.txt"):
        drawn = cli("draw", "model.fxir", "--format", "dot", "-o", path, check=False)
        assert "would destroy" in refusal(drawn)
        with pytest.raises(fxir.Error, match="would destroy"):
            fxir.draw(fxir.load("model.fxir"), path, format="dot")
    for form in ("fxir", "exact"):
        written = cli("opt", "model.fxir", "--format", form, "-o", weights.name, check=False)
        assert "would destroy" in refusal(written)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_picture_is_replaced_and_not_overwritten(folder):
    m, picture = fxir.load("model.fxir"), folder / "model.dot"
    fxir.draw(m, picture, nodes=True)
    picture.chmod(0o600)
    with picture.open() as reader:
        fxir.draw(m, picture, horizontal=True)
        assert reader.read() == fxir.draw(m, nodes=True)
    assert picture.read_text() == fxir.draw(m, horizontal=True)
    assert picture.stat().st_mode & 0o777 == 0o600


def test_missing_weights_are_a_warning(cli, folder):
    (weights,) = folder.glob("*.safetensors")
    weights.unlink()
    result = cli("print", "model.fxir")
    assert result.stdout == PRINTED
    assert weights.name in result.stderr


def test_diff(cli):
    renamed = (PRINTED + TABLE).replace("%x", "%input")
    assert cli("diff", "model.fxir", "-", input=renamed).stdout == ""
    assert "only the nodes" in cli("diff", "model.fxir", "printed.txt").stderr

    result = cli("diff", "printed.txt", "-", input=PRINTED.replace("{}", "{k: 1}"), check=False)
    assert result.returncode == 1
    assert "+   %fc = call_module[target=fc](args = (%x,), kwargs = {k: 1})\n" in result.stdout
