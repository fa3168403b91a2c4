package io.zero4j.trainer.plan.time;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;
import static org.assertj.core.api.Assertions.withinPercentage;

import io.zero4j.engine.ZeroConfig;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.Region;
import io.zero4j.runtime.comm.Collective;
import io.zero4j.runtime.comm.Transfer;
import io.zero4j.runtime.device.Command;
import io.zero4j.runtime.device.Event;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.runtime.device.Stream;
import io.zero4j.runtime.dry.DryRunDevice;
import io.zero4j.runtime.op.Clear;
import io.zero4j.runtime.op.Op;
import io.zero4j.trainer.job.TrainingJob;
import io.zero4j.trainer.plan.cluster.Cluster;
import io.zero4j.trainer.plan.cluster.Figure;
import io.zero4j.trainer.plan.time.StepProfile.Part;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Schedules that are small enough to time by hand. */
class SimulationTest {
  private static final long GB = 1_000_000_000;
  private static final Cluster CLUSTER =
      Cluster.named("h100")
          .with(Figure.OP_OVERHEAD, 0)
          .with(Figure.LAUNCH, 0)
          .with(Figure.ELEMENTWISE, GB)
          .with(Figure.INSIDE_BANDWIDTH, GB)
          .with(Figure.MULTIPROCESSORS, 1 << 20);

  private final TaskGraph taskGraph = new TaskGraph();
  private final RankLocation location = DryRunDevice.location(2, 2, taskGraph);
  private final Stream compute = location.device().newStream("compute", false);
  private final Stream gather = location.device().newStream("gather", true);
  private final Stream reduce = location.device().newStream("reduce", true);

  @TempDir Path folder;

  private static Buffer buffer(long seconds) {
    return new Buffer(new Region(), 0, seconds * GB, DataType.UINT8);
  }

  private Op sending(long seconds) {
    return new Collective(location.world(), "sum", Transfer.allReduce(buffer(seconds)));
  }

  private StepProfile play(Cluster cluster, Runnable step) {
    taskGraph.stepEnded();
    step.run();
    List.of(compute, gather, reduce).forEach(Stream::synchronize);
    taskGraph.stepEnded();
    return Simulation.lastStep(
        taskGraph,
        new Costs(
            new Network(cluster, 2), 1, Map.of(Transfer.Kind.ALL_REDUCE, Network.Limits.NONE)));
  }

  @Test
  void onlyWhatComputeWaitsForIsExposed() {
    Event sent = location.device().newEvent();
    StepProfile step =
        play(
            CLUSTER,
            () -> {
              gather.launch(sending(3));
              gather.record(sent);
              compute.launch(new Clear(buffer(2)));
              compute.await(sent);
              compute.launch(new Clear(buffer(4)));
            });
    assertThat(step.seconds()).isCloseTo(7, within(1e-3));
    assertThat(step.communication()).isCloseTo(3, within(1e-3));
    assertThat(step.seconds(Part.COMMUNICATION)).isCloseTo(1, within(1e-3));
  }

  @Test
  void collectivesOnTwoStreamsShareTheLink() {
    StepProfile step =
        play(
            CLUSTER,
            () -> {
              gather.launch(sending(1));
              reduce.launch(sending(2));
            });
    assertThat(step.seconds()).isCloseTo(3, within(1e-3));
  }

  @Test
  void aCollectiveTakesItsSmsFromCompute() {
    StepProfile step =
        play(
            CLUSTER.with(Figure.MULTIPROCESSORS, 4),
            () -> {
              gather.launch(sending(4));
              compute.launch(new Clear(buffer(5)));
            });
    assertThat(step.seconds()).isCloseTo(6, within(1e-3));
  }

