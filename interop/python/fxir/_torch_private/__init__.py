"""Every use of torch's private API, so that a new torch needs changes here alone."""

from fxir._torch_private.admission import *
from fxir._torch_private.codegen import *
from fxir._torch_private.compile import *
from fxir._torch_private.export import *
from fxir._torch_private.fake_calls import *
from fxir._torch_private.graph_internals import *
from fxir._torch_private.inductor import *
from fxir._torch_private.modules import *
from fxir._torch_private.nodes import *
from fxir._torch_private.operators import *
from fxir._torch_private.programs import *
from fxir._torch_private.provenance import *
from fxir._torch_private.pytree_names import *
from fxir._torch_private.script import *
from fxir._torch_private.source import *
from fxir._torch_private.symbolic import *
from fxir._torch_private.tensors import *
