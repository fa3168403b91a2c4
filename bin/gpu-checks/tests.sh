# Every test tagged "gpu", a JVM for each module; a skipped test is a failure.
for module in "$root"/tests/classes/*; do
  start_tests "${module##*/}" "$root/bin/zero4j-gpu-tests" --scan-classpath "$module"
done
await_tests
