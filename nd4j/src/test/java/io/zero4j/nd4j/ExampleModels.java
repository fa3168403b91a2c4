package io.zero4j.nd4j;

import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.function.Supplier;
import org.deeplearning4j.nn.conf.ComputationGraphConfiguration.GraphBuilder;
import org.deeplearning4j.nn.conf.ConvolutionMode;
import org.deeplearning4j.nn.conf.GradientNormalization;
import org.deeplearning4j.nn.conf.MultiLayerConfiguration;
import org.deeplearning4j.nn.conf.NeuralNetConfiguration;
import org.deeplearning4j.nn.conf.graph.MergeVertex;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.conf.layers.ConvolutionLayer;
import org.deeplearning4j.nn.conf.layers.GlobalPoolingLayer;
import org.deeplearning4j.nn.conf.layers.LSTM;
import org.deeplearning4j.nn.conf.layers.OutputLayer;
import org.deeplearning4j.nn.conf.layers.PoolingType;
import org.nd4j.linalg.activations.Activation;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.learning.config.AdaGrad;
import org.nd4j.linalg.learning.config.Nadam;
import org.nd4j.linalg.learning.config.Sgd;
import org.nd4j.linalg.lossfunctions.LossFunctions.LossFunction;

/** The architectures of four of DL4J's examples, at small sizes. */
final class ExampleModels {
  static final Map<String, Supplier<Parity>> BY_NAME =
      Map.of(
          "IrisClassifier", ExampleModels::iris,
          "MNISTAutoencoder", ExampleModels::autoencoder,
          "UCISequenceClassification", ExampleModels::sequenceClassifier,
          "ImdbReviewClassificationCNN", ExampleModels::sentenceClassifier);

  private ExampleModels() {}

  private static Parity parity(MultiLayerConfiguration conf, List<DataSet> batches) {
    return Parity.of(Parity.asGraph(conf), batches);
  }

  private static Parity iris() {
    NeuralNetConfiguration.Builder defaults = Nets.defaults().updater(new Sgd(0.1)).l2(1e-4);
    return parity(
        Nets.flat(defaults, Nets.dense(3).build(), Nets.dense(3).build(), Nets.output()),
        Nets.vectors());
  }

  private static Parity autoencoder() {
    return parity(
        Nets.flat(
            Nets.defaults().updater(new AdaGrad(0.05)).activation(Activation.RELU).l2(1e-4),
            Nets.dense(9).build(),
            Nets.dense(3).build(),
            Nets.dense(9).build(),
            new OutputLayer.Builder(LossFunction.MSE)
                .activation(Activation.RELU)
                .nOut(Nets.IN)
                .build()),
        Nets.vectors().stream()
            .map(each -> new DataSet(each.getFeatures(), each.getFeatures().dup()))
            .toList());
  }

  /** Each series has one label, at its end. */
  private static Parity sequenceClassifier() {
    List<DataSet> batches = Nets.sequences();
    for (DataSet each : batches) {
      each.setFeaturesMaskArray(null);
      each.getLabelsMaskArray().assign(0).getColumn(Nets.TIME - 1).assign(1);
    }
    return parity(
        Nets.recurrent(
            Nets.defaults()
                .updater(new Nadam())
                .gradientNormalization(GradientNormalization.ClipElementWiseAbsoluteValue)
                .gradientNormalizationThreshold(0.5),
            new LSTM.Builder().nOut(10).build()),
        batches);
  }

  /** Sentences are images of a word's vector in each row, with a mask over the rows. */
  private static Parity sentenceClassifier() {
    GraphBuilder graph =
        Nets.defaults()
            .activation(Activation.LEAKYRELU)
            .convolutionMode(ConvolutionMode.Same)
            .l2(1e-4)
            .graphBuilder()
            .addInputs("words");
    for (int words = 3; words <= 5; words++) {
      graph.addLayer(
          "of " + words,
          new ConvolutionLayer.Builder(words, Nets.IN).stride(1, Nets.IN).nOut(4).build(),
          "words");
    }
    graph
        .addVertex("all", new MergeVertex(), "of 3", "of 4", "of 5")
        .addLayer("most", new GlobalPoolingLayer.Builder(PoolingType.MAX).build(), "all")
        .addLayer("out", Nets.output(), "most")
        .setOutputs("out")
        .setInputTypes(InputType.convolutional(12, Nets.IN, 1));
    Random random = new Random(1);
    List<DataSet> batches = Nets.vectors();
    for (DataSet each : batches) {
      int rows = each.numExamples();
      int longest = 10 + random.nextInt(3);
      each.setFeatures(Nets.normal(random, rows, 1, longest, Nets.IN));
      each.setFeaturesMaskArray(
          RandomJob.lengths(rows, longest, random).reshape(rows, 1, longest, 1));
    }
    return Parity.of(graph.build(), batches);
  }
}
