package io.zero4j.engine;

import io.zero4j.config.BatchSizes;
import io.zero4j.config.ResolvedConfig;
import io.zero4j.graph.Dag;
import io.zero4j.graph.Dataset;
import io.zero4j.graph.Model;
import io.zero4j.graph.compile.Collator;
import io.zero4j.graph.compile.CompiledModel;
import io.zero4j.graph.compile.Evaluator;
import io.zero4j.graph.compile.InputPipeline;
import io.zero4j.graph.compile.OpListing;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.runtime.host.Permutation;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.runtime.memory.Placement;
import io.zero4j.sharding.Engine;
import io.zero4j.sharding.StepResult;
import io.zero4j.sharding.checkpoint.Checkpoint;
import io.zero4j.sharding.program.MicroBatch;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.function.Function;
import java.util.stream.LongStream;
import java.util.stream.Stream;

/**
 * One rank's share of training a {@link Model}. {@link Zero#trainer} makes one.
 *
 * {@snippet :
 * try (ModelTrainer trainer = Zero.trainer(model, data, config, rank)) {
 *   while (trainer.epochs() < 3) {
 *     trainer.step();
 *   }
 *   double loss = trainer.evaluate(heldOut);
 * }
 * }
 *
 * <p>The data is shuffled anew for each epoch, by the model's seed, and each step takes the next
 * {@code train_batch_size} samples, so results do not depend on the number of ranks. Every rank
 * makes the same calls in the same order. Errors are those of {@link Engine}.
 */
public final class ModelTrainer implements AutoCloseable {
  private static final String POSITION = "data.position";

  private final Model model;
  private final Dataset data;
  private final RankLocation location;
  private final int rows;
  private final CompiledModel compiled;
  private final Collator forLoss;
  private final Collator forOutput;
  private final Function<MicroBatch, Buffer> inference;
  private final StepSamples upcoming;
  private final InputPipeline pipeline;
  private final Evaluator evaluator;
  private final Buffer outputOnHost;
  private final Engine engine;
  private boolean closed;

  ModelTrainer(Model model, Dataset data, ResolvedConfig config, RankLocation location) {
    this.model = model;
    this.data = requireSamples(data);
    this.location = location;
    BatchSizes batch = config.batch().orElseThrow();
    rows = batch.micro();
    DataType type = config.sharding().precision().compute();
    Dag output = model.output();
    MemoryArena arena = new MemoryArena();
    compiled =
        new CompiledModel(
            model.loss(), List.of(output), model.units(), config.graphOptions(), arena);
    forLoss = new Collator(compiled.layout(), model.loss(), type);
    forOutput = new Collator(compiled.layout(), output, type);
    inference = compiled.inference(output);
    InputPipeline.Share share =
        new InputPipeline.Share(location.world().rank(), location.world().size(), rows);
    upcoming =
        new StepSamples(
            share,
            batch.global(),
            location.device().kind() == Device.Kind.DRY_RUN ? _ -> List.of() : this::read);
    InputPipeline.Reader reader =
        location.device().kind() == Device.Kind.DRY_RUN ? (_, _) -> {} : this::fill;
    pipeline = new InputPipeline(compiled.input(), compiled::train, reader, share, arena);
    evaluator = new Evaluator(compiled.input(), arena);
    outputOnHost =
        arena.reserve(
            Placement.STAGING, Category.BUFFERS, type, output.result().shape().elements());
    location.world().limitWaitsTo(config.timeout());
    location.requireSameJob(
        Stream.concat(
                order().entrySet().stream().map(Object::toString), model.loss().toString().lines())
            .toList());
    double lossesInStep =
        (double) batch.global() * (double) model.loss().result().shape().elements();
    engine = EngineFactory.open(location, model.units().all(), config, arena, lossesInStep);
  }

  private static Dataset requireSamples(Dataset data) {
    if (data.size() < 1) {
      throw new BadInputException(
          "the dataset has " + data.size() + " samples: give it at least one");
    }
    return data;
  }

  private List<Collator.Sample> read(long firstSample) {
    return forLoss.read(
        data,
        LongStream.range(firstSample, firstSample + rows)
            .map(position -> Permutation.shuffled(model.seed(), data.size(), position)));
  }

  private void fill(Buffer pinned, long firstSample) {
    forLoss.write(upcoming.from(firstSample), pinned);
    compiled.layout().writeKeys(pinned, rows, model.seed(), firstSample);
  }

