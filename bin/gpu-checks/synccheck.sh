# The tests of our own kernels under synccheck.
sanitize synccheck '*KernelsTest' --exclude-tag nvidia-kernels
sanitize synccheck CudaOpsTest --include-methodname '.*#(convert|plainAttention).*'
await_tests
