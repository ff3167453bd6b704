"""A .fxir file as a stranger sees it: through stock protobuf, fxir.proto and stock safetensors."""

import resource
import shutil

import pytest
import safetensors
import safetensors.torch
import torch
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

import fxir


@pytest.fixture(scope="module")
def schema(run, source_dir, tmp_path_factory):
    """The descriptor of fxir.v1.File, from protoc."""
    compiled = tmp_path_factory.mktemp("schema") / "fxir.desc"
    run("protoc", "-I", source_dir / "serialization", "-o", compiled, "fxir.proto")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(descriptor_pb2.FileDescriptorSet.FromString(compiled.read_bytes()).file[0])
    return pool.FindMessageTypeByName("fxir.v1.File")


@pytest.fixture(scope="module")
def read(schema):
    return lambda path: message_factory.GetMessageClass(schema).FromString(path.read_bytes())


@pytest.fixture
def folder(source_dir, tmp_path):
    """A copy of the checked-in files of format version 1."""
    return shutil.copytree(source_dir / "tests/files/data/v1", tmp_path / "v1")


@pytest.fixture
def file(read, folder):
    return read(folder / "everything.fxir")


@pytest.fixture
def capped(cli):
    """The CLI, with 2 GiB of address space."""

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))

    return lambda *args, **options: cli(*args, preexec_fn=cap, timeout=120, **options)


@pytest.fixture
def refusal(capped, folder):
    """What the CLI says of a File, or of bytes, that it must refuse."""

    def refuse(file):
        path = folder / "edited.fxir"
        path.write_bytes(file if isinstance(file, bytes) else file.SerializePartialToString())
        result = capped("lint", path, check=False)
        assert result.returncode > 0
        assert "edited.fxir" in result.stderr
        return result.stderr

    return refuse


def add(table, **fields):
    table.add(**fields)
    return len(table) - 1


def messages_in(message):
    yield message
    for field, value in message.ListFields():
        if field.message_type is not None:
            for inner in [value] if hasattr(value, "ListFields") else value:
                yield from messages_in(inner)


def fields_of(descriptors):
    for descriptor in descriptors:
        yield from descriptor.fields
        yield from fields_of(descriptor.nested_types)


def test_a_stranger_edits_a_saved_model(read, tmp_path):
    model = torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.ReLU())
    path = tmp_path / "model.fxir"
    fxir.save(fxir.from_fx(torch.fx.symbolic_trace(model)), path)

    file = read(path)
    nodes = file.graphs[0].nodes
    calls = [file.targets[node.target].name for node in nodes if node.op == node.CALL_MODULE]
    assert calls == ["0", "1"]
    factor = add(file.constants, float_value=-2.0)
    nodes[2].op = nodes[2].CALL_FUNCTION
    nodes[2].target = add(file.targets, name="torch.mul")
    nodes[2].arguments = add(file.arguments, args=[add(file.constants, input={}), factor])
    path.write_bytes(file.SerializeToString())

    x = torch.randn(4, 3)
    torch.testing.assert_close(fxir.load(path).to_fx()(x), model[0](x) * -2)


def test_a_stranger_writes_a_file_from_nothing(schema):
    file = message_factory.GetMessageClass(schema)(
        magic="fxir",
        format_version=1,
        constants=[{"input": {}}],
        targets=[{"name": "x"}, {"name": "neg"}, {"name": "output"}],
        arguments=[{}, {"args": [0]}],
        modules=[{"type": {"path": "torch.fx.GraphModule"}, "graph_module": {"graph": 0}}],
        end=True,
    )
    nodes = file.graphs.add().nodes
    nodes.add(name="x", op="PLACEHOLDER", target=0, arguments=0)
    nodes.add(name="neg", op="CALL_METHOD", target=1, arguments=1, inputs=[0])
    nodes.add(name="output", op="OUTPUT", target=2, arguments=1, inputs=[1])
    assert fxir.from_bytes(file.SerializeToString()).to_fx()(torch.ones(1)).item() == -1


