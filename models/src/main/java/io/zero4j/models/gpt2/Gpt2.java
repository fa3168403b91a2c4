package io.zero4j.models.gpt2;

import io.zero4j.models.LanguageModel;
import io.zero4j.models.TrainingPass;
import io.zero4j.models.file.StoredWeights;
import io.zero4j.models.layer.Embedding;
import io.zero4j.models.layer.Head;
import io.zero4j.models.layer.Norm;
import io.zero4j.models.layer.ParameterSource;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.sharding.Initializer;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.Unit;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Function;
import java.util.regex.Pattern;
import java.util.stream.IntStream;

/** GPT-2: a root unit with the embeddings, the final norm and the head, then a unit per block. */
public final class Gpt2 implements LanguageModel {
  private static final String PREFIX = "transformer.";
  private static final String TOKENS = PREFIX + "wte.weight";
  private static final String HEAD = "lm_head.weight";
  private static final Pattern MASKS =
      Pattern.compile("transformer\\.h\\.\\d+\\.attn\\.(masked_)?bias");

  /** The kernels number tokens in 32 bits. */
  private static final long MOST_TOKENS = 1 << 30;

  final Gpt2Config config;
  final Embedding embedding;
  final List<Block> blocks;
  final Norm finalNorm;
  final Head head;
  final Unit root;

  private Gpt2(Gpt2Config config, ParameterSource source, long seed) {
    this.config = config;
    Function<String, Initializer> normal =
        name -> Initializer.normal(config.deviation(), seed, name);
    String positions = PREFIX + "wpe.weight";
    Parameter tokens =
        Head.padded(source.make(TOKENS, normal.apply(TOKENS), config.vocabulary(), config.width()));
    embedding =
        new Embedding(
            tokens,
            source.make(positions, normal.apply(positions), config.positions(), config.width()));
    blocks =
        IntStream.range(0, config.layers())
            .mapToObj(index -> new Block(config, source, seed, index))
            .toList();
    finalNorm = new Norm(source, PREFIX + "ln_f", config.width(), config.epsilon());
    List<Parameter> parameters = new ArrayList<>(embedding.parameters());
    parameters.addAll(finalNorm.parameters());
    Parameter table = tokens;
    if (!config.tied()) {
      table =
          Head.padded(source.make(HEAD, normal.apply(HEAD), config.vocabulary(), config.width()));
      parameters.add(table);
    }
    head = new Head(table);
    root = Unit.of("root", parameters).withBackwardUses(2);
  }

  /** A model with fresh weights, distributed as Transformers makes them. */
  public static Gpt2 fresh(Gpt2Config config, long seed) {
    return new Gpt2(config, ParameterSource.FRESH, seed);
  }

  /**
   * A model that starts from stored weights.
   *
   * @throws BadInputException if a tensor is missing, unexpected or misshapen
   */
  public static Gpt2 load(Gpt2Config config, StoredWeights stored) {
    stored.rename(name -> name.startsWith(PREFIX) || name.equals(HEAD) ? name : PREFIX + name);
    stored.passOver(MASKS);
    if (config.tied()) {
      stored.tie(TOKENS, HEAD);
    }
    Gpt2 model = new Gpt2(config, (name, _, shape) -> stored.take(name, shape), 0);
    stored.checkAllTaken();
    return model;
  }

  @Override
  public List<Unit> units() {
    List<Unit> units = new ArrayList<>(List.of(root));
    blocks.forEach(block -> units.add(block.unit()));
    return List.copyOf(units);
  }

  @Override
  public int vocabulary() {
    return config.vocabulary();
  }

  @Override
  public int longestSequence() {
    return config.positions();
  }

  @Override
  public int hiddenSize() {
    return config.width();
  }

  @Override
  public long flopsPerToken(int length) {
    long width = config.width();
    // A token's scores and mixing each reach half of the sequence, on average.
    long block = width * (4 * width + 2L * config.innerWidth() + length);
    return 6 * (config.layers() * block + width * config.vocabulary());
  }

  @Override
  public String configJson() {
    return config.json();
  }

  @Override
  public TrainingPass pass(
      MemoryArena arena, DataType type, int batch, int length, boolean recompute) {
    if (length > config.positions()) {
      throw new BadInputException(
          "sequences of "
              + length
              + " tokens are longer than the model's n_positions, "
              + config.positions()
              + ": set data.sequence_length to that or less");
    }
    if (batch < 1 || length < 1 || (long) batch * length > MOST_TOKENS) {
      throw new BadInputException(
          "a micro-batch must have 1 to "
              + MOST_TOKENS
              + " tokens, not "
              + batch
              + " x "
              + length
              + ": change train_micro_batch_size_per_gpu or data.sequence_length");
    }
    return new Gpt2Pass(this, new Workspace(config, arena, type, batch, length), recompute);
  }
}
