package io.zero4j.trainer.output;

import com.fasterxml.jackson.databind.node.ObjectNode;
import io.zero4j.config.Job;
import io.zero4j.runtime.RunFailedException;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Where figures go beside {@code metrics.jsonl}: the config's monitors, and {@code eval.jsonl}. */
public final class Monitors {
  private static final Logger LOG = LoggerFactory.getLogger(Monitors.class);
  private static final String TAG = "Train/Samples/";

  private final OutputFolder output;
  private final long samplesPerStep;
  private final long stepsDone;
  private final long samplesDone;
  private final List<Monitor> monitors = new ArrayList<>();

  /** Starts after {@code stepsDone}, and drops what an earlier run wrote of later steps. */
  public Monitors(
      Job job, OutputFolder output, long samplesPerStep, long stepsDone, long samplesDone) {
    this.output = output;
    this.samplesPerStep = samplesPerStep;
    this.stepsDone = stepsDone;
    this.samplesDone = samplesDone;
    Optional<Job.Monitor> tensorboard = job.monitor("tensorboard");
    Optional<Job.Monitor> csv = job.monitor("csv_monitor");
    try {
      LineFile.keep(
          output.evaluations(), line -> stepsDone > 0 && StepLines.isUpTo(line, stepsDone));
      if (tensorboard.isPresent()) {
        monitors.add(new EventFile(folderOf(tensorboard.get()), samplesDone));
      }
      if (csv.isPresent()) {
        monitors.add(new CsvMonitor(folderOf(csv.get()), samplesDone));
      }
    } catch (IOException e) {
      throw failure(e);
    }
  }

  /** A config from elsewhere often names a folder of that machine, which is no reason to stop. */
  private Path folderOf(Job.Monitor monitor) throws IOException {
    Path own = output.path().resolve(monitor.section());
    Path wanted = Path.of(monitor.folder().orElse(own).toString(), monitor.jobName());
    if (wanted.toFile().mkdirs() || (Files.isDirectory(wanted) && Files.isWritable(wanted))) {
      return wanted;
    }
    LOG.warn(
        "{}.output_path: {} cannot be written, so the monitor writes to {}",
        monitor.section(),
        wanted,
        own);
    return Files.createDirectories(own);
  }

  public void write(StepMetrics metrics, double lossScale) {
    write(
        metrics.step(),
        Map.of(
            TAG + "train_loss", metrics.loss(),
            TAG + "lr", metrics.learningRate(),
            TAG + "loss_scale", lossScale,
            TAG + "grad_norm", metrics.gradientNorm(),
            TAG + "tokens_per_second", metrics.tokensPerSecond()));
  }

  public void write(HeldOutLoss held) {
    ObjectNode line =
        StepLines.start(held.step())
            .put("loss", StepLines.orNull(held.loss()))
            .put("perplexity", StepLines.orNull(held.perplexity()))
            .put("tokens", held.tokens());
    try {
      LineFile.append(output.evaluations(), line.toString());
    } catch (IOException e) {
      throw failure(e);
    }
    write(
        held.step(),
        Map.of(TAG + "eval_loss", held.loss(), TAG + "eval_perplexity", held.perplexity()));
  }

  private void write(long step, Map<String, Double> byTag) {
    try {
      for (Monitor monitor : monitors) {
        monitor.write(samplesDone + (step - stepsDone) * samplesPerStep, new TreeMap<>(byTag));
      }
    } catch (IOException e) {
      throw failure(e);
    }
  }

  private static RunFailedException failure(IOException cause) {
    return new RunFailedException(
        "cannot write the run's figures (" + cause + "): check the free space and the permissions",
        cause);
  }
}
