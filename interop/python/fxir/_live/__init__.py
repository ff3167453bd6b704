"""The torch objects that a `fxir.GraphModule` hands out, kept in step with its table."""