def test_stock_safetensors_opens_the_weights(tmp_path):
    dtypes = [torch.bool, torch.int8, torch.uint16, torch.int64, torch.bfloat16, torch.float64]
    dtypes += [torch.float8_e4m3fn, torch.float8_e5m2fnuz, torch.complex64]
    model = torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.Linear(3, 2))
    model[1].weight = model[0].weight
    for dtype in dtypes:
        model[0].register_buffer(f"a_{dtype}".replace(".", "_"), torch.arange(3.0).to(dtype))
    plain = {key: value for key, value in model.state_dict().items() if key != "1.weight"}
    model[1].register_buffer("column", torch.arange(6.0).view(3, 2)[:, 1])
    model[1].register_buffer("wide", torch.ones(1, dtype=torch.complex128))
    fxir.save(fxir.from_fx(torch.fx.symbolic_trace(model)), tmp_path / "model.fxir")

    (path,) = tmp_path.glob("model.*.safetensors")
    stored = safetensors.torch.load_file(path)
    assert stored.pop("1.column:storage").tolist() == [0, 1, 2, 3, 4, 5]
    assert stored.pop("1.wide:storage").view(torch.complex128).tolist() == [1]
    torch.testing.assert_close(stored, plain, rtol=0, atol=0)


def test_a_stranger_replaces_the_weights(file, folder):
    weights = safetensors.torch.load_file(folder / file.weights_files[0].name)
    weights["tied"] = -weights["tied"]
    safetensors.torch.save_file(weights, folder / "mine.safetensors")
    file.weights_files[0].name = "mine.safetensors"
    file.weights_files[0].ClearField("fingerprint")
    (folder / "mine.fxir").write_bytes(file.SerializeToString())

    fxir.save(fxir.load(folder / "mine.fxir"), folder / "copy.fxir")
    (path,) = folder.glob("copy.*.safetensors")
    torch.testing.assert_close(safetensors.torch.load_file(path), weights)


@pytest.mark.parametrize(
    ("change", "found"),
    [(lambda w: w.view(torch.int32), "I32"), (lambda w: w.t().contiguous(), r"F32\[2, 3\]")],
)
def test_a_strangers_weights_must_have_the_dtype_and_shape(read, tmp_path, change, found):
    m = fxir.GraphModule()
    m.register_buffer("w", torch.ones(3, 2))
    fxir.save(m, tmp_path / "mine.fxir")
    safetensors.torch.save_file({"w": change(torch.ones(3, 2))}, tmp_path / "mine.safetensors")
    file = read(tmp_path / "mine.fxir")
    file.weights_files[0].name = "mine.safetensors"
    file.weights_files[0].ClearField("fingerprint")
    (tmp_path / "mine.fxir").write_bytes(file.SerializeToString())
    with pytest.warns(UserWarning, match=found + r".* for 'w', not F32\[3, 2\]"):
        fxir.load(tmp_path / "mine.fxir")


def test_a_stored_contract_is_read_and_checked(read, folder, refusal):
    text = fxir.load(folder / "contract.fxir").to_text()
    assert "{contract=float32[n, 3][3, 1]}" in text
    file = read(folder / "contract.fxir")
    (contract,) = file.modules[0].graph_module.contracts
    contract.placeholder = "output"
    assert "no placeholder" in refusal(file)
    contract.placeholder, contract.value = "x", 99
    assert "values[99]" in refusal(file)


def test_a_stored_signature_is_read(folder):
    m = fxir.load(folder / "signature.fxir")
    inputs = [(kind, path) for _, kind, path in m.signature.inputs]
    assert inputs == [("parameter", "gain"), ("buffer", "calls"), ("user", None)]
    assert [output.kind for output in m.signature.outputs] == ["buffer_mutation", "user"]
    m.run_passes("unlift")
    assert_counts_calls(m.to_fx())


@pytest.mark.parametrize("name", ["v1/program.fxir", "pt2/written.pt2"])
def test_a_stored_program_keeps_its_state_and_ranges(source_dir, name):
    gm = fxir.load(source_dir / "tests/files/data" / name).to_exported_program().module()
    assert_counts_calls(gm)
    with pytest.raises((AssertionError, RuntimeError), match="8"):
        gm(torch.ones(9, 2))


def assert_counts_calls(gm):
    """The sample is `x * gain + calls`, after `calls += 1`."""
    results = [gm(torch.ones(2, 2)) for _ in range(2)]
    rows = [(each[0] if isinstance(each, tuple) else each)[0].tolist() for each in results]
    assert rows == [[3, 4], [4, 5]]


def test_a_save_can_leave_out_every_source_path(tmp_path):
    m = fxir.from_fx(torch.export.export(torch.nn.Linear(2, 2), (torch.ones(2),)))
    torchs_folder = torch.__path__[0].encode()
    assert torchs_folder in m.to_bytes()
    fxir.save(m, tmp_path / "model.fxir", source_paths=False)
    assert torchs_folder not in (tmp_path / "model.fxir").read_bytes()


