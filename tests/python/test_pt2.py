""".pt2 archives, against torch's own writer and reader. tests/files has the bad ones."""

import collections
import copy
import dataclasses
import io
import json
import math
import os
import resource
import zipfile

import pytest
import torch
from torch import nn
from torch.export import Dim
from torch.utils import _pytree as pytree

import fxir


class Fn(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


@pytest.fixture
def rewritten(tmp_path, cli):
    """Has torch write a program, the command copy it through a .fxir file, and torch read it."""

    def rewrite(program, **options):
        torch.export.save(program, tmp_path / "torch.pt2", **options)
        cli("opt", tmp_path / "torch.pt2", "-o", tmp_path / "model.fxir")
        assert cli("opt", tmp_path / "model.fxir", "-o", tmp_path / "fxir.pt2").stderr == ""
        return torch.export.load(tmp_path / "fxir.pt2")

    return rewrite


def outcome(module, args, kwargs=None):
    """The results and the arguments after a call, or None if it is refused."""
    args, kwargs = copy.deepcopy((args, kwargs or {}))
    try:
        return module(*args, **kwargs), args
    except (AssertionError, RuntimeError):
        return None


def assert_alike(got, want, args, kwargs=None):
    ours, theirs = outcome(got, args, kwargs), outcome(want, args, kwargs)
    assert (ours is None) == (theirs is None)
    assert pytree.tree_structure(ours) == pytree.tree_structure(theirs)
    for a, b in zip(pytree.tree_leaves(ours), pytree.tree_leaves(theirs), strict=True):
        assert torch.equal(a, b) if torch.is_tensor(b) else a == b
    return ours is not None


@torch.library.custom_op("fxir_pt2::scale", mutates_args=())
def scale(input: torch.Tensor, by: float, *, sizes: list[int]) -> list[torch.Tensor]:
    return [input * by, input + len(sizes)]


scale.register_fake(lambda input, by, *, sizes: [input.clone(), input.clone()])


def loop(x):
    start = torch.zeros((), dtype=torch.int64)
    return torch.while_loop(lambda i, y: i < 3, lambda i, y: (i + 1, y * 2), (start, x))[1]


def without_grad(x):
    with torch.no_grad():
        return x.sin()


def even(x):
    torch._check(x.shape[0] % 2 == 0)
    return x + 1


FUNCTIONS = {
    "sizes": lambda x: (x.new_ones(x.shape[0] // 2 + 1, 2), x.shape[0] * 0.5, None, 3),
    "results": lambda x: (x.split(1, 1)[-1], x.max(1).indices, x.unbind(1)[0]),
    "arguments": lambda x: (
        x.clamp(-math.inf, 0.5).to(torch.float64, memory_format=torch.contiguous_format) * 2j,
        x[:, torch.arange(2)].sum([]).div(2, rounding_mode="floor"),
    ),
    "data_dependent": lambda x: x[x > 0].sum() + x.nonzero().shape[0] + x.max().item(),
    "loop": loop,
    "region": without_grad,
    "writes": lambda x: x.mul_(2) + 1,
    "guard": even,
    "custom": lambda x: scale(x, 2.0, sizes=[])[1],
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_program_does_and_refuses_what_it_did(name, rewritten, tmp_path):
    sizes = ({0: Dim.DYNAMIC},)
    program = torch.export.export(Fn(FUNCTIONS[name]), (torch.randn(6, 3),), dynamic_shapes=sizes)
    if name == "writes":
        program = program.run_decompositions({})
    back, want = rewritten(program), program.module()
    for module in (back.module(), fxir.load(tmp_path / "torch.pt2").to_fx()):
        inputs = (torch.randn(shape) for shape in [(8, 3), (7, 3), (8, 4)])
        accepted = [assert_alike(module, want, (x,)) for x in inputs]
        assert accepted == [True, name != "guard", False]
    assert [s.kind for s in back.graph_signature.output_specs] == [
        s.kind for s in program.graph_signature.output_specs
    ]
    assert torch.equal(back.example_inputs[0][0], torch.zeros(6, 3))


def test_torch_loads_a_region_that_returns_nothing(tmp_path):
    def nested(x):
        with torch.autocast("cpu", torch.bfloat16):
            y = x @ x
            with torch.no_grad():
                return y, x.sin()

    x = torch.randn(2, 2)
    fxir.save(fxir.from_fx(torch.export.export(Fn(nested), (x,))), tmp_path / "first.pt2")
    fxir.save(fxir.load(tmp_path / "first.pt2"), tmp_path / "second.pt2")
    assert assert_alike(torch.export.load(tmp_path / "second.pt2").module(), nested, (x,))


def test_a_result_that_torch_could_not_load_is_refused(tmp_path):
    program = torch.export.export(Fn(lambda x: x.item() > 2), (torch.tensor(3),))
    with pytest.raises(fxir.Error, match="a symbolic bool"):
        fxir.save(fxir.from_fx(program), tmp_path / "model.pt2")


def test_derived_sizes_keep_their_ranges(rewritten):
    class Join(nn.Module):
        def forward(self, a, b):
            return torch.cat([a, b])

    n = Dim("n", min=3, max=9)
    sizes = ({0: 2 * n + 1}, {0: n - 1})
    program = torch.export.export(Join(), (torch.ones(9), torch.ones(3)), dynamic_shapes=sizes)
    back = rewritten(program)
    assert sorted(map(str, back.range_constraints.items())) == sorted(
        map(str, program.range_constraints.items())
    )
    pairs = ((torch.ones(a), torch.ones(b)) for a, b in [(11, 4), (11, 3), (21, 9)])
    accepted = [assert_alike(back.module(), program.module(), pair) for pair in pairs]
    assert accepted == [True, True, False]  # torch checks each size only against its range.


Pair = collections.namedtuple("Pair", "first second")
pytree._register_namedtuple(Pair, serialized_type_name="a pair")


@dataclasses.dataclass
class Batch:
    ids: torch.Tensor
    mask: torch.Tensor | None = None


torch.export.register_dataclass(Batch, serialized_type_name="not.importable.Batch")


class Tagged:
    def __init__(self, tag, value):
        self.tag, self.value = tag, value


pytree.register_pytree_node(
    Tagged,
    lambda t: ([t.value], t.tag),
    lambda values, tag: Tagged(tag, *values),
    serialized_type_name="Tagged",
    to_dumpable_context=lambda tag: f"<{tag}>",
    from_dumpable_context=lambda text: text[1:-1],
)


def test_warns_of_a_class_without_a_registered_name(tmp_path):
    class Sorts(nn.Module):
        def forward(self, x):
            return x.sort()

    module = fxir.from_fx(torch.export.export(Sorts(), (torch.ones(2),)))
    with pytest.warns(UserWarning, match="serialized_type_name.*torch.return_types.sort"):
        fxir.save(module, tmp_path / "model.pt2")


def test_pytrees_go_by_their_registered_names(rewritten, tmp_path):
    class Nested(nn.Module):
        def forward(self, batch, pair, mode, *, more):
            total = even(batch.ids).sum() + even(pair.second).sum() + even(more[1][0]).sum()
            return {"tagged": Tagged("t", total), "pair": Pair(total + 1, None)}

    def inputs(a, b, c, mode="fast"):
        args = Batch(torch.ones(a)), Pair(2.5, torch.ones(b)), mode
        return args, {"more": collections.OrderedDict({1: [torch.ones(c)]})}

    args, kwargs = inputs(4, 6, 8)
    sizes = torch.export.ShapesCollection()
    for tensor in filter(torch.is_tensor, pytree.tree_leaves((args, kwargs))):
        sizes[tensor] = (Dim.DYNAMIC,)
    program = torch.export.export(Nested(), args, kwargs, dynamic_shapes=sizes)
    fxir.save(fxir.from_fx(program), tmp_path / "direct.pt2")
    program.example_inputs = None  # torch's own pickle of these classes loads with a warning.
    program._example_inputs = (((1,), (1, 1), 1), {"more": {1: [1]}})
    modules = [torch.export.load(tmp_path / "direct.pt2").module(), rewritten(program).module()]
    modules += [fxir.load(tmp_path / name).to_fx() for name in ("torch.pt2", "direct.pt2")]
    for module in modules:
        result, _ = outcome(module, *inputs(2, 4, 6))
        assert (result["tagged"].tag, result["tagged"].value, result["pair"]) == (
            "t",
            24,
            (25, None),
        )
        for refused in [(3, 4, 6), (2, 5, 6), (2, 4, 7), (2, 4, 6, "slow")]:
            assert outcome(module, *inputs(*refused)) is None


@pytest.mark.skipif(torch.__version__ < "2.11", reason="export fails on these dynamic sizes")
def test_guards_reach_into_args_and_kwargs(rewritten):
    class Spread(nn.Module):
        def forward(self, *args, **kwargs):
            return even(args[1]).sum() + even(kwargs["y"]).sum()

    a, b, y = (torch.ones(n) for n in (3, 4, 6))
    sizes = torch.export.ShapesCollection()
    sizes[b] = sizes[y] = (Dim.DYNAMIC,)
    module = rewritten(
        torch.export.export(Spread(), (a, b), {"y": y}, dynamic_shapes=sizes)
    ).module()
    assert module(a, y, y=b) == 20
    assert outcome(module, (a, a), {"y": y}) is outcome(module, (a, b), {"y": a}) is None


def test_a_joint_graph_keeps_its_gradients(rewritten, tmp_path):
    from torch.export.experimental import _export_forward_backward

    class Loss(nn.Linear):
        def forward(self, x):
            return super().forward(x).sum()

    model, x = Loss(3, 2), torch.randn(4, 3)
    joint = _export_forward_backward(torch.export.export(model, (x,)))
    back = rewritten(joint)
    assert back.graph_signature.output_specs == joint.graph_signature.output_specs
    want = (model(x), *torch.autograd.grad(model(x), (model.weight, model.bias)))
    torch.testing.assert_close(back.graph_module(model.weight, model.bias, x), want)
    torch.testing.assert_close(fxir.load(tmp_path / "torch.pt2").to_fx()(x), want)


class Shared(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Linear(4, 4), nn.Linear(4, 4)
        self.head.weight = self.embed.weight
        self.register_buffer("whole", torch.arange(12.0).view(3, 4))
        self.register_buffer("column", self.whole.t()[:, 1])
        self.register_buffer("empty", torch.ones(0, 4, dtype=torch.bfloat16))
        self.register_buffer("scratch", torch.ones(4), persistent=False)
        self.constant = torch.full((4,), 3)

    def forward(self, x):
        return self.head(self.embed(x)) + self.column + self.scratch * self.constant


def test_ties_views_metadata_and_extra_files_are_kept(rewritten, tmp_path):
    x = torch.randn(2, 4)
    program = torch.export.export(Shared(), (x,), preserve_module_call_signature=("head",))
    (call, _) = program.graph.find_nodes(op="call_function", target=torch.ops.aten.linear.default)
    call.meta["custom"] = program.graph_module.meta["custom"] = {"note": ["é\n", 1.5, None]}
    back = rewritten(program, extra_files={"notes/a.txt": "text"})
    assert assert_alike(back.module(), program.module(), (x,))
    assert torch.equal(torch.export.unflatten(back)(x), program.module()(x))

    torch.testing.assert_close(back.state_dict, dict(program.state_dict), rtol=0, atol=0)
    assert back.constants.keys() == {"scratch", "constant"}
    memory = {name: t.untyped_storage().data_ptr() for name, t in back.state_dict.items()}
    assert memory["embed.weight"] == memory["head.weight"] and memory["whole"] == memory["column"]
    again = next(node for node in back.graph.nodes if node.name == call.name)
    for key in ("custom", "nn_module_stack", "stack_trace", "torch_fn"):
        assert again.meta[key] == call.meta[key]
    assert back.graph_module.meta["custom"] == call.meta["custom"]
    files = {"notes/a.txt": ""}
    torch.export.load(tmp_path / "fxir.pt2", extra_files=files)
    assert files == {"notes/a.txt": "text"}


def test_meta_weights_are_no_ties_and_stay_on_meta(rewritten, tmp_path):
    with torch.device("meta"):
        model, x = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2)), torch.ones(1, 2)
    back = rewritten(torch.export.export(model, (x,)))
    assert all(weight.is_meta for weight in back.state_dict.values())
    assert back.module()(*back.example_inputs[0]).shape == (1, 2)
    assert len(list(fxir.load(tmp_path / "torch.pt2").to_fx().parameters())) == 4


@pytest.mark.parametrize("width", [4, 8])
def test_meta_weights_that_torch_loaded_are_no_ties(width, tmp_path):
    with torch.device("meta"):
        model, x = nn.Sequential(*(nn.Linear(4, n) for n in (4, 4, width))), torch.ones(1, 4)
    torch.export.save(torch.export.export(model, (x,)), tmp_path / "m.pt2")
    loaded = torch.export.load(tmp_path / "m.pt2")
    for source in (loaded, loaded.module()):
        assert fxir.cost(fxir.from_fx(source)).params == 40 + 5 * width
    model[1].weight = model[0].weight
    assert fxir.cost(fxir.from_fx(torch.export.export(model, (x,)))).params == 24 + 5 * width


@pytest.fixture
def linear(source_dir):
    return source_dir / "tests" / "files" / "data" / "pt2" / "linear.pt2"


def test_an_archive_is_known_by_its_content(linear, tmp_path, cli):
    with zipfile.ZipFile(linear) as old, zipfile.ZipFile(tmp_path / "zipped", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name), zipfile.ZIP_DEFLATED)
    want = fxir.load(linear)
    for got in (fxir.load(tmp_path / "zipped"), fxir.from_bytes(linear.read_bytes())):
        assert fxir.structurally_equal(got, want, weights=True)
    piped = cli("print", "-", input=linear.read_bytes(), text=False).stdout.decode()
    assert piped == cli("print", linear).stdout


def test_the_samples_need_no_unpickling_of_code(linear, tmp_path, cli):
    cli("opt", linear, "-o", tmp_path / "out.pt2", "--no-source-paths", "--no-weights")
    assert b"/home/user" not in (tmp_path / "out.pt2").read_bytes()
    with zipfile.ZipFile(tmp_path / "out.pt2") as archive:
        assert archive.testzip() is None
        samples = io.BytesIO(archive.read("model/data/sample_inputs/model.pt"))
    (x,), kwargs = torch.load(samples, weights_only=True)
    assert x.shape == (6, 4) and kwargs == {}
    assert torch.export.load(tmp_path / "out.pt2").state_dict["fc.weight"].is_meta


def write_with_a_hole(source, path, size):
    """Copies an archive, giving fc.weight a record that starts with a hole of `size` bytes."""

    class Sparse(io.FileIO):
        def write(self, data):
            return super().write(data) if data is not hole else self.seek(size, os.SEEK_CUR)

    hole = b"hole"
    with (
        zipfile.ZipFile(source) as old,
        Sparse(path, "w") as file,
        zipfile.ZipFile(file, "w") as new,
    ):
        for name in old.namelist():
            data = old.read(name)
            if name.endswith("model_weights_config.json"):
                config = json.loads(data)
                config["config"]["fc.weight"]["tensor_meta"]["storage_offset"]["as_int"] = size // 4
                data = json.dumps(config).encode()
            if not name.endswith("weight_0"):
                new.writestr(name, data)
                continue
            entry = zipfile.ZipInfo(name)
            entry.CRC, entry.header_offset = 0, file.tell()  # As if torch had computed no checksum.
            entry.file_size = entry.compress_size = size + len(data)
            for part in (entry.FileHeader(zip64=True), hole, data):
                file.write(part)
            new.filelist.append(entry)
            new.start_dir = file.tell()


def test_ten_gigabytes_open_in_little_memory(linear, tmp_path, cli):
    write_with_a_hole(linear, tmp_path / "large.pt2", 10 << 30)

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (200 << 20, 200 << 20))

    assert cli("diff", "--weights", linear, tmp_path / "large.pt2", preexec_fn=cap).stdout == ""


def torchs_examples():
    from torch._export.db.examples import all_examples

    for case in all_examples().values():
        if case.support_level.name == "SUPPORTED":
            inputs = case.example_args, case.example_kwargs
            yield (
                case.name,
                torch.export.export(case.model, *inputs, dynamic_shapes=case.dynamic_shapes),
            )


@pytest.mark.slow
def test_torchs_own_examples(rewritten):
    def results(module, inputs):
        torch.manual_seed(0)
        return module(*copy.deepcopy(inputs[0]), **inputs[1])

    for name, program in torchs_examples():
        want = results(program.module(), program.example_inputs)
        for back in (rewritten(program), fxir.from_fx(program).to_exported_program()):
            got = results(back.module(), program.example_inputs)
            torch.testing.assert_close(got, want, rtol=0, atol=0, equal_nan=True, msg=name)


@pytest.mark.slow
def test_over_four_gigabytes_are_written(linear, tmp_path, cli):
    write_with_a_hole(linear, tmp_path / "large.pt2", 4 << 30)
    cli("opt", tmp_path / "large.pt2", "-o", tmp_path / "out.pt2")
    cli("diff", "--weights", linear, tmp_path / "out.pt2")
    state = torch.export.load(tmp_path / "out.pt2").state_dict
    assert state["fc.weight"].flatten().tolist() == list(range(8))
