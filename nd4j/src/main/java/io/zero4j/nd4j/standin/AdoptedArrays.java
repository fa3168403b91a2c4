package io.zero4j.nd4j.standin;

import io.zero4j.engine.Rank;
import io.zero4j.engine.ZeroConfig;
import io.zero4j.nd4j.array.FlatArrays;
import io.zero4j.nd4j.array.TemporaryArray;
import io.zero4j.nd4j.shard.Shards;
import io.zero4j.nd4j.shard.Tensor;
import io.zero4j.nd4j.shard.TensorGroup;
import io.zero4j.nd4j.update.TensorRule;
import io.zero4j.nd4j.update.UpdateSpec;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.device.Closer;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.IdentityHashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.SequencedMap;
import java.util.Set;
import java.util.TreeMap;
import org.jspecify.annotations.Nullable;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.learning.config.IUpdater;

/** A user's own arrays, pointed at the engine's memory. */
public final class AdoptedArrays implements AutoCloseable {
  private static final class Adopted {
    final INDArray array;
    final TensorGroup block;
    final Tensor tensor;
    @Nullable GuardedBuffer buffer;

    Adopted(INDArray array, TensorGroup block, Tensor tensor) {
      this.array = array;
      this.block = block;
      this.tensor = tensor;
    }

    GuardedBuffer buffer() {
      return Objects.requireNonNull(buffer);
    }

    void release() {
      String name = tensor.name();
      buffer()
          .refuse(
              name
                  + " is released at stage 3: use it inside try (var lease = optimizer.lease(\""
                  + name
                  + "\")), or copy it with get");
    }
  }

  private final Map<String, Adopted> byName = new LinkedHashMap<>();
  private final Map<TensorGroup, Integer> leases = new HashMap<>();
  private final Shards shards;

  /** Makes the engine and moves the arrays into it. All ranks call this together. */
  public AdoptedArrays(
      IUpdater updater, Map<String, INDArray> parameters, ZeroConfig config, Rank rank) {
    Map<String, Map<String, INDArray>> layers = new LinkedHashMap<>();
    IdentityHashMap<Object, String> names = new IdentityHashMap<>();
    (parameters instanceof SequencedMap ? parameters : new TreeMap<>(parameters))
        .forEach(
            (name, array) -> {
              requireAdoptable(
                  name, array, names.put(array.isEmpty() ? array : array.data(), name));
              String layer = name.contains(".") ? name.substring(0, name.lastIndexOf('.')) : name;
              layers.computeIfAbsent(layer, _ -> new LinkedHashMap<>()).put(name, array);
            });
    List<TensorGroup> blocks = new ArrayList<>();
    layers.forEach((name, arrays) -> blocks.add(describe(name, arrays, updater)));
    shards = new Shards(blocks, config, rank);
    shards.closingOnFailure(
        () -> {
          for (TensorGroup block : blocks) {
            shards
                .fullState()
                .start(
                    block,
                    weights ->
                        members(block).forEach(each -> each.tensor.in(weights).assign(each.array)));
          }
          requireOwnArrays(rank);
          blocks.forEach(this::adopt);
        });
  }

  private static void requireAdoptable(String name, INDArray array, @Nullable String otherName) {
    if (otherName != null) {
      throw new BadInputException(
          otherName
              + " and "
              + name
              + " are one array: list tied weights once, and add their gradients");
    }
    if (array.data() instanceof GuardedBuffer) {
      throw new BadInputException(
          name + " is wrapped already: give each optimizer arrays of its own");
    }
    if (!array.isEmpty()
        && (array.isAttached()
            || array.data().length() != array.length()
            || array.data().offset() != 0)) {
      throw new BadInputException(
          name
              + " is a view, or lies in a workspace: wrap an array that owns its memory, such as its dup()");
    }
  }

  /** Ranks that are threads could have been given the very same arrays. */
  private void requireOwnArrays(Rank rank) {
    String process =
        ProcessHandle.current().pid() + " " + System.identityHashCode(Nd4j.class) + " ";
    List<String> mine =
        byName.values().stream()
            .map(each -> process + FlatArrays.address(each.array) + " " + each.tensor.name())
            .toList();
    Set<String> seen = new HashSet<>();
    for (String line :
        String.join("\n", rank.location().share(String.join("\n", mine))).lines().toList()) {
      if (!seen.add(line)) {
        throw new BadInputException(
            "two ranks were given the same array "
                + line.split(" ", 4)[3]
                + ": make the arrays inside each rank");
      }
    }
  }

