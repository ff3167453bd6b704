R"json({"name":"h100","bandwidth":3e12,"families":{"pointwise":{"overhead":1e-6},"matmul":{"operations_per_second":3e14}}})json"
