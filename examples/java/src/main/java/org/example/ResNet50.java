package org.example;

import java.util.List;
import org.deeplearning4j.nn.conf.ComputationGraphConfiguration;
import org.deeplearning4j.nn.conf.ComputationGraphConfiguration.GraphBuilder;
import org.deeplearning4j.nn.conf.NeuralNetConfiguration;
import org.deeplearning4j.nn.conf.graph.ElementWiseVertex;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.conf.layers.ActivationLayer;
import org.deeplearning4j.nn.conf.layers.BatchNormalization;
import org.deeplearning4j.nn.conf.layers.ConvolutionLayer;
import org.deeplearning4j.nn.conf.layers.GlobalPoolingLayer;
import org.deeplearning4j.nn.conf.layers.OutputLayer;
import org.deeplearning4j.nn.conf.layers.PoolingType;
import org.deeplearning4j.nn.conf.layers.SubsamplingLayer;
import org.deeplearning4j.nn.weights.WeightInit;
import org.nd4j.linalg.activations.Activation;
import org.nd4j.linalg.learning.config.Adam;
import org.nd4j.linalg.lossfunctions.LossFunctions.LossFunction;

/** torchvision's ResNet-50, in plain DL4J. */
final class ResNet50 {
  static final int SIZE = 224;
  static final int CLASSES = 1000;

  private static final List<Integer> BLOCKS = List.of(3, 4, 6, 3);

  private final GraphBuilder graph =
      new NeuralNetConfiguration.Builder()
          .seed(1)
          .updater(new Adam(1e-4))
          .weightInit(WeightInit.RELU)
          .activation(Activation.IDENTITY)
          .graphBuilder()
          .addInputs("image")
          .setInputTypes(InputType.convolutional(SIZE, SIZE, 3));

  private ResNet50() {}

  static ComputationGraphConfiguration configuration() {
    return new ResNet50().build();
  }

  private ComputationGraphConfiguration build() {
    String last = "pool";
    graph.addLayer(
        last,
        new SubsamplingLayer.Builder(PoolingType.MAX)
            .kernelSize(3, 3)
            .stride(2, 2)
            .padding(1, 1)
            .build(),
        relu(normalized("stem", "image", 64, 7, 2)));
    for (int stage = 0; stage < BLOCKS.size(); stage++) {
      for (int block = 0; block < BLOCKS.get(stage); block++) {
        int stride = stage > 0 && block == 0 ? 2 : 1;
        last = bottleneck("layer" + stage + "-" + block, last, 64 << stage, stride, block == 0);
      }
    }
    return graph
        .addLayer("mean", new GlobalPoolingLayer.Builder(PoolingType.AVG).build(), last)
        .addLayer(
            "classes",
            new OutputLayer.Builder(LossFunction.MCXENT)
                .nOut(CLASSES)
                .activation(Activation.SOFTMAX)
                .build(),
            "mean")
        .setOutputs("classes")
        .build();
  }

  private String bottleneck(String name, String input, int width, int stride, boolean projects) {
    String branch = relu(normalized(name + "-a", input, width, 1, 1));
    branch = relu(normalized(name + "-b", branch, width, 3, stride));
    branch = normalized(name + "-c", branch, 4 * width, 1, 1);
    String shortcut =
        projects ? normalized(name + "-shortcut", input, 4 * width, 1, stride) : input;
    graph.addVertex(name, new ElementWiseVertex(ElementWiseVertex.Op.Add), branch, shortcut);
    return relu(name);
  }

  private String normalized(String name, String input, int channels, int kernel, int stride) {
    graph.addLayer(
        name + "-conv",
        new ConvolutionLayer.Builder(kernel, kernel)
            .stride(stride, stride)
            .padding(kernel / 2, kernel / 2)
            .nOut(channels)
            .hasBias(false)
            .build(),
        input);
    graph.addLayer(name, new BatchNormalization.Builder().build(), name + "-conv");
    return name;
  }

  private String relu(String input) {
    graph.addLayer(input + "-relu", new ActivationLayer(Activation.RELU), input);
    return input + "-relu";
  }
}
