// Written by tools/h100/fit.py.
R"json({
  "version": 1,
  "name": "h100",
  "bandwidth": 2.91e+12,
  "cache_bandwidth": 6.5e+12,
  "cache_bytes": 5.03e+07,
  "uncached_step": 2.23,
  "peak_flops": {"float64": 6.7e+13, "float32": 6.7e+13, "bfloat16": 9.89e+14, "float16": 9.89e+14, "float8_e4m3fn": 1.98e+15, "float8_e5m2": 1.98e+15, "int8": 1.98e+15, "qint8": 1.98e+15, "quint8": 1.98e+15},
  "families": {
    "pointwise": {"overhead": 1.43e-06, "operations_per_second": 1.08e+12},
    "cast": {"overhead": 2.32e-06, "operations_per_second": 3.59e+11},
    "strided": {"overhead": 1.69e-06, "operations_per_second": 3.89e+11},
    "transposing": {"overhead": 1.31e-06, "operations_per_second": 1.26e+11},
    "concat": {"overhead": 1.63e-06, "operations_per_second": 1.62e+12},
    "reduce": {"overhead": 2.66e-06, "operations_per_second": 8.9e+12, "steps_per_second": 4.66e+09},
    "softmax": {"overhead": 3.47e-06, "operations_per_second": 4.68e+11},
    "layer_norm": {"overhead": 3.07e-06, "operations_per_second": 7.62e+11, "steps_per_second": 1.02e+09},
    "batch_norm": {"overhead": 5.59e-06, "operations_per_second": 4.18e+11, "steps_per_second": 6.37e+09},
    "pool": {"overhead": 2.3e-06, "operations_per_second": 5.7e+11},
    "matmul": {"overhead": 2.52e-06, "operations_per_second": 3.71e+14, "steps_per_second": 8.78e+08, "slowdown": {"float32": 15, "float64": 15}},
    "matmul_unaligned": {"overhead": 1.38e-06, "operations_per_second": 1.1e+14, "steps_per_second": 1.88e+08, "slowdown": {"float32": 2, "float64": 15}},
    "attention": {"overhead": 7.14e-06, "operations_per_second": 2.2e+14, "slowdown": {"float32": 15, "float64": 15}},
    "conv": {"overhead": 1.74e-06, "operations_per_second": 4.72e+14, "steps_per_second": 4.37e+08, "slowdown": {"float32": 2, "float64": 15}},
    "conv_thin": {"overhead": 8.89e-07, "operations_per_second": 1.68e+13},
    "conv_grouped": {"overhead": 2.06e-06, "operations_per_second": 2.69e+13},
    "conv_depthwise": {"overhead": 3.09e-06, "operations_per_second": 1.44e+12, "steps_per_second": 3.78e+11},
    "relayout": {"overhead": 2.13e-06, "operations_per_second": 3.6e+11}
  }
}
)json"
