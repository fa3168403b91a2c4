package io.zero4j.models.family;

import io.zero4j.graph.Dag;
import io.zero4j.graph.Layers;
import io.zero4j.graph.Lora;
import io.zero4j.graph.Model;
import io.zero4j.graph.ParameterSource;
import io.zero4j.graph.Units;
import io.zero4j.graph.Value;
import io.zero4j.graph.compile.CompiledModel;
import io.zero4j.graph.compile.ExpertLoad;
import io.zero4j.graph.mesh.Parallelizer;
import io.zero4j.graph.rewrite.BalancedRouters;
import io.zero4j.graph.rewrite.ExplicitPositions;
import io.zero4j.graph.rewrite.Rewrites;
import io.zero4j.models.Decoding;
import io.zero4j.models.LanguageModel;
import io.zero4j.models.TrainingPass;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.Unit;
import io.zero4j.sharding.mesh.Mesh;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;

/** An architecture between a token embedding and a head, with the loss of each next token. */
final class CausalLm implements LanguageModel {
  static final String IDS = "input_ids";
  static final String POSITIONS = IDS + ExplicitPositions.SUFFIX;
  static final String LABELS = "labels";

  /** The kernels number tokens in 32 bits. */
  private static final long MOST_TOKENS = 1 << 30;

  private final Architecture architecture;
  private final Architecture.Outline outline;
  private final String json;
  private final Optional<Lora> lora;
  private final Model oneToken;
  private final Parallelizer parallelizer;
  private final Units units;
  private final Map<String, Parameter> byName;

  /** The graph up to the head. */
  private record Body(Layers layers, Value hiddenStates, Parameter head) {
    Value logits(Value hidden) {
      return layers.linear(Family.HEAD, hidden, head);
    }

    Value loss(Value logits) {
      return layers.crossEntropy(
          logits, layers.labels(LABELS, logits.shape().width(), logits.shape().sizes().getFirst()));
    }
  }

  CausalLm(
      Architecture architecture,
      String json,
      ParameterSource source,
      long seed,
      Optional<Lora> lora) {
    this.lora = lora;
    this.architecture = architecture;
    this.outline = architecture.outline();
    this.json = json;
    Body body = describe(Layers.of(seed, source), 1);
    Value logits = body.logits(body.hiddenStates);
    oneToken = Model.of(logits, body.loss(logits));
    byName = new HashMap<>();
    oneToken.parameters().forEach(parameter -> byName.put(parameter.name(), parameter));
    parallelizer = new Parallelizer(Mesh.of(1));
    units = oneToken.units();
  }

  private CausalLm(CausalLm whole, Mesh mesh, int length) {
    lora = whole.lora;
    architecture = whole.architecture;
    outline = whole.outline;
    json = whole.json;
    oneToken = whole.oneToken;
    byName = whole.byName;
    parallelizer = new Parallelizer(mesh);
    units =
        mesh.isPlain()
            ? oneToken.units()
            : Units.of(parallelizer.forTraining(lossGraph(length), length));
  }

  @Override
  public LanguageModel on(Mesh mesh, int length) {
    if (mesh.isPlain() && parallelizer.mesh().isPlain()) {
      return this;
    }
    checkLength(length);
    return new CausalLm(this, mesh, length);
  }

  private Body describe(Layers root, int length) {
    Layers layers = lora.map(root::withLora).orElse(root).withDeviation(outline.deviation());
    Layers body = layers.in(architecture.names().body());
    Parameter tokens =
        body.table(architecture.names().tokens(), outline.vocabulary(), outline.width());
    Value hidden =
        architecture.hiddenStates(body, layers.ids(IDS, outline.vocabulary(), length), tokens);
    return new Body(
        layers,
        hidden,
        outline.tied() ? tokens : layers.table(Family.HEAD, outline.vocabulary(), outline.width()));
  }

  /** Shapes are static, so each length has a graph of its own, over the same parameters. */
  private Body describe(int length) {
    return describe(
        Layers.of(oneToken.seed(), fresh -> Objects.requireNonNull(byName.get(fresh.name()))),
        length);
  }

  private Dag lossGraph(int length) {
    Body body = describe(length);
    return Rewrites.standard(Dag.of(body.loss(body.logits(body.hiddenStates))));
  }

  /** The logits of the token that follows the last. */
  private Dag nextTokenGraph(int length) {
    Body body = describe(length);
    return parallelizer.forGeneration(
        Rewrites.standard(Dag.of(body.logits(body.hiddenStates.slice(0, length - 1, 1)))));
  }

  @Override
  public List<Unit> units() {
    return units.all();
  }

  @Override
  public List<Parameter> parameters() {
    return oneToken.parameters();
  }

  @Override
  public int vocabulary() {
    return outline.vocabulary();
  }

  @Override
  public void checkLength(int length) {
    if (length > outline.positions()) {
      throw new BadInputException(
          "sequences of %d tokens are longer than the model's %s, %d: set data.sequence_length to that or less"
              .formatted(length, architecture.names().positions(), outline.positions()));
    }
  }

  @Override
  public int hiddenSize() {
    return outline.width();
  }

  @Override
  public long flopsPerToken(int length) {
    return 3 * lossGraph(length).flops() / length;
  }

  @Override
  public String configJson() {
    return json;
  }

  @Override
  public String mathematics() {
    return oneToken.loss().toString();
  }

  @Override
  public TrainingPass pass(
      MemoryArena arena, CompiledModel.Options options, int length, boolean packed) {
    int batch = options.batch();
    checkLength(length);
    if (batch < 1 || length < 1 || (long) batch * length > MOST_TOKENS) {
      throw new BadInputException(
          "a micro-batch must have 1 to %d tokens, not %d x %d: change train_micro_batch_size_per_gpu or data.sequence_length"
              .formatted(MOST_TOKENS, batch, length));
    }
    Dag own = parallelizer.forTraining(lossGraph(length), length);
    Dag loss = packed ? ExplicitPositions.apply(own, length) : own;
    BalancedRouters routers = new BalancedRouters(loss);
    Optional<ExpertLoad> load = Optional.empty();
    if (routers.layers() > 0) {
      load = Optional.of(new ExpertLoad(routers.layers(), routers.choice().experts(), arena));
      loss =
          routers.apply(
              architecture.balanceCoefficient(),
              load.get().counts(),
              parallelizer.mesh().tokenAxis());
    }
    return new CausalLmPass(
        new CompiledModel(loss, List.of(), units, options, arena), packed, load);
  }

  @Override
  public Decoding.Plan decoding(DataType type, int capacity) {
    return new CachedDecoding(this::nextTokenGraph, units, type, capacity);
  }

  @Override
  public int positions() {
    return outline.positions();
  }
}