  private TensorGroup describe(String layer, Map<String, INDArray> arrays, IUpdater updater) {
    List<Tensor> tensors = new ArrayList<>();
    arrays.forEach(
        (name, array) -> {
          long offset = tensors.stream().mapToLong(Tensor::elements).sum();
          tensors.add(
              new Tensor(
                  name, array, offset, new TensorRule(name, () -> UpdateSpec.of(updater), false)));
        });
    TensorGroup block = new TensorGroup(layer, List.copyOf(tensors));
    tensors.forEach(
        tensor ->
            byName.put(
                tensor.name(),
                new Adopted(Objects.requireNonNull(arrays.get(tensor.name())), block, tensor)));
    return block;
  }

  private void adopt(TensorGroup block) {
    try (Shards.Leased leased = shards.forward(block)) {
      for (Adopted each : members(block)) {
        each.buffer =
            new GuardedBuffer(
                leased.weightsAddress() + each.tensor.offset() * Float.BYTES,
                each.tensor.elements());
        each.array.setData(each.buffer);
        if (shards.releasesWeights()) {
          each.release();
        }
      }
    }
  }

  private List<Adopted> members(TensorGroup block) {
    return block.tensors().stream().map(tensor -> find(tensor.name())).toList();
  }

  private Adopted find(String name) {
    Adopted found = byName.get(name);
    if (found == null) {
      throw new BadInputException(
          "no array is named " + name + ": the names are " + byName.keySet());
    }
    return found;
  }

  public Shards shards() {
    return shards;
  }

  /** The tensor of this name; any other name is refused. */
  public Tensor tensor(String name) {
    shards.requireOpen();
    return find(name).tensor;
  }

  /** Leases the layers of these arrays, and returns what ends that. */
  public Runnable lease(List<String> names) {
    shards.requireOpen();
    List<TensorGroup> blocks = names.stream().map(name -> find(name).block).distinct().toList();
    Closer ends = new Closer();
    try {
      blocks.forEach(block -> ends.add(lease(block)));
    } catch (BadInputException inOneSlot) {
      ends.close();
      throw new BadInputException(
          "cannot lease "
              + names
              + " while other layers are leased, because layers take turns in a few slots:"
              + " lease at most two neighbours at once, or make them one layer by a common prefix, as in fc1.weight and fc1.bias",
          inOneSlot);
    }
    return ends::close;
  }

  private Runnable lease(TensorGroup block) {
    Shards.Leased leased = shards.forward(block);
    leases.merge(block, 1, Integer::sum);
    members(block).forEach(each -> each.buffer().allow());
    return () -> {
      if (!shards.isClosed()) {
        if (leases.merge(block, -1, Integer::sum) == 0 && shards.releasesWeights()) {
          members(block).forEach(Adopted::release);
        }
        leased.close();
      }
    };
  }

  /** Refuses to do {@code what} while a lease is open. */
  public void requireNoLease(String what) {
    shards.requireOpen();
    leases.forEach(
        (block, count) -> {
          if (count > 0) {
            throw new BadInputException(
                "cannot " + what + " while " + block.name() + " is leased: close the lease first");
          }
        });
  }

  /** A copy of an array's exact values. */
  public INDArray get(String name) {
    Adopted found = find(name);
    try (TemporaryArray weights = new TemporaryArray(found.block.elements())) {
      shards.fullState().read(found.block, weights.array());
      return copy(found.tensor, weights.array());
    }
  }

  private static INDArray copy(Tensor tensor, INDArray weights) {
    return tensor.over(FlatArrays.allocate(tensor.elements())).assign(tensor.in(weights));
  }

  /** Sets an array to rank 0's values. All ranks call this together. */
  public void set(String name, INDArray values) {
    requireNoLease("set " + name);
    Adopted found = find(name);
    INDArray shaped = found.tensor.shaped(values);
    shards.weightCopies().edit(found.block, weights -> found.tensor.in(weights).assign(shaped));
  }

  /** Closes, and leaves the arrays with memory of their own. All ranks call this together. */
  public void giveBack() {
    Map<Adopted, INDArray> values = new HashMap<>();
    byName.forEach((name, each) -> values.put(each, get(name)));
    close();
    values.forEach((each, copy) -> each.array.setData(copy.data()));
  }

  @Override
  public void close() {
    if (shards.isClosed()) {
      return;
    }
    try (shards) {
      for (Adopted each : byName.values()) {
        if (!shards.releasesWeights()) {
          INDArray own = FlatArrays.allocate(each.tensor.elements());
          FlatArrays.copy(each.array, own);
          each.array.setData(own.data());
        }
        each.buffer()
            .refuse(
                each.tensor.name()
                    + " is freed, because its optimizer is closed: copy it with get before close");
      }
    }
  }
}
