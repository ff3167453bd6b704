"""torch's own passes give the same graph on fxir as on FX, with only the class names swapped."""

import operator
from unittest import mock

import pytest
import torch
from swapped_names import as_fx, swapped_in, torch_modules
from torch import fx, nn
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.passes.fake_tensor_prop import FakeTensorProp
from torch.nn import functional as F

import fxir

pytestmark = [
    pytest.mark.skipif(torch.__version__ < "2.14", reason="these passes are private to torch"),
    pytest.mark.filterwarnings("ignore"),
]
aten = torch.ops.aten
PASSES = []

OPTIMIZATION, TOOLS = "fx.experimental.optimization", "fx.passes.tools_common"
PRE_GRAD, POST_GRAD = "_inductor.fx_passes.pre_grad", "_inductor.fx_passes.post_grad"
MATCHER, FX_UTILS = "_inductor.pattern_matcher", "_inductor.fx_utils"
SPLIT, COMMON = "fx.passes.split_module", "fx.passes.utils.common"


def ported(make, *modules):
    """Registers run(the first module, gm, *inputs). It may return a new module, or plain data."""

    def register(run):
        PASSES.append(pytest.param(make, modules, run, id=run.__name__))

    return register


def outcome(make, run, modules, on_fxir):
    torch.manual_seed(0)
    gm, *inputs = make()
    subject = fxir.from_fx(gm) if on_fxir else gm
    with swapped_in(modules if on_fxir else []):
        result = run(modules[0], subject, *inputs)
    if isinstance(result, fx.GraphModule | fxir.GraphModule):
        subject, result = result, None
    gm = as_fx(subject)
    gm.recompile()
    graphs = {
        path: [(n.op, str(n.target), str(n.args), str(n.kwargs)) for n in each.graph.nodes]
        for path, each in gm.named_modules()
        if isinstance(each, fx.GraphModule)
    }
    layers = [
        type(gm.get_submodule(n.target)).__name__ for n in gm.graph.find_nodes(op="call_module")
    ]
    torch.manual_seed(1)
    return (graphs, layers, result), gm(*inputs)


# ---- The graphs.


def layers():
    inner = nn.Sequential(nn.Conv2d(4, 4, 1), nn.BatchNorm2d(4))
    model = nn.Sequential(
        nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Identity(), nn.ReLU(), nn.Dropout(), inner
    )
    model(torch.randn(4, 3, 8, 8))
    return fx.symbolic_trace(model.eval()), torch.randn(1, 3, 8, 8)


class Products(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.arange(16.0).view(4, 4))
        self.linear = nn.Linear(4, 4)

    def forward(self, a, b):
        summed = torch.matmul(a, self.weight) + torch.matmul(b, self.weight)
        return F.relu(self.linear(summed)) @ (self.weight + self.weight)


def products():
    return fx.symbolic_trace(Products().eval()), torch.randn(2, 4), torch.randn(2, 4)


def traced(function, *sizes):
    return lambda: (fx.symbolic_trace(function), *map(torch.randn, sizes))


def lowered(function, *sizes, mode="fake"):
    def make():
        inputs = list(map(torch.randn, sizes))
        return make_fx(function, tracing_mode=mode)(*inputs), *inputs

    return make


def exported(model, *sizes):
    def make():
        inputs = tuple(map(torch.randn, sizes))
        return torch.export.export(model().eval(), inputs).module(check_guards=False), *inputs

    return make


def repeats(x):
    return x.cos() * (x.sin().clone() + x.sin()).view(3, 4)


class Checked(nn.Module):
    def forward(self, x):
        return x[x > 0].float().sum() + x.nonzero().sum()


redundant = lowered(repeats, (3, 4), mode="symbolic")
joined = traced(lambda a, b: torch.cat([a, b], 1).view(-1).relu(), (2, 4), (2, 4))


# ---- torch.fx.experimental


@ported(layers, OPTIMIZATION)
def fuse(source, gm, x):
    return source.fuse(gm, no_trace=True)


@ported(layers, OPTIMIZATION)
def extract_subgraph(source, gm, x):
    first, *nodes, _ = gm.graph.nodes
    return source.extract_subgraph(gm, nodes[:2], [first], nodes[1:2])


@ported(products, "fx.experimental.merge_matmul", TOOLS)
def merge_matmul(source, gm, a, b):
    return source.merge_matmul(Products())