  @Test
  void aSlowHostStarvesTheDeviceUnlessItReplays() {
    Cluster slowHost = CLUSTER.with(Figure.LAUNCH, 2).with(Figure.REPLAY, 2);
    List<Command> commands = Collections.nCopies(5, new Command.Run(compute, new Clear(buffer(1))));
    assertThat(play(slowHost, () -> commands.forEach(Command::issue)).seconds(Part.IDLE))
        .isCloseTo(6, within(1e-3));
    assertThat(play(slowHost, location.device().instantiate(compute, commands)::launch).seconds())
        .isCloseTo(7, within(1e-3));
  }

  @Test
  void aLongAccumulationContinuesTheShortOnes() {
    ZeroConfig config =
        ZeroConfig.parse(
            """
            model: {preset: "gpt2-124m"}
            data: {format: "random", sequence_length: 64}
            train: {steps: 1}
            optimizer: {type: "AdamW"}
            train_micro_batch_size_per_gpu: 2
            zero_optimization: {stage: 3, stage3_max_reuse_distance: 0}
            """);
    double[] seconds =
        IntStream.of(5, 6, 7)
            .mapToObj(
                count ->
                    TrainingJob.of(config, 16, true)
                        .with(Map.of("gradient_accumulation_steps", count), 16))
            .mapToDouble(
                job -> new SimulatedRun(job, 8, 14).predict(Cluster.named("h100")).step().seconds())
            .toArray();
    assertThat(seconds[2] - seconds[1])
        .isPositive()
        .isCloseTo(seconds[1] - seconds[0], withinPercentage(1));
  }

  @Test
  void waitingForOtherRanksLowersTheRatesOfOpsAndNotOfLinks() {
    StepProfile predicted =
        new StepProfile(
            Map.of(Part.COMPUTE, 3.0, Part.UPDATE, 1.0, Part.COMMUNICATION, 2.0), 2, Map.of());
    Cluster paced = ClusterFit.pace(CLUSTER, predicted, 7);
    assertThat(paced.get(Figure.ELEMENTWISE)).isCloseTo(0.8 * GB, withinPercentage(0.1));
    assertThat(paced.get(Figure.INSIDE_BANDWIDTH)).isEqualTo(GB);
    assertThat(ClusterFit.pace(CLUSTER, predicted, 5).get(Figure.ELEMENTWISE)).isEqualTo(GB);
  }

  private RunTrace traceWithGeluAt(int microseconds) throws IOException {
    String event =
        "{\"ph\": \"X\", \"pid\": 1, \"name\": \"%s\", \"ts\": %d, \"dur\": %d, \"args\": {\"step\": %d, \"bytes\": %d, \"flops\": %d}}";
    List<String> events = new ArrayList<>();
    for (int step = 1; step <= 3; step++) {
      events.add(event.formatted("Decide", 1000 * step, 5, step, 0, 0));
      events.add(event.formatted("Gemm", 1000 * step + 10, 105, step, 0, GB));
      events.add(event.formatted("GeluForward", 1000 * step + microseconds, 505, step, GB, 0));
    }
    return new RunTrace(
        Files.writeString(folder.resolve("trace.json"), "{\"traceEvents\": " + events + "}"));
  }

  @Test
  void opsThatRanAtOnceAreNoticed() throws IOException {
    assertThat(traceWithGeluAt(100).overlapsCompute()).isTrue();
    assertThat(traceWithGeluAt(115).overlapsCompute()).isFalse();
  }

  @Test
  void opRatesAreFittedToATrace() throws IOException {
    RunTrace trace = traceWithGeluAt(200);
    Cluster fitted = ClusterFit.ops(CLUSTER, List.of(trace));
    assertThat(fitted.get(Figure.OP_OVERHEAD)).isCloseTo(5e-6, withinPercentage(0.1));
    assertThat(fitted.get(Figure.MATRIX)).isCloseTo(1e13, withinPercentage(0.1));
    assertThat(fitted.get(Figure.ELEMENTWISE)).isCloseTo(2e12, withinPercentage(0.1));
    assertThat(fitted.get(Figure.ATTENTION)).isEqualTo(CLUSTER.get(Figure.ATTENTION));
    assertThat(trace.medianStep().seconds()).isCloseTo(1e-3, withinPercentage(0.1));
  }
}
