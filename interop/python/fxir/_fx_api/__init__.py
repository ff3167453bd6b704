"""The part of torch.fx's API that is in Python. Importing it completes the native classes."""

from fxir._fx_api import graph, node, private_names  # noqa: F401
