package io.zero4j.sharding.muon;

import io.zero4j.runtime.DataType;
import io.zero4j.runtime.testing.KernelOracle;
import java.util.List;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

@Tag("gpu")
class NewtonSchulzKernelsTest {
  @ParameterizedTest
  @CsvSource({"FP32, FP32, 37", "BF16, BF16, 264", "BF16, FP16, 300"})
  void theOpsBetweenTheGemms(DataType wire, DataType type, long side) {
    KernelOracle.checkAll(
        KernelOracle.tolerance(type) / 10,
        bench ->
            List.of(
                new NewtonSchulz.DivideByNorm(
                    bench.random(wire, side * side, 1),
                    bench.doubles(3, 4, 5),
                    bench.zeros(type, side * side)),
                new NewtonSchulz.GramPolynomial(
                    bench.random(type, side * side, 2),
                    bench.random(type, side * side, 3),
                    side,
                    2)));
  }
}
