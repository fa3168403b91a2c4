# The kernels' tests, GEMMs and attention included, under compute-sanitizer's memcheck.
sanitize memcheck '*KernelsTest'
apart=$attention_tests sanitize memcheck CudaOpsTest
sanitize memcheck FusedDropoutTest
await_tests
