"""The public functions on a `GraphModule`: each checks its arguments and calls the C++ library."""
