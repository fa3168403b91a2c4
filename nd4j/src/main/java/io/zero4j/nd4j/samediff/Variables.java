package io.zero4j.nd4j.samediff;

import io.zero4j.config.Context;
import io.zero4j.config.ResolvedConfig;
import io.zero4j.config.WrapperSettings;
import io.zero4j.engine.Rank;
import io.zero4j.engine.ZeroConfig;
import io.zero4j.nd4j.array.FlatArrays;
import io.zero4j.nd4j.samediff.lower.Dataflow;
import io.zero4j.nd4j.shard.KernelChoice;
import io.zero4j.nd4j.shard.Shards;
import io.zero4j.nd4j.shard.Supported;
import io.zero4j.nd4j.shard.Tensor;
import io.zero4j.nd4j.shard.TensorGroup;
import io.zero4j.nd4j.shard.UserWarnings;
import io.zero4j.nd4j.update.TensorRule;
import io.zero4j.nd4j.update.UpdateSpec;
import java.util.ArrayList;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.function.BooleanSupplier;
import java.util.function.Consumer;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.nd4j.autodiff.samediff.SDVariable;
import org.nd4j.autodiff.samediff.SameDiff;
import org.nd4j.autodiff.samediff.VariableType;
import org.nd4j.autodiff.samediff.array.SingleThreadArrayHolder;
import org.nd4j.autodiff.samediff.internal.SameDiffOp;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.api.ops.impl.transforms.custom.Assign;
import org.nd4j.linalg.learning.GradientUpdater;
import org.nd4j.linalg.learning.config.IUpdater;

/** A graph's trainable variables in an engine, one block each. */
final class Variables {
  private final SameDiff graph;
  private final Supplier<UpdateSpec> updateSpec;
  private final Shards shards;
  private final Map<String, LeasedVariable> byName = new LinkedHashMap<>();
  private boolean hasUpdaters;
  private boolean warnedOfState;

  Variables(
      SameDiff graph,
      Supplier<UpdateSpec> updateSpec,
      BooleanSupplier inSession,
      ZeroConfig config,
      Rank rank) {
    this.graph = graph;
    this.updateSpec = updateSpec;
    List<TensorGroup> blocks = new ArrayList<>();
    WrapperSettings asked = config.forWrapper(Context.library(rank.count(), rank.onGpu()));
    Dataflow flow = new Dataflow(graph, graph.getLossVariables());
    for (SDVariable variable : inOrderOfUse(graph, flow)) {
      String name = variable.name();
      TensorRule rule =
          variable.getGradient() == null ? null : new TensorRule(name, updateSpec, false);
      blocks.add(
          new TensorGroup(name, List.of(Tensor.denseLike(name, variable.getArr(), 0, rule))));
    }
    List<String> obstacles = new ArrayList<>(flow.obstacles());
    obstacles.addAll(TensorGroup.obstacles(blocks));
    obstacles.addAll(LoweredFit.obstacles(graph));
    // A listener that is passed to fit cannot be seen, and may want to hear of every op.
    KernelChoice kernels = KernelChoice.of(asked, rank, obstacles, false);
    ResolvedConfig resolved = kernels.resolve(blocks, config, rank);
    if (kernels == KernelChoice.ND4J || !rank.onGpu()) {
      Supported.requireCpu(rank);
    }
    shards = new Shards(blocks, resolved, rank, kernels, false);
    shards.closingOnFailure(
        () -> {
          for (TensorGroup block : blocks) {
            shards
                .fullState()
                .start(
                    block,
                    weights ->
                        block
                            .tensors()
                            .getFirst()
                            .over(weights)
                            .assign(graph.getArrForVarName(block.name())));
            byName.put(block.name(), new LeasedVariable(shards, block, inSession));
          }
        });
  }

  private static Set<SDVariable> inOrderOfUse(SameDiff graph, Dataflow flow) {
    Set<String> names = new LinkedHashSet<>(flow.inOrderOfUse());
    for (SameDiffOp op : graph.getOps().values()) {
      List<String> inputs = Objects.requireNonNullElse(op.getInputsToOp(), List.of());
      if (op.getOp() instanceof Assign && isTrainable(graph.getVariable(inputs.getFirst()))) {
        throw Supported.refusal(
            "the op " + op.getName() + ", which assigns to " + inputs.getFirst(),
            "set the variable between steps");
      }
      names.addAll(inputs);
    }
    Set<SDVariable> variables = new LinkedHashSet<>();
    names.stream().map(graph::getVariable).filter(Variables::isTrainable).forEach(variables::add);
    return variables;
  }

