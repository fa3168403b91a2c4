package io.zero4j.trainer.output;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonGenerator;
import io.zero4j.runtime.RunFailedException;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;

/** {@code metrics.jsonl}: a line for each step, flushed as it goes. */
public final class MetricsLog implements AutoCloseable {
  private final Path file;
  private final JsonGenerator json;

  MetricsLog(Path file) throws IOException {
    this.file = file;
    this.json =
        new JsonFactory()
            .createGenerator(Files.newBufferedWriter(file, StandardOpenOption.CREATE_NEW))
            .setRootValueSeparator(null);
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
