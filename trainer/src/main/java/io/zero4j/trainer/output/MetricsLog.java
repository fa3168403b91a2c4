package io.zero4j.trainer.output;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonGenerator;
import io.zero4j.runtime.RunFailedException;
import java.io.BufferedReader;
import java.io.IOException;
import java.nio.channels.Channels;
import java.nio.channels.FileChannel;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** {@code metrics.jsonl}: a line for each step, flushed as it goes. */
public final class MetricsLog implements AutoCloseable {
  private static final Pattern LINE = Pattern.compile("\\{\"step\": ?(\\d{1,18}),.*}");

  private final Path file;
  private final FileChannel channel;
  private final JsonGenerator json;

  /** Opens or makes the file, and drops every line after that of step {@code stepsDone}. */
  MetricsLog(Path file, long stepsDone) throws IOException {
    this.file = file;
    long kept = Files.exists(file) ? bytesUpTo(file, stepsDone) : 0;
    this.channel = FileChannel.open(file, StandardOpenOption.CREATE, StandardOpenOption.WRITE);
    channel.truncate(kept).position(kept);
    this.json =
        new JsonFactory()
            .createGenerator(Channels.newOutputStream(channel))
            .setRootValueSeparator(null);
  }

  /** A line that a kill cut short belongs to a step after the checkpoint's, and does not match. */
  private static long bytesUpTo(Path file, long step) throws IOException {
    long bytes = 0;
    try (BufferedReader lines = Files.newBufferedReader(file, StandardCharsets.ISO_8859_1)) {
      for (String line = lines.readLine(); line != null; line = lines.readLine()) {
        Matcher whole = LINE.matcher(line);
        if (!whole.matches() || Long.parseLong(whole.group(1)) > step) {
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
    try {
      json.writeStartObject();
      json.writeNumberField("step", metrics.step());
      writeOrNull("loss", metrics.loss());
      writeOrNull("grad_norm", metrics.gradientNorm());
      writeOrNull("lr", metrics.rate());
      json.writeBooleanField("skipped", metrics.skipped());
      writeOrNull("step_ms", metrics.millis());
      writeOrNull("tokens_per_second", metrics.tokensPerSecond());
      json.writeEndObject();
      json.writeRaw('\n');
      json.flush();
    } catch (IOException e) {
      throw failure(e);
    }
  }

  /** JSON has no infinity and no NaN. */
  private void writeOrNull(String name, double value) throws IOException {
    if (Double.isFinite(value)) {
      json.writeNumberField(name, value);
    } else {
      json.writeNullField(name);
    }
  }

  @Override
  public void close() {
    try {
      json.close();
    } catch (IOException e) {
      throw failure(e);
    }
  }

  private RunFailedException failure(IOException cause) {
    return new RunFailedException("cannot write " + file + ": " + cause.getMessage(), cause);
  }
}
