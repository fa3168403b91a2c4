package io.zero4j.trainer.data.jinja;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/** The variables of a part of a template, and where that part writes. */
final class JinjaScope {
  /** Only the marks of the outermost output are read. */
  private record Output(
      StringBuilder text,
      IdentityHashMap<Object, JinjaTemplate.Span> loops,
      List<JinjaTemplate.Span> generated) {
    Output() {
      this(new StringBuilder(), new IdentityHashMap<>(), new ArrayList<>());
    }
  }

  private final Python python;
  private final @Nullable JinjaScope outer;
  private final Output output;
  private final Map<String, Object> variables = new HashMap<>();

  JinjaScope(Python python, Map<String, Object> given) {
    this(python, null, new Output());
    variables.putAll(JinjaFunctions.globals(python));
    variables.putAll(given);
  }

  private JinjaScope(Python python, @Nullable JinjaScope outer, Output output) {
    this.python = python;
    this.outer = outer;
    this.output = output;
  }

  Python python() {
    return python;
  }

  JinjaScope inner() {
    return new JinjaScope(python, this, output);
  }

  /** An inner scope that writes to a text of its own. */
  JinjaScope capturing() {
    return new JinjaScope(python, this, new Output());
  }

  Object get(String name) {
    python.step();
    Object value = variables.get(name);
    return value != null ? value : outer != null ? outer.get(name) : Python.Nothing.UNDEFINED;
  }

  void set(String name, Object value) {
    variables.put(name, value);
  }

  void write(String text) {
    output.text.append(python.paid(text));
  }

  int position() {
    return output.text.length();
  }

  /** Notes what has been written since {@code start} for an item of a loop. */
  void markLoop(Object item, int start) {
    if (item instanceof Map && position() > start) {
      output.loops.merge(
          item,
          new JinjaTemplate.Span(start, position()),
          (old, now) -> old.end() - old.start() > now.end() - now.start() ? old : now);
    }
  }

  void markGenerated(int start) {
    output.generated.add(new JinjaTemplate.Span(start, position()));
  }

  JinjaTemplate.Rendered rendered() {
    return new JinjaTemplate.Rendered(output.text.toString(), output.loops, output.generated);
  }
}
