package io.zero4j.zeroplus;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.comm.Collective;
import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.comm.Transfer;
import io.zero4j.runtime.memory.Category;
import io.zero4j.sharding.component.ShardGroups;
import io.zero4j.sharding.component.Wiring;
import io.zero4j.sharding.exchange.PlainReduction;
import io.zero4j.sharding.exchange.Reduction;
import io.zero4j.sharding.layout.Bucket;
import io.zero4j.sharding.layout.Segment;
import io.zero4j.sharding.schedule.Lane;
import io.zero4j.zeroplus.quantize.BlockQuantizer;
import io.zero4j.zeroplus.quantize.CarryError;
import io.zero4j.zeroplus.quantize.Dequantize;
import io.zero4j.zeroplus.quantize.ErrorFeedback;
import io.zero4j.zeroplus.quantize.Quantize;
import io.zero4j.zeroplus.quantize.QuantizedOutput;
import io.zero4j.zeroplus.quantize.QuantizedSlices;
import io.zero4j.zeroplus.quantize.Requantize;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.Supplier;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/**
 * qgZ: a reduce-scatter made of all-to-alls, so that a gradient is quantized at most twice however
 * many ranks there are, and is summed only in fp32.
 *
 * <p>The first hop stays within a node. Its slices are reordered so that each rank receives those
 * of the ranks that have its place in every node. It sums them, and the second hop takes each sum
 * to its owner. With one node, or one rank in each, only one hop is left.
 */
final class QuantizedReduction implements Reduction {
  /**
   * One all-to-all.
   *
   * @param slices how many a rank sends, its own included
   * @param sendBuffers taken in turns
   */
  private record Hop(
      String name,
      Lane lane,
      Communicator group,
      BlockQuantizer quantizer,
      int slices,
      List<Buffer> sendBuffers,
      Buffer receiveBuffer) {}

  private final Wiring wiring;
  private final ZeroPlusSettings settings;
  private final ZeroPlusSettings.@Nullable Loco loco;
  private final List<Hop> hops = new ArrayList<>();

  /** The error feedback of every bucket and hop. */
  private final Map<String, Buffer> errors = new LinkedHashMap<>();

  private final Buffer carry;

  /** For the sum between replicas, and for the steps from {@link #exactFromStep} on. */
  private final Reduction plain;

  private final long exactFromStep;
  private boolean exact = true;

  QuantizedReduction(
      Wiring wiring, ZeroPlusSettings settings, ZeroPlusSettings.Gradients gradients) {
    this.wiring = wiring;
    this.settings = settings;
    this.loco = gradients.loco().orElse(null);
    plain = new PlainReduction(wiring);
    exactFromStep = gradients.exactFromStep().orElse(Long.MAX_VALUE);
    int shards = wiring.layout().shards();
    int inNode = wiring.layout().shardsInNode(wiring.location());
    if (inNode == 1 || inNode == shards) {
      addHop("reduction", Lane.REDUCE, wiring.reduce().shard(), gradients.bits(), shards);
    } else {
      ShardGroups.Grid grid = wiring.reduce().grid(inNode);
      addHop(
          "reduction in the node",
          Lane.REDUCE_IN_NODE,
          grid.within(),
          gradients.bitsInNode(),
          shards);
      addHop(
          "reduction across nodes", Lane.REDUCE, grid.across(), gradients.bits(), shards / inNode);
    }
    carry =
        wiring
            .arena()
            .reserve(Category.BUFFERS, DataType.FP64, loco == null ? 0 : CarryError.LENGTH);
  }

  private void addHop(String name, Lane lane, Communicator group, int bits, int slices) {
    group.connectPairs();
    BlockQuantizer quantizer = settings.quantizer(bits);
    long largest = 0;
    for (Bucket bucket : wiring.layout().buckets()) {
      long elements = bucket.trainable().map(Segment::shardElements).orElse(0L);
      largest = Math.max(largest, elements);
      if (loco != null && elements > 0) {
        errors.put(
            errorName(name, bucket),
            wiring
                .arena()
                .reserve(
                    Category.GRADIENTS,
                    DataType.UINT8,
                    slices * settings.quantizer(8).bytes(elements)));
      }
    }
    long bytes = slices * quantizer.bytes(largest);
    Supplier<Buffer> box = () -> wiring.reserveOnWire(Category.BUFFERS, DataType.UINT8, bytes);
    // The first hop fills one of the second's boxes while the other is still being sent.
    List<Buffer> sendBuffers = hops.isEmpty() ? List.of(box.get()) : List.of(box.get(), box.get());
    hops.add(new Hop(name, lane, group, quantizer, slices, sendBuffers, box.get()));
  }

