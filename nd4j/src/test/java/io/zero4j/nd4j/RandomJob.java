package io.zero4j.nd4j;

import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.Random;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.deeplearning4j.nn.conf.BackpropType;
import org.deeplearning4j.nn.conf.CNN2DFormat;
import org.deeplearning4j.nn.conf.MultiLayerConfiguration;
import org.deeplearning4j.nn.conf.RNNFormat;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.conf.layers.CnnLossLayer;
import org.deeplearning4j.nn.conf.layers.Layer;
import org.deeplearning4j.nn.conf.layers.OutputLayer;
import org.deeplearning4j.nn.conf.layers.RnnLossLayer;
import org.deeplearning4j.nn.conf.layers.RnnOutputLayer;
import org.deeplearning4j.nn.layers.recurrent.TimeDistributedLayer;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.learning.config.Sgd;

/** A random network over rows, images or series, and batches of changing rows and lengths. */
record RandomJob(MultiLayerConfiguration conf, List<DataSet> batches) {
  private static final List<Integer> ROWS = List.of(7, 4, 2);

  /** Empty where plain DL4J fails on the layers that were drawn, as on one draw in five. */
  static Optional<RandomJob> thatDl4jTrains(long seed) {
    try {
      RandomJob job = of(seed);
      MultiLayerNetwork plain = Nets.plain(job.conf);
      plain.fit(Nets.iterator(job.batches));
      return Optional.of(job)
          .filter(_ -> Double.isFinite(plain.score(job.batches.getFirst().copy())));
    } catch (RuntimeException ofDl4j) {
      return Optional.empty();
    }
  }

  static RandomJob of(long seed) {
    Random random = new Random(seed);
    RandomLayers draw = new RandomLayers(random);
    List<Layer> layers = new ArrayList<>();
    InputType input = InputType.feedForward(Nets.IN);
    boolean truncated = false;
    switch (random.nextInt(5)) {
      case 0 -> add(layers, draw::overRows, random);
      case 1, 2 -> {
        int ending = random.nextInt(4);
        // DL4J scores a CnnLossLayer as if its channels came first.
        input =
            InputType.convolutional(
                9, 8, 2, ending == 0 ? CNN2DFormat.NCHW : draw.oneOf(CNN2DFormat.values()));
        add(layers, draw::overImages, random);
        switch (ending) {
          case 0 -> layers.add(draw.scoring(new CnnLossLayer.Builder()));
          case 1 -> layers.add(draw.globalPooling());
          default -> {}
        }
      }
      default -> {
        truncated = random.nextInt(6) == 0;
        boolean channelsLast = !truncated && random.nextInt(4) == 0;
        input = InputType.recurrent(Nets.IN, channelsLast ? RNNFormat.NWC : RNNFormat.NCW);
        add(layers, truncated ? draw::recurrent : draw::overTime, random);
        if (truncated || random.nextBoolean()) {
          layers.add(
              draw.scoring(draw.oneOf(new RnnOutputLayer.Builder(), new RnnLossLayer.Builder())));
        } else {
          if (random.nextInt(3) == 0) {
            layers.add(draw.resampling());
          }
          layers.add(draw.seriesToRow());
        }
      }
    }
    if (!layers.getLast().getClass().getSimpleName().matches(".*(Loss|Output)Layer")) {
      if (random.nextBoolean()) {
        layers.add(draw.overRows());
      }
      layers.add(draw.scoring(new OutputLayer.Builder()));
    }
    MultiLayerConfiguration conf =
        Nets.defaults()
            .seed(seed)
            .updater(new Sgd(0.05))
            .list(layers.toArray(Layer[]::new))
            .setInputType(input)
            .backpropType(truncated ? BackpropType.TruncatedBPTT : BackpropType.Standard)
            .tBPTTLength(truncated ? 3 : 20)
            .build();
    return new RandomJob(conf, batches(Nets.plain(conf), input, random));
  }

  private static void add(List<Layer> layers, Supplier<Layer> draw, Random random) {
    Stream.generate(draw).limit(1 + random.nextInt(3)).forEach(layers::add);
  }

  private static List<DataSet> batches(MultiLayerNetwork plain, InputType input, Random random) {
    // DL4J gives the rows of a TimeDistributed layer each other's mask.
    boolean masksFeatures =
        random.nextBoolean()
            && Stream.of(plain.getLayers()).noneMatch(TimeDistributedLayer.class::isInstance);
    boolean masksLabels = random.nextBoolean();
    List<DataSet> batches = new ArrayList<>();
    for (int rows : ROWS) {
      long[] shape = input.getShape(true);
      shape[0] = rows;
      int steps = 4 + random.nextInt(3);
      INDArray mask = null;
      if (input instanceof InputType.InputTypeRecurrent series) {
        shape =
            series.getFormat() == RNNFormat.NWC
                ? new long[] {rows, steps, Nets.IN}
                : new long[] {rows, Nets.IN, steps};
        mask = masksFeatures ? lengths(rows, steps, random) : null;
      }
      INDArray features = Nets.normal(random, shape).dup(random.nextBoolean() ? 'c' : 'f');
      INDArray output = plain.output(features.dup());
      INDArray labels = Nets.normal(random, output.shape()).gt(0).castTo(DataType.FLOAT);
      boolean overTime = output.rank() == 3;
      batches.add(
          new DataSet(
              features,
              labels,
              mask,
              masksLabels && overTime ? lengths(rows, steps, random) : null));
    }
    return batches;
  }

  static INDArray lengths(int rows, int steps, Random random) {
    INDArray mask = Nd4j.zeros(rows, steps);
    for (int row = 0; row < rows; row++) {
      for (int step = 1 + random.nextInt(steps - 1); step >= 0; step--) {
        mask.putScalar(row, step, 1);
      }
    }
    return mask;
  }
}