@ported(products, "fx.experimental.graph_gradual_typechecker")
def type_check(source, gm, a, b):
    gm = source.GraphTypeChecker({}, gm)
    return [str(gm.type_check_node(node)) for node in gm.traced.graph.find_nodes(op="placeholder")]


@ported(
    layers,
    "fx.experimental.accelerator_partitioner",
    "fx.passes.graph_manipulation",
    SPLIT,
    "fx.experimental.partitioner_utils",
)
def partition_by_size(source, gm, x):
    from torch.fx.experimental.partitioner_utils import Device, PartitionerConfig
    from torch.fx.passes.graph_manipulation import get_size_of_all_nodes

    get_size_of_all_nodes(gm, [x])
    config = PartitionerConfig([Device(f"d{i}", 3500, i) for i in range(4)])
    return source.Partitioner().partition_graph(gm, gm, config).module_with_submodules


@ported(products, "fx.experimental.normalize")
def normalize_arguments(source, gm, a, b):
    return source.NormalizeArgs(gm).transform()


@ported(products, "fx.experimental.schema_type_annotation")
def annotate_types(source, gm, a, b):
    return source.AnnotateTypesWithSchema(gm).transform()


@ported(layers, OPTIMIZATION)
def remove_dropout(source, gm, x):
    return source.remove_dropout(gm)


# ---- torch.fx.passes


@ported(redundant, "fx.passes.dialect.common.cse_pass")
def cse_pass(source, gm, x):
    return source.CSEPass()(gm).graph_module


@ported(redundant, TOOLS)
def legalize_graph(source, gm, x):
    return source.legalize_graph(gm)


@ported(redundant, TOOLS)
def stable_topological_sort(source, gm, x):
    return source.stable_topological_sort(gm)


@ported(joined, "fx.passes.graph_manipulation")
def replace_target_nodes_with(source, gm, a, b):
    source.replace_target_nodes_with(gm, "call_function", torch.cat, "call_function", torch.concat)


@ported(layers, SPLIT)
def split_module(source, gm, x):
    places = {node.name: place for place, node in enumerate(gm.graph.nodes)}
    return source.split_module(gm, None, lambda node: int(places[node.name] > 3))


