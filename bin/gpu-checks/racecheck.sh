# The tests of our own kernels under racecheck, which crashes in cuBLAS's.
sanitize racecheck '*KernelsTest'
sanitize racecheck CudaOpsTest --include-methodname '.*#(convert|plainAttention).*'
await_tests
