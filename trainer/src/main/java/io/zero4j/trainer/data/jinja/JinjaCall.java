package io.zero4j.trainer.data.jinja;

import java.util.List;
import java.util.Map;

/** The arguments of a function, method, filter or test. */
record JinjaCall(List<Object> positional, Map<String, Object> named) {
  Object get(int position, String name, Object otherwise) {
    return position < positional.size()
        ? positional.get(position)
        : named.getOrDefault(name, otherwise);
  }

  Object get(int position, String name) {
    return get(position, name, Python.Nothing.NONE);
  }

  boolean flag(int position, String name) {
    return Python.truth(get(position, name));
  }

  /** Without the first {@code count} positional ones. */
  JinjaCall after(int count) {
    return new JinjaCall(positional.stream().skip(count).toList(), named);
  }
}
