package io.zero4j.models.family;

import io.zero4j.graph.Dag;
import io.zero4j.graph.Units;
import io.zero4j.graph.compile.CompiledGraph;
import io.zero4j.graph.compile.InputLayout;
import io.zero4j.graph.rewrite.KeyValueCache;
import io.zero4j.models.Decoding;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.Region;
import io.zero4j.runtime.memory.Allocator;
import io.zero4j.runtime.memory.Sizes;
import io.zero4j.sharding.program.MicroBatch;
import java.lang.foreign.MemorySegment;
import java.nio.IntBuffer;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.IntFunction;
import java.util.function.LongFunction;
import java.util.stream.IntStream;

/**
 * A graph for each length of piece, all over the same caches, which lie at the start of the memory.
 */
final class CachedDecoding implements Decoding.Plan {
  private final IntFunction<Dag> nextTokenGraph;
  private final Units units;
  private final DataType type;
  private final int capacity;
  private final Compiled longest;

  private record Compiled(InputLayout layout, CompiledGraph graph, long cacheBytes) {}

  CachedDecoding(IntFunction<Dag> nextTokenGraph, Units units, DataType type, int capacity) {
    this.nextTokenGraph = nextTokenGraph;
    this.units = units;
    this.type = type;
    this.capacity = capacity;
    longest = sized(Math.min(capacity, Decoding.PIECE));
  }

  private Compiled sized(int length) {
    return compile(length, new Buffer(new Region(), 0, Long.MAX_VALUE, DataType.UINT8));
  }

  private Compiled compile(int length, Buffer memory) {
    long[] used = {0};
    LongFunction<Buffer> caches =
        elements -> {
          Buffer cache = memory.slice(used[0], elements * type.bytes()).as(type);
          used[0] += Sizes.roundUp(cache.bytes(), Allocator.ALIGNMENT_BYTES);
          return cache;
        };
    Dag graph = KeyValueCache.apply(nextTokenGraph.apply(length), capacity, caches);
    InputLayout layout = new InputLayout(1, List.of(graph));
    return new Compiled(layout, new CompiledGraph(graph, units, type, layout, false), used[0]);
  }

  /** A shorter piece needs less, but for gaps between its buffers, which twice the room covers. */
  @Override
  public long bytes() {
    return longest.cacheBytes + 2 * longest.graph.bytes();
  }

  @Override
  public long leastBytes() {
    return longest.cacheBytes + sized(1).graph.bytes();
  }

  @Override
  public long inputWords() {
    return longest.layout.words();
  }

  @Override
  public Decoding in(Buffer memory, Buffer input) {
    Map<Integer, Compiled> byLength = new HashMap<>();
    Buffer working = memory.slice(longest.cacheBytes, memory.bytes() - longest.cacheBytes);
    return new Decoding() {
      @Override
      public int capacity() {
        return capacity;
      }

      @Override
      public Piece piece(int[] ids, int position) {
        Objects.checkFromIndexSize(position, ids.length, capacity);
        Compiled compiled = byLength.computeIfAbsent(ids.length, length -> compile(length, memory));
        if (compiled.graph.bytes() > working.bytes() && ids.length > 1) {
          return piece(Arrays.copyOf(ids, ids.length / 2), position);
        }
        return new CachedPiece(
            compiled.layout, compiled.graph.in(working, input), IntBuffer.wrap(ids), position);
      }
    };
  }

  private record CachedPiece(
      InputLayout layout, CompiledGraph.Bound pass, IntBuffer ids, int position)
      implements Decoding.Piece {
    @Override
    public int tokens() {
      return ids.capacity();
    }

    @Override
    public void describe(Buffer onHost) {
      int[] positions = IntStream.range(position, position + ids.capacity()).toArray();
      layout.values(CausalLm.IDS, onHost).segment().copyFrom(MemorySegment.ofBuffer(ids));
      layout
          .values(CausalLm.POSITIONS, onHost)
          .segment()
          .copyFrom(MemorySegment.ofArray(positions));
    }

    @Override
    public Buffer run(MicroBatch batch) {
      return pass.run(batch).orElseThrow();
    }
  }
}
