package io.zero4j.trainer.output;

import com.fasterxml.jackson.databind.node.JsonNodeFactory;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * The lines of {@code metrics.jsonl} and {@code eval.jsonl}: objects that start with their step.
 */
final class StepLines {
  private static final Pattern WHOLE = Pattern.compile("\\{\"step\": ?(\\d{1,18}),.*}");

  private StepLines() {}

  static ObjectNode start(long step) {
    return JsonNodeFactory.instance.objectNode().put("step", step);
  }

  /** JSON has no infinity and no NaN. */
  static @Nullable Double orNull(double value) {
    return Double.isFinite(value) ? value : null;
  }

  /** Whether a line is of {@code step} or earlier. One that a kill cut short is of a later step. */
  static boolean isUpTo(String line, long step) {
    Matcher whole = WHOLE.matcher(line);
    return whole.matches() && Long.parseLong(whole.group(1)) <= step;
  }
}