  /**
   * Starts an optimizer step, and reads the next samples while it runs.
   *
   * @throws BadInputException with its index, if one of this step's samples does not fit the
   *     model's inputs. The rank has then not begun the step
   */
  public StepResult step() {
    requireOpen();
    upcoming.read(pipeline.position());
    StepResult result = engine.train(pipeline);
    if (upcoming.tryToRead(pipeline.position())) {
      pipeline.readAhead(engine.lanes());
    }
    return result;
  }

  /**
   * How many times the steps so far, with those of a loaded checkpoint, have gone through the data.
   */
  public double epochs() {
    return (double) pipeline.position() / (double) data.size();
  }

  /**
   * The mean loss over all of {@code samples}, which the ranks share out, without dropout.
   *
   * @throws BadInputException if none of them counts
   */
  public double evaluate(Dataset samples) {
    requireOpen();
    location.requireSameJob(List.of("evaluate " + requireSamples(samples).size() + " samples"));
    Evaluator.Mean mean =
        evaluator.evaluate(
            engine,
            location,
            samples.size(),
            rows,
            (pinned, first) -> write(forLoss, samples, first, pinned),
            compiled::evaluate);
    if (mean.count() == 0) {
      throw new BadInputException(
          "the %d samples have no loss, since all their labels are negative and so not counted: number the classes from 0, or use predict for samples without labels"
              .formatted(samples.size()));
    }
    return mean.loss();
  }

  /**
   * The model's output for each of {@code samples}, which need no labels. Each rank gets the
   * outputs of the samples that it passes, and these may differ from rank to rank, or be none.
   */
  public List<float[]> predict(Dataset samples) {
    requireOpen();
    long most =
        location.share("predict", Long.toString(samples.size())).stream()
            .mapToLong(Long::parseLong)
            .max()
            .orElse(0);
    int width = Math.toIntExact(outputOnHost.elements());
    List<float[]> outputs = new ArrayList<>();
    for (long done = 0; done < most; done += rows) {
      long first = done;
      Buffer result =
          inference.apply(
              evaluator.load(engine, pinned -> write(forOutput, samples, first, pinned)));
      for (long row = 0; row < Math.min(rows, samples.size() - first); row++) {
        Evaluator.fetch(engine, result.slice(row * width, width), outputOnHost);
        outputs.add(new float[width]);
        outputOnHost.read(0, outputs.getLast(), 0, width);
      }
    }
    return outputs;
  }

  private void write(Collator collator, Dataset samples, long first, Buffer pinned) {
    List<Collator.Sample> read =
        collator.read(samples, LongStream.range(first, Math.min(samples.size(), first + rows)));
    collator.write(read, pinned);
    compiled.layout().writeKeys(pinned, read.size(), 0, 0);
  }

  /** As {@link Engine#save}, with the place in the data. */
  public void save(Path folder) {
    Map<String, String> state = order();
    state.put(POSITION, Long.toString(pipeline.position()));
    engine.save(folder, state);
  }

  /**
   * Goes on from a checkpoint of {@link #save}, on any number of ranks and at any stage.
   *
   * @throws BadInputException with nothing changed, as {@link Engine#load} does, or if it was made
   *     with another seed or number of samples; {@link Engine#loadWeights} takes its weights alone
   */
  public void load(Path folder) {
    Checkpoint loaded = engine.checkpoints().load(folder, this::requireSameOrder);
    pipeline.startAt(Long.parseLong(loaded.state().getOrDefault(POSITION, "0")));
  }

  private void requireSameOrder(Checkpoint checkpoint) {
    order()
        .forEach(
            (key, value) -> {
              if (!value.equals(checkpoint.state().get(key))) {
                throw new BadInputException(
                    "the %s of the checkpoint %s is %s, and is now %s, so the run cannot go on where it stopped: use the same, or take the weights alone with engine().loadWeights()"
                        .formatted(
                            key,
                            checkpoint,
                            checkpoint.state().getOrDefault(key, "not known"),
                            value));
              }
            });
  }

  /** All that decides which sample a position stands for. */
  private Map<String, String> order() {
    return new TreeMap<>(Map.of("seed", "" + model.seed(), "number of samples", "" + data.size()));
  }

  /** For reading and writing weights. Take steps through {@link #step} alone. */
  public Engine engine() {
    return engine;
  }

  List<OpListing.Row> ops() {
    return compiled.ops();
  }

  private void requireOpen() {
    if (closed) {
      throw new BadInputException(
          "the trainer is closed: step, evaluate and predict before closing it");
    }
  }

  /** As {@link Engine#close}. */
  @Override
  public void close() {
    closed = true;
    engine.close();
  }
}
