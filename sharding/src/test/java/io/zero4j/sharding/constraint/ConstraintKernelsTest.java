package io.zero4j.sharding.constraint;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.testing.KernelOracle;
import io.zero4j.sharding.optim.WeightConstraint;
import java.util.List;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

@Tag("gpu")
class ConstraintKernelsTest {
  @ParameterizedTest
  @CsvSource({"false, true, true", "true, false, true", "true, true, false"})
  void aPieceOfATensor(boolean first, boolean second, boolean third) {
    List<Boolean> summed = List.of(first, second, third);
    TensorSlices slices = new TensorSlices(List.of(7L, 50L, 9L), summed);
    KernelOracle.checkAll(
        1e-5,
        bench -> {
          Buffer values = bench.random(DataType.FP32, 2001, 1);
          Buffer squares = bench.zeros(DataType.FP32, slices.count());
          Buffer gradientFactor = bench.floats(DataType.FP32, 1);
          var bounds = new WeightConstraint.Norm(summed, 6, 15, 0.95f, 1e-6f);
          return List.of(
              new ConstraintOps.SliceSquares(slices, 500, values, squares),
              new ConstraintOps.BoundNorms(gradientFactor, bounds, slices, squares, 500, values),
              new ConstraintOps.ClearNegatives(gradientFactor, values));
        });
  }
}
