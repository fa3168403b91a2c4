package io.zero4j.nd4j;

import io.zero4j.engine.Zero;
import java.util.Set;
import java.util.TreeSet;
import org.deeplearning4j.nn.conf.layers.ActivationLayer;
import org.deeplearning4j.nn.conf.layers.Layer;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;
import org.nd4j.linalg.activations.impl.ActivationSoftPlus;

/**
 * The zoo's own networks, made narrow. {@code bin/gpu-check zoo} takes them at their full widths.
 */
class LoweredZooTest {
  @ParameterizedTest
  @ValueSource(
      strings = {
        "LeNet",
        "AlexNet",
        "VGG16",
        "VGG19",
        "Darknet19",
        "TinyYOLO",
        "YOLO2",
        "SqueezeNet",
        "UNet",
        "TextGenerationLSTM"
      })
  void aModelOfTheZooEndsWherePlainFitDoes(String name) {
    assertMatchesOnOneRankAndThree(ZooModels.parity(name, 16, _ -> {}));
  }

  @Test
  void soDoesResNet50() {
    assertMatchesOnOneRankAndThree(ZooModels.parity("ResNet50", 16, LoweredZooTest::smooth));
  }

  @Test
  void soDoesFaceNetOnTheOneRankThatItsCentresAllow() {
    Parity plain = ZooModels.parity("FaceNetNN4Small2", 16, _ -> {});
    Zero.spawn(1, rank -> plain.assertMatches(rank, 1e-3));
  }

  static Set<String> examples() {
    return new TreeSet<>(ExampleModels.BY_NAME.keySet());
  }

  @ParameterizedTest
  @MethodSource("examples")
  void soDoesAModelOfTheExamples(String name) {
    assertMatchesOnOneRankAndThree(ExampleModels.BY_NAME.get(name).get());
  }

  private static void assertMatchesOnOneRankAndThree(Parity plain) {
    Zero.spawn(1, rank -> plain.assertMatches(rank, 1e-3));
    Zero.spawn(3, rank -> plain.assertMatches(rank, 1e-3));
  }

  /** Of a million ReLUs, some fall the other way, and each moves the gradient by up to 1%. */
  private static void smooth(Layer layer) {
    if (layer instanceof ActivationLayer activation) {
      activation.setActivationFn(new ActivationSoftPlus());
    }
  }
}