def test_the_bytes_are_those_of_stock_protobuf(read, folder):
    for name in ("everything.fxir", "padded.fxir"):
        assert read(folder / name).SerializeToString() == (folder / name).read_bytes()


def test_the_checked_in_files_use_every_field(schema, read, folder):
    used = {
        field.full_name
        for path in folder.glob("*.fxir")
        for message in messages_in(read(path))
        for field, _ in message.ListFields()
    }
    declared = {field.full_name for field in fields_of(schema.file.message_types_by_name.values())}
    assert used == declared


def test_an_unknown_field_is_refused_wherever_it_is(file):
    for message in messages_in(file):
        message.MergeFromString(b"\x98\x06\x01")  # Field 99.
        with pytest.raises(fxir.Error, match="newer fxir"):
            fxir.from_bytes(file.SerializeToString())
        message.DiscardUnknownFields()


def test_an_unknown_enum_value_is_refused_wherever_it_is(file):
    for message in messages_in(file):
        for field in message.DESCRIPTOR.fields:
            if field.enum_type is not None:
                message.MergeFromString(bytes([field.number << 3, 77]))
                with pytest.raises(fxir.Error, match=f"field {field.number} of .* unknown"):
                    fxir.from_bytes(file.SerializeToString())
                message.DiscardUnknownFields()


def test_a_missing_required_field_is_refused_wherever_it_is(file):
    for message in messages_in(file):
        for path in type(message)().FindInitializationErrors():
            value = getattr(message, path)
            is_message = hasattr(value, "CopyFrom")
            kept = value.SerializeToString() if is_message else value
            message.ClearField(path)
            with pytest.raises(fxir.Error):
                fxir.from_bytes(file.SerializePartialToString())
            if is_message:
                getattr(message, path).MergeFromString(kept)
            else:
                setattr(message, path, kept)
    fxir.from_bytes(file.SerializeToString())


def returns(file, constant):
    """Makes the root's graph return a constant."""
    output = file.graphs[0].nodes[-1]
    output.arguments = add(file.arguments, args=[constant])
    del output.inputs[:]


def nest(file, depth, width, leaf=None):
    """Lists within lists."""
    index = add(file.constants, **(leaf or {"int_value": 1}))
    for _ in range(depth):
        index = add(file.constants, list={"items": [index] * width})
    return index


def nest_modules(file, depth, width=1, **fields):
    parent = 0
    for _ in range(depth):
        child = add(file.modules, type={"path": "torch.nn.Module"}, **fields)
        for name in range(width):
            file.modules[parent].children.add(name=f"m{name}", module=child)
        parent = child


def nest_exprs(file, depth, width):
    for _ in range(depth):
        file.exprs.add(call={"function": "Add", "operands": [len(file.exprs) - 1] * width})


def many_users_of_a_long_name(file):
    nodes = file.graphs[0].nodes
    nodes[0].name = "x" * 100_000
    nodes[-1].arguments = add(file.arguments, args=[nest(file, 1, 100_000, {"input": {}})])
    nodes[-1].inputs[:] = [0] * 100_000


def fc(file):
    return file.graphs[0].nodes[2]


def weights_named(name):
    return lambda f: setattr(f.weights_files[0], "name", name)