  private static String errorName(String hopName, Bucket bucket) {
    return "error of the " + hopName + " of " + bucket.name();
  }

  @Override
  public int beginStep(long step) {
    exact = step >= exactFromStep;
    return exact ? 0 : 1;
  }

  @Override
  public Lane firstReduceLane() {
    return exact ? plain.firstReduceLane() : hops.getFirst().lane;
  }

  @Override
  public boolean allReduce(Bucket bucket, Buffer shard, Buffer lossFactor) {
    return plain.allReduce(bucket, shard, lossFactor);
  }

  @Override
  public void reopen(Bucket bucket, Buffer shard) {
    plain.reopen(bucket, shard);
  }

  @Override
  public void reduceScatter(Bucket bucket, Buffer whole, Buffer shard, boolean add) {
    if (exact) {
      plain.reduceScatter(bucket, whole, shard, add);
      return;
    }
    Hop first = hops.getFirst();
    Hop last = hops.getLast();
    QuantizedOutput sendBuffer = sendBuffer(first, bucket, shard.elements(), add);
    wiring.lanes().issue(first.lane, new Quantize(whole, first.group.size(), sendBuffer));
    QuantizedSlices received = send(first, bucket, sendBuffer.messages());
    if (hops.size() > 1) {
      sendBuffer = sendBuffer(last, bucket, shard.elements(), add);
      wiring.lanes().issue(first.lane, new Requantize(received, sendBuffer));
      received = send(last, bucket, sendBuffer.messages());
    }
    wiring.lanes().issue(last.lane, new Dequantize(received, received.count(), shard, add));
  }

  /** The errors pass from one step to the next at a step's first reduction, which does not add. */
  private QuantizedOutput sendBuffer(Hop hop, Bucket bucket, long elements, boolean add) {
    QuantizedSlices messages =
        QuantizedSlices.in(
            hop.sendBuffers.get(bucket.index() % hop.sendBuffers.size()),
            hop.quantizer,
            hop.slices,
            elements);
    if (loco == null) {
      return new QuantizedOutput(messages, null);
    }
    Buffer kept = Objects.requireNonNull(errors.get(errorName(hop.name, bucket)));
    return new QuantizedOutput(
        messages,
        new ErrorFeedback(
            new QuantizedSlices(settings.quantizer(8), hop.slices, elements, kept),
            add ? null : carry,
            loco.beta()));
  }

  private QuantizedSlices send(Hop hop, Bucket bucket, QuantizedSlices sent) {
    QuantizedSlices received =
        QuantizedSlices.in(hop.receiveBuffer, hop.quantizer, hop.slices, sent.elements());
    wiring
        .lanes()
        .issue(
            hop.lane,
            new Collective(
                hop.group,
                hop.name + " of " + bucket.name(),
                Transfer.allToAll(sent.bytes(), received.bytes())));
    return received;
  }

  @Override
  public void endStep(Buffer gradientFactor, Buffer lossFactor) {
    if (loco != null && !exact) {
      wiring
          .lanes()
          .issue(Lane.REDUCE, new CarryError(gradientFactor, lossFactor, loco.resetSteps(), carry));
    }
  }

  @Override
  public Map<String, Buffer> state() {
    Map<String, Buffer> state = new LinkedHashMap<>(errors);
    if (loco != null) {
      state.put("carry of the errors", carry);
    }
    return state;
  }

  @Override
  public List<String> notes() {
    return List.of(
        describe()
            + (exactFromStep == Long.MAX_VALUE ? "" : ", and exactly from step " + exactFromStep));
  }

  @Override
  public List<String> warnings() {
    return exactFromStep == 1
        ? List.of(
            "zero_quantized_gradients has nothing to do: zeropp_exact_gradients_from_step is 1")
        : List.of();
  }

  private String describe() {
    return hops.stream()
            .map(hop -> "int" + hop.quantizer.bits() + " among " + hop.group.size() + " ranks")
            .collect(
                Collectors.joining(" within a node, then as ", "Gradients are reduced as ", ""))
        + (hops.size() > 1 ? " across nodes" : "")
        + (loco == null ? "" : ", with error feedback");
  }
}
