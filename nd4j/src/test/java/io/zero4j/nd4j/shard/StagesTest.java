package io.zero4j.nd4j.shard;

import static org.assertj.core.api.Assertions.assertThat;

import io.zero4j.engine.Zero;
import io.zero4j.engine.ZeroConfig;
import io.zero4j.nd4j.standin.AdoptedArrays;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.learning.config.Adam;

class StagesTest {
  private static double bytesForEachWeight(int stage) {
    double[] bytes = new double[1];
    Zero.spawn(
        4,
        rank -> {
          Map<String, INDArray> arrays = new LinkedHashMap<>();
          IntStream.range(0, 24).forEach(layer -> arrays.put("w" + layer, Nd4j.zeros(1 << 17)));
          ZeroConfig config =
              ZeroConfig.builder()
                  .stage(stage)
                  .set("zero_optimization.reduce_bucket_size", 0)
                  .build();
          try (AdoptedArrays adopted = new AdoptedArrays(new Adam(), arrays, config, rank)) {
            bytes[0] =
                adopted.shards().engine().diagnostics().footprint().deviceBytes()
                    / (24.0 * (1 << 17));
          }
        });
    return bytes[0];
  }

  /** Adam on 4 ranks: 4 bytes of weight, 4 of gradient and 8 of moments, and then a few slots. */
  @Test
  void eachStageFreesWhatItShould() {
    assertThat(bytesForEachWeight(1)).isBetween(4 + 4 + 2.0, 10.5);
    assertThat(bytesForEachWeight(2)).isBetween(4 + 1 + 2.0, 7.5);
    assertThat(bytesForEachWeight(3)).isBetween(1 + 1 + 2.0, 5.5);
  }
}
