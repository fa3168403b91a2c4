package org.example;

import io.zero4j.engine.Zero;
import io.zero4j.engine.ZeroConfig;
import io.zero4j.nd4j.ShardedNetwork;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.lang.ref.Reference;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import org.deeplearning4j.nn.conf.MultiLayerConfiguration;
import org.deeplearning4j.nn.conf.NeuralNetConfiguration;
import org.deeplearning4j.nn.conf.layers.DenseLayer;
import org.deeplearning4j.nn.conf.layers.OutputLayer;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.nd4j.linalg.activations.Activation;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.learning.config.Adam;
import org.nd4j.linalg.lossfunctions.LossFunctions.LossFunction;

/**
 * Compares plain DL4J with the wrapper on an MLP of 100M parameters, with Adam at batch 32 for each
 * rank. Every case runs in a JVM of its own, with this one's flags. It needs Linux and 8 GB.
 */
public final class MlpBenchmark {
  private static final int WIDTH = 2048;
  private static final int LAYERS = 24;
  private static final int BATCH = 32;
  private static final int WARM_UP_STEPS = 3;
  private static final String RESULT = "result ";

  private record Result(double stepMillis, double cpuMillis, double peakGigabytes) {}

  private MlpBenchmark() {}

  public static void main(String[] arguments) throws IOException {
    if (arguments.length == 3) {
      measure(
          arguments[0].equals("sharded"),
          Integer.parseInt(arguments[1]),
          Integer.parseInt(arguments[2]));
      return;
    }
    Result plain = inNewJvm("plain", 1, 7);
    Result sharded = inNewJvm("sharded", 1, 7);
    Result replicas = inNewJvm("plain", 4, 1);
    Result ranks = inNewJvm("sharded", 4, 1);
    System.out.printf(
        "one rank is %.2f times as fast as plain fit (%.2f by CPU time)%n4 ranks at stage 3 hold %.2f of the memory of 4 replicas%n",
        plain.stepMillis / sharded.stepMillis,
        plain.cpuMillis / sharded.cpuMillis,
        ranks.peakGigabytes / replicas.peakGigabytes);
  }

  private static Result inNewJvm(String kind, int ranks, int steps) throws IOException {
    List<String> command = new ArrayList<>();
    command.add(Path.of(System.getProperty("java.home"), "bin", "java").toString());
    command.addAll(ManagementFactory.getRuntimeMXBean().getInputArguments());
    command.addAll(
        List.of(
            "-cp",
            System.getProperty("java.class.path"),
            MlpBenchmark.class.getName(),
            kind,
            "" + ranks,
            "" + steps));
    Process process = new ProcessBuilder(command).redirectErrorStream(true).start();
    String output = new String(process.getInputStream().readAllBytes(), StandardCharsets.UTF_8);
    String line =
        output
            .lines()
            .filter(each -> each.startsWith(RESULT))
            .findFirst()
            .orElseThrow(() -> new IOException("the case failed:\n" + output));
    double[] figures =
        Arrays.stream(line.split(" ")).skip(1).mapToDouble(Double::parseDouble).toArray();
    System.out.printf(
        "%-7s x%d: %6.0f ms a step, %6.0f ms of CPU, %.2f GB resident at most%n",
        kind, ranks, figures[0], figures[1], figures[2]);
    return new Result(figures[0], figures[1], figures[2]);
  }

  private static void measure(boolean sharded, int ranks, int steps) throws IOException {
    double[] wall = new double[steps];
    double[] cpu = new double[steps];
    List<MultiLayerNetwork> alive = Collections.synchronizedList(new ArrayList<>());
    Zero.spawn(
        ranks,
        rank -> {
          MultiLayerNetwork net =
              sharded
                  ? ShardedNetwork.of(mlp(), ZeroConfig.builder().stage(3).build(), rank)
                  : new MultiLayerNetwork(mlp());
          net.init();
          alive.add(net);
          DataSet batch = new DataSet(Nd4j.randn(BATCH, WIDTH), Nd4j.randn(BATCH, WIDTH));
          for (int step = -WARM_UP_STEPS; step < steps; step++) {
            long start = System.nanoTime();
            long cpuStart = cpuMillis();
            net.fit(batch);
            // A wrapper's fit may return before the step ends, and the score waits for it.
            net.score();
            if (step >= 0 && rank.index() == 0) {
              wall[step] = (System.nanoTime() - start) / 1e6;
              cpu[step] = cpuMillis() - cpuStart;
            }
          }
          if (sharded) {
            net.close();
          }
        });
    System.out.println(RESULT + median(wall) + " " + median(cpu) + " " + peakGigabytes());
    // Plain replicas must all be there at once, as they would be in training.
    Reference.reachabilityFence(alive);
  }

  private static MultiLayerConfiguration mlp() {
    NeuralNetConfiguration.ListBuilder layers =
        new NeuralNetConfiguration.Builder()
            .seed(1)
            .updater(new Adam(1e-4))
            .activation(Activation.TANH)
            .list();
    for (int layer = 1; layer < LAYERS; layer++) {
      layers.layer(new DenseLayer.Builder().nIn(WIDTH).nOut(WIDTH).build());
    }
    return layers
        .layer(
            new OutputLayer.Builder(LossFunction.MSE)
                .nIn(WIDTH)
                .nOut(WIDTH)
                .activation(Activation.IDENTITY)
                .build())
        .build();
  }

  private static long cpuMillis() {
    return ProcessHandle.current().info().totalCpuDuration().orElseThrow().toMillis();
  }

  private static double median(double[] values) {
    return Arrays.stream(values).sorted().toArray()[values.length / 2];
  }

  private static double peakGigabytes() throws IOException {
    String line =
        Files.readAllLines(Path.of("/proc/self/status")).stream()
            .filter(each -> each.startsWith("VmHWM"))
            .findFirst()
            .orElseThrow();
    return Long.parseLong(line.replaceAll("\\D", "")) * 1024 / 1e9;
  }
}
