package io.zero4j.nd4j.dl4j;

import io.zero4j.nd4j.array.FlatArrays;
import io.zero4j.nd4j.array.TemporaryArray;
import io.zero4j.nd4j.shard.Shards;
import io.zero4j.nd4j.shard.Supported;
import io.zero4j.nd4j.shard.UserWarnings;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.RunFailedException;
import java.io.File;
import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.util.UUID;
import java.util.function.Function;
import org.deeplearning4j.nn.api.Model;
import org.deeplearning4j.nn.updater.BaseMultiLayerUpdater;
import org.deeplearning4j.util.ModelSerializer;
import org.nd4j.linalg.api.ndarray.INDArray;

/** Plain copies of a sharded network or graph, and their files. */
public final class ModelCopies<M extends Model> {
  private final Dl4jModel<M> host;
  private final Shards shards;
  private final SerializerGuard serializer = new SerializerGuard();

  ModelCopies(Dl4jModel<M> host, Shards shards) {
    this.host = host;
    this.shards = shards;
  }

  /** A plain model with the present weights, and a fresh updater or the present one. */
  public M consolidate(boolean withUpdaterState) {
    requireExportable(withUpdaterState);
    M plain = host.plainOver(shards.weightCopies().copyOfAll());
    if (withUpdaterState) {
      fill(host.updaterOf(plain));
    }
    return plain;
  }

  /** A plain model with all the state that DL4J can hold. */
  public M copy() {
    return consolidate(!shards.usesConfigOptimizer());
  }

  private void requireExportable(boolean withUpdaterState) {
    shards.requireReadable();
    if (withUpdaterState && shards.usesConfigOptimizer()) {
      throw Supported.refusal(
          "exporting the state of the config's optimizer",
          "DL4J has no updater to take it, so leave the updater state out");
    }
  }

  private void fill(BaseMultiLayerUpdater<?> updater) {
    UpdaterState.each(shards.blocks(), updater, shards.fullState()::readMoment);
  }

  /** All weights, as a copy whose edits are written back. */
  public INDArray params() {
    if (!SerializerGuard.isAsking()) {
      return shards.weightCopies().ofAll();
    }
    return serializer.weights(
        () -> {
          INDArray weights = shards.weightCopies().ofAll();
          requireFinite(weights, "the model");
          return weights;
        });
  }

  /**
   * A copy of the updater. {@link ModelSerializer} asks for it after it has emptied its file, so it
   * is not refused even where it has no state to give.
   */
  public BaseMultiLayerUpdater<?> updater() {
    if (!SerializerGuard.isAsking()) {
      return presentUpdater();
    }
    INDArray state = serializer.updaterState(() -> presentUpdater().getStateViewArray());
    // The serializer takes the state alone, and untouched weights take no memory.
    try (TemporaryArray weights = new TemporaryArray(shards.weightCopies().elements())) {
      return host.readOnlyUpdaterFor(host.plainOver(weights.array()), _ -> state);
    }
  }

  private BaseMultiLayerUpdater<?> presentUpdater() {
    BaseMultiLayerUpdater<?> copy = host.readOnlyUpdaterFor(consolidate(false), own -> own);
    if (shards.usesConfigOptimizer()) {
      UserWarnings.warn(
          "DL4J's updater does not hold the state of the config's optimizer: saveCheckpoint keeps it");
    } else {
      fill(copy);
    }
    return copy;
  }

  static BadInputException changeOfUpdater() {
    return Supported.refusal(
        "setting the updater's state", "set it on a plain model, and wrap that");
  }

  /**
   * Has rank 0 write a plain copy, so that the other ranks need no room for one. A closed model has
   * no other ranks, and writes it itself.
   */
  public void save(File file, boolean withUpdaterState) throws IOException {
    requireExportable(withUpdaterState);
    shards.weightCopies().writeBack();
    try {
      if (shards.rank().index() == 0 || shards.isClosed()) {
        M plain = consolidate(withUpdaterState);
        try (INDArray weights = plain.params()) {
          requireFinite(weights, file.toString());
          write(plain, file.toPath(), withUpdaterState);
        }
      }
    } finally {
      if (!shards.isClosed()) {
        shards.fullState().endSave();
      }
    }
  }

  /** A plain loop, since ND4J's tests make an array as long as the weights. */
  private static void requireFinite(INDArray weights, String file) {
    MemorySegment values = FlatArrays.memory(weights);
    for (long i = 0; i < weights.length(); i++) {
      if (!Float.isFinite(values.getAtIndex(ValueLayout.JAVA_FLOAT, i))) {
        throw new RunFailedException(
            "%s is not written, since it would hold weights that are not finite: the training has diverged. Go on from an earlier save, with a lower learning rate"
                .formatted(file));
      }
    }
  }

  /** An earlier file stays until the new one is whole. */
  private static void write(Model plain, Path file, boolean withUpdaterState) throws IOException {
    Path target = Files.exists(file) ? file.toRealPath() : file;
    if (Files.exists(target) && !Files.isRegularFile(target)) {
      ModelSerializer.writeModel(plain, target.toFile(), withUpdaterState);
      return;
    }
    Path draft = target.resolveSibling(target.getFileName() + "." + UUID.randomUUID() + ".partial");
    try {
      ModelSerializer.writeModel(plain, draft.toFile(), withUpdaterState);
      Files.move(draft, target, StandardCopyOption.ATOMIC_MOVE);
    } finally {
      Files.deleteIfExists(draft);
    }
  }

  /** Describes a plain model over weights that are never touched, and so take no memory. */
  public String describe(Function<M, String> description) {
    try (TemporaryArray weights = new TemporaryArray(shards.weightCopies().elements())) {
      return description.apply(host.plainOver(weights.array()));
    }
  }
}
