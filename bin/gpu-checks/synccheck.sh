# The tests of our own kernels under synccheck.
sanitize synccheck '*KernelsTest'
sanitize synccheck CudaOpsTest --include-methodname '.*#(convert|plainAttention).*'
await_tests
