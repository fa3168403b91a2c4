package io.zero4j.trainer.output;

import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.zero4j.runtime.RunFailedException;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.channels.Channels;
import java.nio.channels.FileChannel;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;

/** {@code metrics.jsonl}: a line for each step, flushed as it goes. */
public final class MetricsLog implements AutoCloseable {
  private final Path file;
  private final FileChannel channel;
  private final OutputStream out;

  /** Opens or makes the file, and drops every line after that of step {@code stepsDone}. */
  MetricsLog(Path file, long stepsDone) throws IOException {
    this.file = file;
    LineFile.keep(file, line -> StepLines.isUpTo(line, stepsDone));
    this.channel = FileChannel.open(file, StandardOpenOption.CREATE, StandardOpenOption.APPEND);
    this.out = Channels.newOutputStream(channel);
  }

  /** Returns when the lines so far are on the disk. */
  public void sync() {
    try {
      channel.force(false);
    } catch (IOException e) {
      throw failure(e);
    }
  }

  public void append(StepMetrics metrics) {
    ObjectNode line =
        StepLines.start(metrics.step())
            .put("loss", StepLines.orNull(metrics.loss()))
            .put("grad_norm", StepLines.orNull(metrics.gradientNorm()))
            .put("lr", StepLines.orNull(metrics.learningRate()))
            .put("skipped", metrics.skipped())
            .put("step_ms", StepLines.orNull(metrics.millis()))
            .put("tokens_per_second", StepLines.orNull(metrics.tokensPerSecond()))
            .put("padding", metrics.padding());
    if (!metrics.expertImbalance().isEmpty()) {
      ArrayNode layers = line.putArray("expert_imbalance");
      metrics.expertImbalance().forEach(each -> layers.add(StepLines.orNull(each)));
    }
    try {
      out.write((line + "\n").getBytes(StandardCharsets.UTF_8));
    } catch (IOException e) {
      throw failure(e);
    }
  }

  @Override
  public void close() {
    try {
      channel.close();
    } catch (IOException e) {
      throw failure(e);
    }
  }

  private RunFailedException failure(IOException cause) {
    return new RunFailedException("cannot write " + file + ": " + cause.getMessage(), cause);
  }
}
