package io.zero4j.graph.compile;

import io.zero4j.graph.Dag;
import io.zero4j.graph.Shape;
import io.zero4j.graph.Value;
import io.zero4j.graph.node.DropoutSite;
import io.zero4j.graph.node.Input;
import io.zero4j.graph.node.Stochastic;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.host.CounterRng;
import io.zero4j.runtime.memory.Sizes;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/**
 * All that differs between micro-batches, in one INT32 buffer so that one copy fills it: each
 * input, a flag for each sample, and each dropout mask's key for each sample.
 */
public final class InputLayout {
  /** Each part starts on 16 bytes, as cuDNN wants of the keys. */
  private static final int ALIGNMENT_WORDS = 4;

  /** The kernels number rows in 32 bits. */
  private static final long MOST_ROWS = 1 << 30;

  private record Slot(Input input, long first) {}

  private final int batch;
  private final Map<String, Slot> inputs = new LinkedHashMap<>();
  private final Map<DropoutSite, Long> keys = new HashMap<>();
  private final long flags;
  private long words;

  /** The inputs of these graphs, in the order in which they were described. */
  public InputLayout(int batch, List<Dag> graphs) {
    this.batch = batch;
    for (Value value : graphs.stream().flatMap(graph -> graph.values().stream()).toList()) {
      requireFewRows(value);
      if (value.node() instanceof Input input) {
        inputs.computeIfAbsent(
            value.name(), _ -> new Slot(input, take(batch * value.shape().elements())));
      } else if (value.node() instanceof Stochastic node && node.site().rate() > 0) {
        keys.computeIfAbsent(node.site(), _ -> take(2L * batch));
      }
    }
    flags = take(batch);
  }

  private void requireFewRows(Value value) {
    Shape shape = value.shape();
    long rows = batch * shape.elements() / (shape.kind() == Shape.Kind.NUMBERS ? shape.width() : 1);
    if (rows > MOST_ROWS) {
      throw new BadInputException(
          "a micro-batch of %d would give %s more than %d rows: lower train_micro_batch_size_per_gpu"
              .formatted(batch, value, MOST_ROWS));
    }
  }

  private long take(long count) {
    long first = words;
    words += Sizes.roundUp(count, ALIGNMENT_WORDS);
    return first;
  }

  public int batch() {
    return batch;
  }

  /** The size of the whole buffer. */
  public long words() {
    return words;
  }

  /** One sample's shape in each input, by name. */
  public Map<String, Shape> shapes() {
    Map<String, Shape> shapes = new LinkedHashMap<>();
    inputs.forEach((name, slot) -> shapes.put(name, slot.input.declared()));
    return shapes;
  }

  /** All samples of an input within the whole buffer, as INT32 or fp32. */
  public Buffer values(String name, Buffer whole) {
    Slot slot = Objects.requireNonNull(inputs.get(name));
    return whole
        .slice(slot.first, batch * slot.input.declared().elements())
        .as(slot.input.storedType());
  }

  Buffer flags(Buffer whole) {
    return whole.slice(flags, batch);
  }

  Buffer keys(DropoutSite site, Buffer whole) {
    return whole.slice(Objects.requireNonNull(keys.get(site)), 2L * batch).as(DataType.INT64);
  }

  /**
   * Writes the flags and the keys into host memory.
   *
   * @param samples how many of the first are real
   * @param firstSample how many samples of the run come before these; with the seed, it decides
   *     their dropout masks
   */
  public void writeKeys(Buffer onHost, int samples, long seed, long firstSample) {
    MemorySegment counted = flags(onHost).segment();
    counted.fill((byte) -1).asSlice(0, (long) samples * Integer.BYTES).fill((byte) 0);
    long ofRun = CounterRng.key(seed, "dropout");
    for (DropoutSite site : keys.keySet()) {
      MemorySegment into = keys(site, onHost).segment();
      long ofMask = CounterRng.bits(ofRun, site.number());
      for (int row = 0; row < batch; row++) {
        into.setAtIndex(ValueLayout.JAVA_LONG, row, CounterRng.bits(ofMask, firstSample + row));
      }
    }
  }
}
