package io.zero4j.nd4j.program;

import io.zero4j.graph.Dag;
import io.zero4j.graph.Shape;
import io.zero4j.graph.Units;
import io.zero4j.graph.Value;
import io.zero4j.graph.compile.CompiledGraph;
import io.zero4j.graph.compile.InputLayout;
import io.zero4j.graph.rewrite.Rewrites;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.sharding.Unit;
import io.zero4j.sharding.program.MicroBatch;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.jspecify.annotations.Nullable;
import org.nd4j.linalg.dataset.api.MultiDataSet;

/** One pass over one shape of batch, with its memory planned. */
final class PlannedPass {
  final Lowerable.Request request;
  final List<Shape> outputs;
  private final InputLayout layout;
  private final CompiledGraph graph;
  private final Map<String, Feed> feeds;
  private @Nullable PassMemory placedIn;
  private CompiledGraph.@Nullable Bound placed;

  PlannedPass(Lowerable model, Lowerable.Request request, Units units, DataType type) {
    this.request = request;
    LoweredGraph lowered = model.lower(request);
    Dag described = Dag.of(lowered.result());
    Dag fused = Rewrites.last(Rewrites.standard(described), units, type);
    Dag dag = keepsOrder(fused, units) ? fused : described;
    outputs = lowered.outputs();
    layout = new InputLayout(request.rows(), List.of(dag));
    graph = new CompiledGraph(dag, units, type, layout, request.purpose() == Purpose.TRAINING);
    feeds = new HashMap<>(lowered.feeds());
    feeds.keySet().retainAll(layout.shapes().keySet());
  }

  /**
   * A fusion may join layers of two units, or move one past another, but the engine's order is
   * fixed.
   */
  private static boolean keepsOrder(Dag graph, Units units) {
    int latest = 0;
    for (Value value : graph.values()) {
      List<Unit> used = value.node().parameters().stream().map(units::unitOf).distinct().toList();
      int place = used.isEmpty() ? latest : units.all().indexOf(used.getFirst());
      if (used.size() > 1 || place < latest) {
        return false;
      }
      latest = place;
    }
    return true;
  }

  long inputWords() {
    return layout.words();
  }

  long workingBytes() {
    return graph.bytes();
  }

  /** Throws {@link BadInputException} if the batch holds numbers that do not fit. */
  void check(MultiDataSet batch) {
    feeds.values().forEach(feed -> feed.check(batch));
  }

  /** Starts a batch on its way to the device. The seed and the first sample decide its dropout. */
  void load(PassMemory memory, @Nullable MultiDataSet batch, long seed, long firstSample) {
    memory.load(
        layout.words(),
        pinned -> {
          feeds.forEach((name, feed) -> feed.write(batch, layout.values(name, pinned)));
          layout.writeKeys(pinned, BatchShape.rowsOf(batch), seed, firstSample);
        });
  }

  /** Issues it, and returns its result unless that is a loss. */
  Optional<Buffer> run(PassMemory memory, MicroBatch batch) {
    if (placed == null || !memory.equals(placedIn)) {
      placed = graph.in(memory.working, memory.input);
      placedIn = memory;
    }
    return placed.run(batch);
  }
}
