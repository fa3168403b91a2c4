package io.zero4j.graph.compile;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.runtime.memory.Placement;
import io.zero4j.runtime.op.Clear;
import io.zero4j.runtime.op.Copy;
import io.zero4j.sharding.schedule.Lane;
import io.zero4j.sharding.schedule.Lanes;
import java.util.ArrayList;
import java.util.DoubleSummaryStatistics;
import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * How many tokens each layer's experts got in a step. The host may be a step ahead, so the counts
 * reach it through two pinned buffers in turn.
 */
public final class ExpertLoad {
  private final int experts;
  private final Buffer counts;
  private final List<Buffer> pinned;
  private long sent;
  private long received;

  public ExpertLoad(int layers, int experts, MemoryArena arena) {
    this.experts = experts;
    long size = (long) layers * experts;
    counts = arena.reserve(Category.BUFFERS, DataType.FP32, size);
    pinned =
        Stream.generate(
                () -> arena.reserve(Placement.STAGING, Category.BUFFERS, DataType.FP32, size))
            .limit(2)
            .toList();
  }

  /** On the device: what training passes add to. */
  public Buffer counts() {
    return counts;
  }

  /** Starts the copy of a step that has just been issued, and counts the next from zero. */
  public void send(Lanes lanes) {
    lanes.issue(Lane.COMPUTE, new Copy(counts, pinned.get((int) (sent++ % 2))));
    lanes.issue(Lane.COMPUTE, new Clear(counts));
  }

  /**
   * Waits for the oldest step that was sent, and gives for each layer its busiest expert's tokens
   * over the mean: 1 where the load is even.
   */
  public List<Double> receive(Lanes lanes) {
    Buffer onHost = pinned.get((int) (received++ % 2));
    lanes.awaitOnHost(onHost);
    List<Double> imbalance = new ArrayList<>();
    float[] layer = new float[experts];
    for (long first = 0; first < onHost.elements(); first += experts) {
      onHost.read(first, layer, 0, experts);
      DoubleSummaryStatistics load =
          IntStream.range(0, experts).mapToDouble(expert -> layer[expert]).summaryStatistics();
      imbalance.add(load.getMax() / load.getAverage());
    }
    return imbalance;
  }
}
