package io.zero4j.zeroplus.quantize;

import static io.zero4j.zeroplus.quantize.Fp8Messages.BLOCK;
import static java.lang.foreign.ValueLayout.JAVA_BYTE;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.Fp8Format;
import io.zero4j.runtime.op.Kernel;
import io.zero4j.runtime.op.KernelOp;
import io.zero4j.runtime.op.Launch;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.stream.Collectors;

/**
 * Turns consecutive bf16 shards into their {@link Fp8Messages}, or those back into shards.
 *
 * @param firstShard the number of the first of them in its segment
 */
public record Fp8Transcode(
    Fp8Messages format, int firstShard, Buffer weights, Buffer messages, boolean encodes)
    implements KernelOp {
  private static final int BLOCKS_PER_TASK = 256;
  private static final int THREADS = 256;
  private static final int PACK = 8;
  private static final int MANTISSA_BITS = 23;

  @Override
  public String name() {
    return encodes ? "Fp8Encode" : "Fp8Decode";
  }

  @Override
  public void declare(Accesses accesses) {
    accesses.reads(encodes ? weights : messages).writes(encodes ? messages : weights);
  }

  @Override
  public void run(Workers workers) {
    workers.ranges(
        weights.elements() / BLOCK,
        BLOCKS_PER_TASK,
        (first, end, scratch) -> {
          for (long block = first; block < end; block++) {
            transcode(block * BLOCK, scratch.floats(0, BLOCK));
          }
        });
  }

  private void transcode(long at, float[] values) {
    long shard = at / format.shardElements();
    long inShard = at % format.shardElements();
    long start = (firstShard + shard) * format.shardElements();
    MemorySegment message = messages.segment().asSlice(shard * format.bytes(), format.bytes());
    MemorySegment codes = message.asSlice(inShard, BLOCK);
    long exponent = format.shardElements() + inShard / BLOCK;
    if (format.exactBetween(start + inShard, start + inShard + 1) > 0) {
      long low = format.lowBytesStart() + format.exactBetween(start, start + inShard);
      MemorySegment exact = weights.slice(at, BLOCK).segment();
      move(exact.asSlice(0, BLOCK), codes);
      move(exact.asSlice(BLOCK, BLOCK), message.asSlice(low, BLOCK));
    } else if (encodes) {
      weights.read(at, values, 0, BLOCK);
      float scale = Fp8Format.E4M3.scaleFor(Fp8Format.maximum(values, 0, BLOCK));
      message.set(JAVA_BYTE, exponent, (byte) (Float.floatToRawIntBits(scale) >> MANTISSA_BITS));
      for (int i = 0; i < BLOCK; i++) {
        codes.set(JAVA_BYTE, i, Fp8Format.E4M3.encode(values[i] / scale));
      }
    } else {
      int biased = Byte.toUnsignedInt(message.get(JAVA_BYTE, exponent));
      Fp8Format.E4M3.decode(codes, Float.intBitsToFloat(biased << MANTISSA_BITS), values, 0);
      weights.write(at, values, 0, BLOCK);
    }
  }

  private void move(MemorySegment ofWeights, MemorySegment ofMessage) {
    if (encodes) {
      ofMessage.copyFrom(ofWeights);
    } else {
      ofWeights.copyFrom(ofMessage);
    }
  }

  @Override
  public List<Launch> launches() {
    String runs =
        format.exact().stream()
            .map(run -> ", {" + run.first() + ", " + run.end() + "}")
            .collect(Collectors.joining("", "{0, 0}", ""));
    long packs = format.shardElements() / PACK;
    return List.of(
        Kernel.of(Fp8Transcode.class, "fp8_transcode.cu", "fp8_transcode")
            .with("EXACT", runs)
            .with("ENCODES", encodes)
            .launch(
                Math.ceilDiv(packs, THREADS),
                THREADS,
                weights,
                messages,
                firstShard,
                format.shardElements(),
                format.lowBytesStart(),
                format.bytes())
            .withBlocksY(weights.elements() / format.shardElements()));
  }
}
