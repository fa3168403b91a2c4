package io.zero4j.trainer.data.jinja;

import com.fasterxml.jackson.databind.JsonNode;
import java.util.IdentityHashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Supplier;

/** A parsed template, with {@code trim_blocks} and {@code lstrip_blocks}. It is immutable. */
public final class JinjaTemplate {
  private static final int MOST_CHARACTERS = 1 << 20;

  /** A part of the text, in characters. */
  public record Span(int start, int end) {}

  /**
   * What a template wrote.
   *
   * @param loops for each dict that a loop went over, by identity, the most that one pass wrote
   * @param generated the {@code generation} blocks
   */
  public record Rendered(String text, IdentityHashMap<Object, Span> loops, List<Span> generated) {}

  private final JinjaStatements.Statement body;

  /** Parses a template, or throws {@link JinjaException}. */
  public JinjaTemplate(String source) {
    if (source.length() > MOST_CHARACTERS) {
      throw new JinjaException("it is longer than the limit of " + MOST_CHARACTERS + " characters");
    }
    body = shallow(() -> new JinjaStatements(new JinjaLexer(source)).template());
  }

  /** JSON as a template sees it. */
  public static Object valueOf(JsonNode json) {
    return switch (json.getNodeType()) {
      case OBJECT -> {
        Map<Object, Object> dict = new LinkedHashMap<>();
        json.forEachEntry((key, value) -> dict.put(key, valueOf(value)));
        yield dict;
      }
      case ARRAY -> json.valueStream().map(JinjaTemplate::valueOf).toList();
      case NUMBER ->
          json.isIntegralNumber() && json.canConvertToLong()
              ? (Object) json.asLong()
              : (Object) json.asDouble();
      case BOOLEAN -> json.asBoolean();
      case STRING -> json.asText();
      default -> Python.Nothing.NONE;
    };
  }

  /**
   * Renders, with work and memory in proportion to the variables' size.
   *
   * @param variables each from {@link #valueOf}, or a list of such
   * @throws JinjaException if the template fails or passes that limit
   */
  public Rendered render(Map<String, Object> variables) {
    JinjaScope scope = new JinjaScope(new Python(variables), variables);
    shallow(() -> body.run(scope));
    return scope.rendered();
  }

  private static <T> T shallow(Supplier<T> work) {
    try {
      return work.get();
    } catch (StackOverflowError e) {
      throw new JinjaException("it nests too deeply, or calls itself without end");
    }
  }
}
