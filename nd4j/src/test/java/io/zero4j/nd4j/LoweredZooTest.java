package io.zero4j.nd4j;

import io.zero4j.engine.Zero;
import org.deeplearning4j.nn.conf.layers.ActivationLayer;
import org.deeplearning4j.nn.conf.layers.Layer;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.nd4j.linalg.activations.impl.ActivationSoftPlus;

/**
 * The zoo's own networks, made narrow. {@code bin/gpu-check zoo} takes them at their full widths.
 */
class LoweredZooTest {
  @ParameterizedTest
  @CsvSource({"LeNet, 3", "AlexNet, 1", "VGG16, 1", "ResNet50, 1", "Darknet19, 1", "TinyYOLO, 3"})
  void aStepEndsWherePlainFitDoes(String name, int ranks) {
    Parity plain =
        ZooModels.parity(name, 16, name.equals("ResNet50") ? LoweredZooTest::smooth : _ -> {});
    Zero.spawn(ranks, rank -> plain.assertMatches(rank, 1e-3));
  }

  /** Of a million ReLUs, some fall the other way, and each moves the gradient by up to 1%. */
  private static void smooth(Layer layer) {
    if (layer instanceof ActivationLayer activation) {
      activation.setActivationFn(new ActivationSoftPlus());
    }
  }
}
