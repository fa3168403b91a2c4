package io.zero4j.trainer.output;

import com.fasterxml.jackson.databind.node.ObjectNode;
import io.zero4j.runtime.RunFailedException;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.channels.Channels;
import java.nio.channels.FileChannel;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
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
    long kept = Files.exists(file) ? bytesUpTo(file, stepsDone) : 0;
    this.channel = FileChannel.open(file, StandardOpenOption.CREATE, StandardOpenOption.WRITE);
    channel.truncate(kept).position(kept);
    this.out = Channels.newOutputStream(channel);
  }

  private static long bytesUpTo(Path file, long step) throws IOException {
    long bytes = 0;
    try (BufferedReader lines = Files.newBufferedReader(file, StandardCharsets.ISO_8859_1)) {
      for (String line = lines.readLine(); line != null; line = lines.readLine()) {
        if (!StepLines.isUpTo(line, step)) {
          break;
        }
        bytes += line.length() + 1;
      }
    }
    return bytes;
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
            .put("lr", StepLines.orNull(metrics.rate()))
            .put("skipped", metrics.skipped())
            .put("step_ms", StepLines.orNull(metrics.millis()))
            .put("tokens_per_second", StepLines.orNull(metrics.tokensPerSecond()));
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
