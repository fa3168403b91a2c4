package io.zero4j.models;

import io.zero4j.graph.compile.CompiledModel;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.Unit;
import io.zero4j.sharding.mesh.Mesh;
import java.util.List;

/**
 * A causal language model: an immutable description that holds no weights, so ranks may share it.
 * {@link Models} makes one, and {@link ModelWriter} saves one.
 */
public interface LanguageModel {
  /**
   * The same model, with its passes and units as each rank of a mesh has them.
   *
   * @param length the tokens in a sequence
   * @throws io.zero4j.runtime.BadInputException if the mesh does not divide its sizes, with those
   *     that would
   */
  LanguageModel on(Mesh mesh, int length);

  /** The units, in the order of their first use. */
  List<Unit> units();

  /** Every parameter once and whole, under its name and shape in Transformers. */
  List<Parameter> parameters();

  /** The number of weights, without padding. */
  default long parameterCount() {
    return parameters().stream().mapToLong(Parameter::weightCount).sum();
  }

  /** The number of token ids. */
  int vocabulary();

  /** Refuses sequences of {@code length} tokens if the model has fewer positions. */
  void checkLength(int length);

  /** The most tokens in a sequence. */
  int positions();

  int hiddenSize();

  /**
   * The matrix work of forward and backward for one token in sequences of {@code length}: the
   * causal half of attention, and neither padding nor recomputation.
   */
  long flopsPerToken(int length);

  /** The text of the {@code config.json} that describes this model to Transformers. */
  String configJson();

  /** What it computes, as text that is equal for two spellings of one config. */
  String mathematics();

  /**
   * Lays out one rank's forward and backward pass, and reserves its activations.
   *
   * @param type of weights and activations
   * @param batch the sequences in a micro-batch
   * @param length the tokens in a sequence
   * @param recompute whether to keep only each block's input, and redo the block in backward
   * @throws io.zero4j.runtime.BadInputException if {@code length} is more than {@link #checkLength}
   *     allows
   */
  default TrainingPass pass(
      MemoryArena arena, DataType type, int batch, int length, boolean recompute) {
    return pass(arena, new CompiledModel.Options(type, batch, recompute), length, false);
  }

  /**
   * The same for rows that, if {@code packed}, hold several records which do not see each other.
   */
  TrainingPass pass(MemoryArena arena, CompiledModel.Options options, int length, boolean packed);

  /**
   * Sizes generation with a cache of {@code capacity} tokens, which is at most {@link #positions}.
   */
  Decoding.Plan decoding(DataType type, int capacity);
}