@ported(products, SPLIT)
def split_module_with_weights(source, gm, a, b):
    places = {node.name: place for place, node in enumerate(gm.graph.nodes)}
    return source.split_module(gm, gm, lambda n: places[n.name] // 4, {}, keep_original_order=True)


@ported(products, "fx.passes.split_utils", COMMON, TOOLS)
def split_by_tags(source, gm, a, b):
    for place, node in enumerate(gm.graph.nodes):
        node.tag = "late" if place > 5 else "early"
    return source.split_by_tags(gm, ["early", "late"])


@ported(products, "fx.passes.infra.partitioner", "fx.passes.utils.fuser_utils", COMMON, TOOLS)
def partition_and_fuse(source, gm, a, b):
    support = mock.Mock(is_node_supported=lambda _, node: node.op == "call_function")
    return source.CapabilityBasedPartitioner(gm, support).partition_and_fuse()


@ported(layers, "fx.passes.shape_prop")
def shape_prop(source, gm, x):
    source.ShapeProp(gm).propagate(x)
    return [node.meta["tensor_meta"] for node in gm.graph.nodes]


@ported(products, "fx.passes.fake_tensor_prop")
def fake_tensor_prop(source, gm, a, b):
    mode = source.FakeTensorMode(allow_non_fake_inputs=True)
    source.FakeTensorProp(gm, mode).propagate(a, b)
    return [node.meta["val"].shape for node in gm.graph.nodes if node.op != "output"]


@ported(layers, "fx.passes.param_fetch")
def lift_lowering_attrs_to_nodes(source, gm, x):
    gm.add_submodule("2", nn.ReLU()), gm.add_submodule("4", nn.ReLU())
    source.lift_lowering_attrs_to_nodes(gm)
    return [sorted(node.attrs_for_lowering) for node in gm.graph.find_nodes(op="call_module")]


@ported(lowered(lambda x: (x + 1).view(-1).add(2).sin(), (2, 3)), "fx.passes.reinplace")
def reinplace(source, gm, x):
    return source.reinplace(gm, x)


@ported(traced(lambda x: x[0] + x[1], (2, 3)), "fx.passes.annotate_getitem_nodes")
def annotate_getitem_nodes(source, gm, x):
    next(iter(gm.graph.nodes)).type = tuple[int, float]
    source.annotate_getitem_nodes(gm.graph)
    return [node.type for node in gm.graph.nodes]


@ported(redundant, "fx.passes.infra.pass_manager")
def pass_manager(source, gm, x):
    def rename(module):
        for node in module.graph.find_nodes(op="call_function", target=aten.sin.default):
            node.target = aten.tan.default
        return source.PassResult(module, True)

    return source.PassManager([rename], run_checks_after_each_pass=True)(gm).graph_module


@ported(exported(Products, (2, 4), (2, 4)), "fx.passes.utils.source_matcher_utils")
def get_source_partitions(source, gm, a, b):
    return str(source.get_source_partitions(gm.graph, ["linear", "matmul"]))


@ported(joined, "fx.subgraph_rewriter", "fx.passes.utils.matcher_utils")
def replace_pattern(source, gm, a, b):
    return len(source.replace_pattern(gm, lambda x: x.view(-1).relu(), lambda x: x.flatten().abs()))


# ---- Inductor and AOTAutograd


@ported(layers, PRE_GRAD, OPTIMIZATION)
def fuse_conv_bn(source, gm, x):
    return source.fuse_conv_bn(gm)


@ported(layers, PRE_GRAD)
def remove_identity(source, gm, x):
    return source.remove_identity(gm)


@ported(joined, PRE_GRAD)
def sink_cat_after_pointwise(source, gm, a, b):
    return source.sink_cat_after_pointwise(gm)


@ported(
    traced(lambda x, w: F.linear(x, w).permute(0, 2, 1), (2, 3, 4), (5, 4)),
    PRE_GRAD,
    "fx.passes.shape_prop",
)
def linear_permute_fusion(source, gm, x, w):
    source.ShapeProp(gm).propagate(x, w)
    return source.linear_permute_fusion(gm)


@ported(layers, "_inductor.fx_passes.efficient_conv_bn_eval", MATCHER, FX_UTILS, PRE_GRAD)
def efficient_conv_bn_eval(source, gm, x):
    gm.add_submodule("5.1", nn.Identity())  # The pass only finds layers at the top.
    with torch._inductor.config.patch(efficient_conv_bn_eval_fx_passes=True):
        return source.efficient_conv_bn_eval_pass.apply(gm.graph)


@ported(redundant, POST_GRAD, MATCHER, FX_UTILS)
def remove_noop_ops(source, gm, x):
    source.remove_noop_ops(gm.graph)


@ported(redundant, POST_GRAD, MATCHER, FX_UTILS)
def reorder_for_locality(source, gm, x):
    source.reorder_for_locality(gm.graph)


@ported(redundant, POST_GRAD)
def view_to_reshape(source, gm, x):
    source.view_to_reshape(gm)


@ported(
    lowered(lambda x: (x + torch.zeros(3)) * torch.ones(3) - 1, 3),
    "_inductor.fx_passes.joint_graph",
    "_inductor.constant_folding",
    MATCHER,
    FX_UTILS,
)
def constant_fold_uniform_value(source, gm, x):
    source.constant_fold_uniform_value(gm)


@ported(exported(Products, (2, 4), (2, 4)), "_inductor.constant_folding")
def constant_fold(source, gm, a, b):
    source.constant_fold(gm)


@ported(lowered(lambda x: x.sin().cos() + 1, 3), MATCHER, FX_UTILS)
def replace_by_example(source, gm, x):
    def trace(function, args):
        traced = make_fx(function, tracing_mode="fake")(*args)
        return traced if isinstance(gm, fx.GraphModule) else fxir.from_fx(traced)

    patterns = source.PatternMatcherPass()
    inner = source.CallFunction(aten.sin.default, source.Arg())

    @source.register_graph_pattern(source.CallFunction(aten.cos.default, inner), pass_dict=patterns)
    def replace(match, x):
        match.replace_by_example(operator.neg, [x], trace)

    with torch._inductor.virtualized.V.set_fake_mode(
        next(iter(gm.graph.nodes)).meta["val"].fake_mode
    ):
        return patterns.apply(gm.graph)


@ported(redundant, "_functorch.compile_utils", MATCHER)
def fx_graph_cse(source, gm, x):
    gm.graph = source.fx_graph_cse(gm.graph)


def dynamo_like():
    gm, x = traced(split_and_join, (4, 4))()
    FakeTensorProp(gm).propagate(x)
    for node in gm.graph.nodes:
        node.meta["example_value"] = node.meta.pop("val")
    return gm, x


def split_and_join(x):
    parts = torch.split(x, 2, 1)
    return torch.cat([torch.tanh(parts[0]), torch.tanh(parts[1])], 1) + torch.cat(
        [parts[0], parts[1]], 1
    )


@ported(
    dynamo_like,
    PRE_GRAD,
    OPTIMIZATION,
    MATCHER,
    FX_UTILS,
    "_inductor.fx_passes.split_cat",
    "_inductor.fx_passes.group_batch_fusion",
    "_inductor.fx_passes.misc_patterns",
    "fx.passes.graph_transform_observer",
)
def pre_grad_passes(source, gm, x):
    names = ["normalization_pass", "merge_splits_pass", "split_cat_pass", "merge_getitem_cat_pass"]
    options = {name: {} for name in names} | {"batch_tanh": {"min_fuse_set_size": 2}}
    with torch._inductor.config.patch(pre_grad_fusion_options=options):
        return source.pre_grad_passes(gm, [x])


@ported(
    lowered(
        lambda x: torch.func.functionalize(lambda y: y.sin().index_put_((torch.arange(2),), y[:2]))(
            x
        ),
        4,
    ),
    "_inductor.fx_passes.reinplace",
    MATCHER,
    FX_UTILS,
)
def reinplace_inplaceable_ops(source, gm, x):
    with torch._inductor.virtualized.V.set_fake_mode(
        next(iter(gm.graph.nodes)).meta["val"].fake_mode
    ):
        source.reinplace_inplaceable_ops(torch._inductor.fx_utils.FakeTensorUpdater(gm), gm.graph)


@ported(
    lowered(
        lambda x: torch.softmax(x.to(torch.double).to(torch.half).float().view(3, 4) * 2, 1), (3, 4)
    ),
    "_inductor.fx_passes.joint_graph",
    "_inductor.constant_folding",
    POST_GRAD,
    MATCHER,
    FX_UTILS,
    "_inductor.fx_passes.replace_random",
    "fx.passes.graph_transform_observer",
)
def joint_patterns(source, gm, x):
    with torch._inductor.virtualized.V.set_fake_mode(
        next(iter(gm.graph.nodes)).meta["val"].fake_mode
    ):
        return [patterns.apply(gm.graph) for patterns in source.pass_patterns]


# ---- Export and quantization


@ported(
    exported(Checked, 8),
    "fx.passes.runtime_assert",
    "_export.passes._node_metadata_hook",
    "fx._utils",
    "fx.experimental.symbolic_shapes",
)
def insert_deferred_runtime_asserts(source, gm, x):
    shape_env = next(iter(gm.graph.nodes)).meta["val"].fake_mode.shape_env
    source.insert_deferred_runtime_asserts(gm, shape_env, "graph", export=True)


QUANTIZATION = [
    f"ao.quantization.fx.{name}"
    for name in (
        "prepare",
        "utils",
        "match_utils",
        "quantize_handler",
        "qconfig_mapping_utils",
        "_equalize",
        "graph_module",
    )
]


@ported(layers, *QUANTIZATION, "ao.quantization.utils", "ao.quantization.fx.convert")
def prepare_and_convert(source, gm, x):
    from torch.ao.quantization import get_default_qconfig_mapping
    from torch.ao.quantization.fx.convert import convert

    scopes = {node.name: ("", type(None)) for node in gm.graph.nodes}
    prepared = source.prepare(gm, get_default_qconfig_mapping(), False, scopes, (x,))
    prepared(x)
    return convert(prepared, is_reference=True)


@ported(exported(Checked, 8), "_export.passes.remove_runtime_assertions")
def remove_runtime_assertions(source, gm, x):
    return source._RemoveRuntimeAssertionsPass()(gm).graph_module


@ported(
    layers,
    "ao.quantization.fx.fuse",
    "ao.quantization.fx.fuse_handler",
    "ao.quantization.fx.match_utils",
    "ao.quantization.fx.utils",
)
def fuse_for_quantization(source, gm, x):
    return source.fuse(gm, False)


@pytest.mark.parametrize(("make", "names", "run"), PASSES)
def test_a_pass_of_torchs(make, names, run):
    modules = torch_modules(names)
    (theirs, want), (ours, got) = (outcome(make, run, modules, side) for side in (False, True))
    assert ours == theirs
    torch.testing.assert_close(got, want)