EDITS = {
    "a later input": (lambda f: fc(f).inputs.append(2), "does not come before"),
    "an input too many": (lambda f: fc(f).inputs.append(0), "node 'fc'"),
    "an input too few": (lambda f: fc(f).inputs.pop(), "node 'fc'"),
    "a name twice": (lambda f: setattr(fc(f), "name", "x"), "already taken"),
    "a name that is code": (lambda f: setattr(fc(f), "name", "a;b"), "cannot name a node"),
    "no such target": (lambda f: setattr(fc(f), "target", 999), "targets[999]"),
    "no such layer": (lambda f: setattr(f.modules[0].children[0], "name", "z"), "calls 'fc'"),
    "a dotted child": (lambda f: f.modules[0].children.add(name="a.b", module=1), "holds a dot"),
    "a child twice": (lambda f: f.modules[0].children.add(name="tied", module=1), "twice"),
    "no root": (lambda f: f.modules[0].ClearField("graph_module"), "no root"),
    "an input in a setting": (
        lambda f: f.modules[0].settings.add(name="a", value=add(f.constants, input={})),
        "holds an input",
    ),
    "an unknown dtype": (lambda f: setattr(f.tensors[0], "dtype", "float6"), "'float6'"),
    "a newer version": (lambda f: setattr(f, "format_version", 2), "upgrade fxir"),
    "a cycle of modules": (lambda f: f.modules[1].children.add(name="up", module=0), "cycle"),
    "a cycle of constants": (
        lambda f: f.constants.add(tuple={"items": [len(f.constants)]}),
        "not defined before",
    ),
    "a cycle of values": (
        lambda f: f.values.add(list={"items": [len(f.values)]}),
        "not defined before",
    ),
    "a cycle of expressions": (
        lambda f: f.exprs.add(call={"function": "Add", "operands": [len(f.exprs)]}),
        "not defined before",
    ),
    "deep arguments": (lambda f: returns(f, nest(f, 33, 1)), "32 deep"),
    "very deep arguments": (lambda f: returns(f, nest(f, 100_000, 1)), "32 deep"),
    "deep graphs": (lambda f: nest_modules(f, 65, graph_module={"graph": 1}), "64 deep"),
    "deep modules": (lambda f: nest_modules(f, 100_000), "256 deep"),
    "deep expressions": (lambda f: nest_exprs(f, 300, 1), "256"),
    "doubling lists": (lambda f: returns(f, nest(f, 24, 2)), "expand"),
    "doubling modules": (lambda f: nest_modules(f, 100, width=2), "expand"),
    "doubling expressions": (lambda f: nest_exprs(f, 100, 2), "exprs["),
    "one long string, often": (
        lambda f: returns(f, nest(f, 2, 1000, {"string_value": "a" * 10_000})),
        "expand",
    ),
    "one long name, often": (many_users_of_a_long_name, "expand"),
    "sizes that overflow": (lambda f: f.tensors[0].sizes.extend([2**40, 2**40]), "overflow"),
    "a storage that overflows": (lambda f: setattr(f.storages[0], "size", 2**63), "overflow"),
    "a view out of bounds": (lambda f: setattr(f.tensors[0], "offset", 1), "its storage has"),
    "one entry, twice": (lambda f: f.storages.append(f.storages[0]), "also has the key"),
    "weights above": (weights_named("../w.safetensors"), "own folder"),
    "weights below": (weights_named("sub/w.safetensors"), "own folder"),
    "weights by an absolute path": (weights_named("/w.safetensors"), "own folder"),
}


@pytest.mark.parametrize("name", EDITS)
def test_a_bad_file_is_refused_in_little_memory(name, file, refusal):
    edit, cause = EDITS[name]
    edit(file)
    assert cause in refusal(file)


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


@pytest.mark.slow
def test_too_many_nodes_are_refused_in_little_memory(file, refusal):
    del file.graphs[0].nodes[1:]
    graph = file.graphs[0].SerializeToString() * 16_000_001
    file.modules[0].graph_module.graph = len(file.graphs)
    file.ClearField("end")
    field = b"\x7a" + varint(len(graph)) + graph
    end = type(file)(end=True).SerializePartialToString()
    assert "16000000 nodes" in refusal(file.SerializePartialToString() + field + end)


def test_a_graph_file_past_2_gib_is_refused_unread(capped, folder):
    with open(folder / "everything.fxir", "r+b") as sparse:
        sparse.truncate(2 << 30)
    assert "2 GiB" in capped("lint", folder / "everything.fxir", check=False).stderr


@pytest.mark.slow
def test_weights_past_2_gib_are_copied_in_little_memory(file, capped, folder):
    size = (2 << 30) + 4096
    header = f'{{"big":{{"dtype":"U8","shape":[{size}],"data_offsets":[0,{size}]}}}}'.encode()
    with open(folder / "big.safetensors", "wb") as sparse:
        sparse.write(len(header).to_bytes(8, "little") + header)
        sparse.seek(size - 3, 1)
        sparse.write(b"end")
    weights = add(file.weights_files, name="big.safetensors")
    storage = add(file.storages, size=size, weights_file=weights, key="big")
    tensor = add(file.tensors, storage=storage, dtype="uint8", sizes=[size])
    file.modules[0].buffers.add(name="big", value=add(file.constants, tensor=tensor))
    (folder / "big.fxir").write_bytes(file.SerializeToString())

    capped("opt", folder / "big.fxir", "-o", folder / "copy.fxir")
    (path,) = folder.glob("copy.*.safetensors")
    with safetensors.safe_open(path, "pt") as copy:
        assert bytes(copy.get_slice("big")[size - 4 :].tolist()) == b"\0end"
    path.unlink()