  private static boolean isTrainable(@Nullable SDVariable variable) {
    return variable != null
        && variable.getVariableType() == VariableType.VARIABLE
        && variable.dataType().isFPType();
  }

  /** Makes a graph, or its gradient function, hold the stand-ins. */
  void install(SameDiff holder) {
    Holder arrays = new Holder();
    holder.setArrayHolders(arrays, new SingleThreadArrayHolder(), true);
    byName.forEach((name, variable) -> arrays.replace(name, variable.standIn()));
    holder.getSessions().clear();
  }

  /** Turns the setting of a sharded variable into a write to the engine. */
  private final class Holder extends SingleThreadArrayHolder {
    void replace(String name, INDArray array) {
      super.setArray(name, array);
    }

    @Override
    public void setArray(String name, INDArray array) {
      LeasedVariable variable = byName.get(name);
      if (variable == null) {
        replace(name, array);
      } else {
        variable.set(array);
      }
    }

    @Override
    public INDArray removeArray(String name) {
      if (byName.containsKey(name)) {
        throw Supported.refusal("converting or removing " + name, "do that before wrapping");
      }
      return super.removeArray(name);
    }
  }

  Shards shards() {
    return shards;
  }

  Collection<LeasedVariable> all() {
    return byName.values();
  }

  Optional<LeasedVariable> find(String name) {
    return Optional.ofNullable(byName.get(name));
  }

  /** Takes the state of the updaters that the graph has trained with so far. */
  void importState(IUpdater updater) {
    for (LeasedVariable variable : all()) {
      GradientUpdater<?> trained = graph.getUpdaterMap().get(variable.tensor().name());
      if (trained != null && moments(variable) > 0) {
        INDArray state = FlatArrays.allocate(moments(variable) * variable.tensor().elements());
        over(state, variable.standIn(), updater, false)
            .getState()
            .forEach((key, view) -> view.assign(trained.getState().get(key)));
        for (int moment = 0; moment < moments(variable); moment++) {
          shards
              .fullState()
              .writeMoment(
                  variable.block(), variable.tensor(), moment, moment(state, variable, moment));
        }
        state.close();
      }
    }
  }

  /**
   * Replaces the updaters of the graph, whose training config must ask for no state. A plain graph
   * has none before it has trained, so call this when there is state; later calls do nothing.
   *
   * @param gradients sees each gradient where SameDiff would make an update of it
   */
  void installUpdaters(Consumer<INDArray> gradients) {
    if (hasUpdaters) {
      return;
    }
    hasUpdaters = true;
    UpdaterStandIn.makeRoomIn(graph);
    graph
        .getUpdaterMap()
        .replaceAll((name, _) -> new UpdaterStandIn(() -> stateOf(name), gradients));
  }

  private Map<String, INDArray> stateOf(String name) {
    LeasedVariable variable = byName.get(name);
    if (variable != null && variable.tensor().rule().isPresent()) {
      return exportState(variable, variable.tensor().rule().get().checkedSpec().updater());
    }
    // The loss does not reach it, so it is as it began.
    IUpdater updater = updateSpec.get().updater();
    INDArray values = graph.getArrForVarName(name);
    long size = updater.stateSize(values.length());
    return size == 0 ? Map.of() : over(FlatArrays.allocate(size), values, updater, true).getState();
  }

  private Map<String, INDArray> exportState(LeasedVariable variable, IUpdater updater) {
    if (shards.usesConfigOptimizer() && !warnedOfState) {
      warnedOfState = true;
      UserWarnings.warn(
          "SameDiff's updaters do not hold the state of the config's optimizer: saveCheckpoint keeps it");
    }
    if (moments(variable) == 0) {
      return Map.of();
    }
    INDArray state = FlatArrays.allocate(moments(variable) * variable.tensor().elements());
    for (int moment = 0; moment < moments(variable); moment++) {
      shards
          .fullState()
          .readMoment(variable.block(), variable.tensor(), moment, moment(state, variable, moment));
    }
    return over(state, variable.standIn(), updater, false).getState();
  }

  private static int moments(LeasedVariable variable) {
    return variable.tensor().rule().map(TensorRule::moments).orElse(0);
  }

  private static INDArray moment(INDArray state, LeasedVariable variable, int moment) {
    return FlatArrays.slice(
        state, moment * variable.tensor().elements(), variable.tensor().elements());
  }

  /** An updater whose state is laid out as SameDiff does it. */
  private static GradientUpdater<?> over(
      INDArray state, INDArray values, IUpdater updater, boolean fresh) {
    INDArray row = state.reshape(1, state.length());
    GradientUpdater<?> instance = updater.instantiate(row, false);
    instance.setStateViewArray(row, values.shape(), values.ordering(), fresh);
    return instance;
  }
}
