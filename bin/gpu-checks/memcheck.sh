# The kernels' tests, GEMMs and attention included, under compute-sanitizer's memcheck.
sanitize memcheck '*KernelsTest'
sanitize memcheck CudaOpsTest
sanitize memcheck FusedDropoutTest
await_tests
