# The tests of our own kernels under racecheck, which crashes in cuBLAS's and cuDNN's.
sanitize racecheck '*KernelsTest' --exclude-tag nvidia-kernels
sanitize racecheck CudaOpsTest --include-methodname '.*#(convert|plainAttention).*'
await_tests
