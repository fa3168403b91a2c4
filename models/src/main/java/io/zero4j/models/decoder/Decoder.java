package io.zero4j.models.decoder;

import io.zero4j.models.LanguageModel;
import io.zero4j.models.TrainingPass;
import io.zero4j.models.layer.Embedding;
import io.zero4j.models.layer.Head;
import io.zero4j.models.layer.Norm;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.runtime.op.AttentionShape;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.Unit;
import java.util.ArrayList;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;

/** A root unit with the embeddings, the final norm and the head, then a unit for each block. */
public final class Decoder implements LanguageModel {
  /** The kernels number tokens in 32 bits. */
  private static final long MOST_TOKENS = 1 << 30;

  final Architecture architecture;
  final Embedding embedding;
  final List<Block> blocks;
  final Norm finalNorm;
  final Head head;
  final Unit root;

  /** A decoder whose head's {@code table} may be the embedding's. */
  public Decoder(
      Architecture architecture,
      Embedding embedding,
      List<Block> blocks,
      Norm finalNorm,
      Parameter table) {
    this.architecture = architecture;
    this.embedding = embedding;
    this.blocks = List.copyOf(blocks);
    this.finalNorm = finalNorm;
    head = new Head(table);
    Set<Parameter> parameters = new LinkedHashSet<>(embedding.parameters());
    parameters.addAll(finalNorm.parameters());
    parameters.add(table);
    root = Unit.of("root", List.copyOf(parameters)).withBackwardUses(2);
  }

  @Override
  public List<Unit> units() {
    List<Unit> units = new ArrayList<>(List.of(root));
    blocks.forEach(block -> units.add(block.unit()));
    return List.copyOf(units);
  }

  @Override
  public int vocabulary() {
    return architecture.sizes().vocabulary();
  }

  @Override
  public void checkLength(int length) {
    int positions = architecture.sizes().positions();
    if (length > positions) {
      throw new BadInputException(
          "sequences of %d tokens are longer than the model's %s, %d: set data.sequence_length to that or less"
              .formatted(
                  length,
                  embedding.positions() == null ? "max_position_embeddings" : "n_positions",
                  positions));
    }
  }

  @Override
  public int hiddenSize() {
    return architecture.sizes().width();
  }

  @Override
  public long flopsPerToken(int length) {
    Dimensions sizes = architecture.sizes();
    AttentionShape shape = sizes.attention(1, length);
    long width = sizes.width();
    long products =
        width
            * ((long) shape.packedWidth()
                + shape.outputWidth()
                + architecture.upWidth()
                + sizes.innerWidth());
    // A token's scores and mixing each reach half of the sequence, on average.
    long block = products + (long) shape.outputWidth() * length;
    return 6 * (sizes.layers() * block + width * sizes.vocabulary());
  }

  @Override
  public String configJson() {
    return architecture.json();
  }

  @Override
  public TrainingPass pass(
      MemoryArena arena, DataType type, int batch, int length, boolean recompute) {
    checkLength(length);
    if (batch < 1 || length < 1 || (long) batch * length > MOST_TOKENS) {
      throw new BadInputException(
          "a micro-batch must have 1 to %d tokens, not %d x %d: change train_micro_batch_size_per_gpu or data.sequence_length"
              .formatted(MOST_TOKENS, batch, length));
    }
    return new DecoderPass(
        this, new Workspace(architecture, arena, type, batch, length), recompute);
  }

  boolean trainsEmbedding() {
    return !embedding.parameters().stream().allMatch(Parameter::isFrozen);
  }

  /** How many of the first blocks backward need not reach, since nothing up to them is trained. */
  int frozenBlocks() {
    return trainsEmbedding()
        ? 0
        : (int)
            blocks.stream()
                .takeWhile(
                    block -> block.unit().parameters().stream().allMatch(Parameter::isFrozen))
                .count();
  }
}
