package io.zero4j.sharding.checkpoint;

import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.component.ComponentFactory;
import java.nio.file.Path;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.function.Consumer;

/** An engine's saving and loading. All ranks make each call together, except {@link #check}. */
public final class Checkpoints implements AutoCloseable {
  private final LiveState state;
  private final Saver saver;
  private final Set<Parameter> omitted = new HashSet<>();

  public Checkpoints(LiveState state, ComponentFactory componentFactory) {
    this.state = state;
    this.saver = new Saver(state, componentFactory, this::keeps);
  }

  /**
   * Before any other call: these frozen parameters are neither saved nor loaded, and keep their
   * first weights. The caller must see that those are the same when a checkpoint is loaded.
   */
  public void omit(List<Parameter> frozen) {
    if (!frozen.stream().allMatch(Parameter::isFrozen)) {
      throw new IllegalArgumentException("a checkpoint must hold all that is trained");
    }
    omitted.addAll(frozen);
  }

  private boolean keeps(Parameter parameter) {
    return !omitted.contains(parameter) && !parameter.isEncoded();
  }

  /** See {@link Saver#reserve()}. */
  public long reserve() {
    return saver.reserve();
  }

  /** See {@link Saver#reserve(long)}. */
  public long reserve(long mostBytes) {
    return saver.reserve(mostBytes);
  }

  /**
   * See {@link io.zero4j.sharding.Engine#save}.
   *
   * @param afterwards runs on rank 0, in the background, once the checkpoint is whole
   */
  public void save(Path folder, Map<String, String> own, Runnable afterwards) {
    save(folder, own, Map.of(), afterwards);
  }

  /** The same, with rank 0's {@code attachments} as files for {@link Checkpoint#attachment}. */
  public void save(
      Path folder, Map<String, String> own, Map<String, byte[]> attachments, Runnable afterwards) {
    StepCounts progress = settle("save");
    saver.save(folder, progress, new TreeMap<>(Map.copyOf(own)), attachments, afterwards);
  }

  public void awaitSave() {
    settle("wait for a save");
  }

  /** Throws if this rank's part of the last save has failed. It never waits. */
  public void check() {
    saver.check();
  }

  /**
   * See {@link io.zero4j.sharding.Engine#load}.
   *
   * @param inspection may refuse the checkpoint, before anything has changed
   */
  public Checkpoint load(Path folder, Consumer<Checkpoint> inspection) {
    settle("load a checkpoint");
    return new Loader(state, this::keeps, folder, false).load(inspection);
  }

  public void loadWeights(Path folder) {
    settle("load weights");
    new Loader(state, this::keeps, folder, true).load(_ -> {});
  }

  private StepCounts settle(String what) {
    StepCounts progress = state.settle(what);
    saver.await();
    return progress;
  }

  @Override
  public void close() {
    saver.close();
  }
}
