package io.zero4j.trainer;

import io.zero4j.config.Job;
import io.zero4j.config.LoraKeys;
import io.zero4j.engine.ZeroConfig;
import io.zero4j.graph.compile.Fp8Mode;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.cluster.LaunchEnvironment;
import io.zero4j.trainer.data.Corpus;
import io.zero4j.trainer.data.Samples;
import io.zero4j.trainer.job.Evaluation;
import io.zero4j.trainer.job.TrainingJob;
import io.zero4j.trainer.launch.Failure;
import io.zero4j.trainer.launch.Hardware;
import io.zero4j.trainer.launch.Launcher;
import io.zero4j.trainer.launch.RankProcesses;
import io.zero4j.trainer.launch.RestartSupervisor;
import io.zero4j.trainer.output.HeldOutLoss;
import io.zero4j.trainer.output.JsonText;
import java.io.PrintWriter;
import java.nio.file.Path;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;

/** {@code zero4j eval}. It trains nothing, and writes no run. */
@Command(
    name = "eval",
    description = "Prints a model's loss on data.eval_path, or else on all of data.path.",
    footer = {
      "  zero4j eval job.yaml",
      "  zero4j eval job.yaml --set model.path=runs/one/model --json",
      "  zero4j eval job.yaml --set model.adapter=runs/one/adapter --set data.eval_path=test.jsonl"
    })
final class EvalCommand extends ConsoleCommand {
  @Mixin private JobArguments arguments = new JobArguments();

  @Mixin private DeviceOption device = new DeviceOption();

  @Option(names = "--json", description = "Prints the loss and the counted tokens as JSON.")
  private boolean json;

  @Override
  public Integer call() {
    Optional<LaunchEnvironment> launch = LaunchEnvironment.detect(System.getenv());
    LaunchEnvironment place = launch.orElseGet(LaunchEnvironment::alone);
    ZeroConfig config =
        arguments.complete(arguments.between(Evaluation.DEFAULTS, Evaluation.OVERRIDES));
    refuseCheckpoint(config.job());
    Hardware hardware = arguments.hardware(config, device.given(), launch);
    TrainingJob job = Evaluation.job(config, hardware.ranks(), hardware.isGpu());
    try (Corpus data = job.openData()) {
      if (RankProcesses.child().isEmpty() && place.rank() == 0) {
        data.check();
        announce(job, data);
      }
      if (hardware.isGpu() && job.ranks() > place.size()) {
        List<String> words = originalArguments();
        return new RestartSupervisor(Main.class, words, arguments.files(), 0).runOnce(job.ranks())
            ? 0
            : Failure.TERMINATED;
      }
      HeldOutLoss loss = evaluate(job, data.samples(), hardware, place);
      if (place.rank() == 0) {
        print(loss);
      }
      return 0;
    }
  }

  /** A job file's own {@code train.resume} is for training; one in {@code --set} was meant here. */
  private void refuseCheckpoint(Job job) {
    if (job.saving().resumeFrom().isPresent()
        && arguments.assignments().stream().anyMatch(each -> each.startsWith("train.resume="))) {
      throw new BadInputException(
          "train.resume: eval reads no checkpoint. Make a folder of it with `zero4j export CHECKPOINT DIR`, and name that in model.path, or in model.adapter if it is an adapter");
    }
  }

  private static HeldOutLoss evaluate(
      TrainingJob job, Samples samples, Hardware hardware, LaunchEnvironment place) {
    return place.size() > 1 || hardware.isGpu()
        ? Launcher.inProcessGroup(
            job,
            place,
            hardware,
            processGroup -> Evaluation.on(job, samples, Launcher.open(job, hardware, processGroup)))
        : Launcher.onCpu(job, (location, _) -> Evaluation.on(job, samples, location));
  }

  /** Names the weights, since a training job's own are those from before its run. */
  private void announce(TrainingJob job, Corpus data) {
    PrintWriter err = err();
    data.notes().forEach(err::println);
    String adapter =
        job.config().job().adapter().orElse(null) instanceof LoraKeys.Saved(Path folder)
            ? " with " + folder
            : "";
    err.println(
        "Evaluating %s%s in %s, on %s"
            .formatted(
                job.startingFolder().map(Path::toString).orElse("fresh weights"),
                adapter,
                job.resolved().fp8() == Fp8Mode.OFF ? job.type() : "FP8",
                data.samples().heldOut().isPresent() ? "the held-out rows" : "all that was read"));
    err.flush();
  }

  private void print(HeldOutLoss loss) {
    if (!Double.isFinite(loss.loss())) {
      throw new RunFailedException(
          "the loss is %s: the weights are broken, or need a wider type than fp16"
              .formatted(loss.loss()));
    }
    PrintWriter out = out();
    if (json) {
      out.print(
          JsonText.of(
              new TreeMap<String, Object>(Map.of("loss", loss.loss(), "tokens", loss.tokens()))));
    } else {
      out.printf(
          Locale.ROOT,
          "loss %.4f, perplexity %.2f, over %,d tokens%n",
          loss.loss(),
          loss.perplexity(),
          loss.tokens());
    }
    out.flush();
  }
}
