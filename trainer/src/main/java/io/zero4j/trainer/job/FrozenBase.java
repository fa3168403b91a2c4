package io.zero4j.trainer.job;

import io.zero4j.graph.op.Fp8Codes;
import io.zero4j.graph.op.Nf4;
import io.zero4j.models.lora.Adapter;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.sharding.Initializer;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.checkpoint.Checkpoint;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import java.util.zip.CRC32;
import java.util.zip.CRC32C;
import org.jspecify.annotations.Nullable;

/**
 * The base under an adapter, which checkpoints know by a checksum in place of a copy. The sum is
 * over all values in fp32, so it does not depend on the folder's place, shards or number format,
 * nor on the ranks. It is stored, and so must never change.
 */
final class FrozenBase {
  private static final String CHECKSUM = "model.base_checksum";
  private static final int PIECE_ELEMENTS = 1 << 16;

  private final Adapter adapter;
  private final RankLocation location;
  private @Nullable String checksum;

  FrozenBase(Adapter adapter, RankLocation location) {
    this.adapter = adapter;
    this.location = location;
  }

  /** The first call reads all weights, so all ranks make it together. */
  String checksum() {
    if (checksum == null) {
      List<Parameter> all = adapter.baseParameters();
      int rank = location.world().rank();
      int ranks = location.world().size();
      long own =
          IntStream.range(0, all.size())
              .filter(index -> index % ranks == rank)
              .parallel()
              .mapToLong(index -> checksumOf(all.get(index)))
              .sum();
      checksum =
          Long.toHexString(
              location.share("checksum of the base model", Long.toString(own)).stream()
                  .mapToLong(Long::parseLong)
                  .sum());
    }
    return checksum;
  }

  private static long checksumOf(Parameter parameter) {
    CRC32C high = new CRC32C();
    CRC32 low = new CRC32();
    high.update(parameter.name().getBytes(StandardCharsets.UTF_8));
    Initializer exact = parameter.initializer();
    if (exact instanceof Nf4 codes) {
      high.update("nf4".getBytes(StandardCharsets.UTF_8));
      exact = codes.source();
    } else if (exact instanceof Fp8Codes codes) {
      exact = codes.source();
    }
    float[] values = new float[0];
    ByteBuffer bytes =
        ByteBuffer.allocate(PIECE_ELEMENTS * Float.BYTES).order(ByteOrder.LITTLE_ENDIAN);
    for (long first = 0; first < parameter.weightCount(); first += values.length) {
      int count = (int) Math.min(PIECE_ELEMENTS, parameter.weightCount() - first);
      values = count == values.length ? values : new float[count];
      exact.fill(first, values);
      bytes.asFloatBuffer().put(values);
      high.update(bytes.array(), 0, count * Float.BYTES);
      low.update(bytes.array(), 0, count * Float.BYTES);
    }
    // The product mixes the two, so that tensors which trade places change the sum.
    return (high.getValue() << Integer.SIZE | 1) * (low.getValue() << 1 | 1) + high.getValue();
  }

  /** What a checkpoint keeps of the adapter's settings and of its base. */
  Map<String, String> state() {
    return Map.of(RunState.ADAPTER, adapter.configJson(), CHECKSUM, checksum());
  }

  /** Refuses a checkpoint whose adapter was trained over other weights, or with another scale. */
  void requireSame(Checkpoint checkpoint) {
    if (!checksum().equals(checkpoint.state().get(CHECKSUM))) {
      throw checkpoint.ofAnotherModel(
          "it holds only an adapter, which was trained over a base with other weights than this job's model, or with another model.quantize");
    }
    double scale = RunState.adapter(checkpoint).map(Adapter::scale).orElse(Double.NaN);
    if (scale != adapter.scale()) {
      throw checkpoint.ofAnotherModel(
          "its lora_alpha and use_rslora scale the adapter by %s, not %s"
              .formatted(scale, adapter.scale()));
    }
  }
}
