package io.zero4j.trainer.data.jinja;

import java.util.Comparator;
import java.util.HashSet;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.function.Predicate;
import java.util.function.Supplier;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/** Filters and tests. */
final class JinjaFilters {
  private static final Python.Nothing UNDEFINED = Python.Nothing.UNDEFINED;
  private static final JinjaCall NO_ARGUMENTS = new JinjaCall(List.of(), Map.of());

  private JinjaFilters() {}

  static Object apply(Python python, String name, Object value, JinjaCall call) {
    python.step();
    return switch (name) {
      case "trim" -> JinjaFunctions.method(python, python.str(value), "strip", call);
      case "upper", "lower", "capitalize", "title", "replace" ->
          JinjaFunctions.method(python, python.str(value), name, call);
      case "string", "safe" -> python.str(value);
      case "format" -> JinjaFunctions.fill(python, python.str(value), "%s", call);
      case "tojson" -> PythonText.json(python, value, call);
      case "indent" -> indent(python, python.text(value), call);
      case "length", "count" ->
          switch (value) {
            case String text -> python.paid(text).codePoints().count();
            case List<?> items -> (long) items.size();
            default -> (long) python.items(value).size();
          };
      case "default", "d" ->
          value == UNDEFINED || (call.flag(1, "boolean") && !Python.truth(value))
              ? call.get(0, "default_value", "")
              : value;
      case "int" ->
          number(python, value).<Object>map(Double::longValue).orElse(call.get(0, "default", 0L));
      case "float" ->
          number(python, value).<Object>map(real -> real).orElse(call.get(0, "default", 0.0));
      case "abs" -> python.compare(value, 0L) < 0 ? python.apply("-", 0L, value) : value;
      case "items" ->
          value == UNDEFINED ? List.of() : JinjaFunctions.method(python, value, "items", call);
      case "dictsort" ->
          sorted(
              python,
              python.items(apply(python, "items", value, NO_ARGUMENTS)),
              call.get(1, "by").equals("value") ? 1L : 0L,
              call.flag(0, "case_sensitive"),
              call.flag(2, "reverse"));
      case "reverse" -> python.slice(value, Python.Nothing.NONE, Python.Nothing.NONE, -1L);
      case "select", "reject", "selectattr", "rejectattr" -> select(python, name, value, call);
      default -> ofItems(python, name, () -> python.items(value), call);
    };
  }

  private static Object ofItems(
      Python python, String name, Supplier<List<?>> items, JinjaCall call) {
    return switch (name) {
      case "list" -> items.get();
      case "first" -> python.member(items.get(), 0L);
      case "last" -> python.member(items.get(), -1L);
      case "min", "max" ->
          python.member(
              sorted(
                  python,
                  items.get(),
                  call.get(1, "attribute"),
                  call.flag(0, "case_sensitive"),
                  name.equals("max")),
              0L);
      case "sort" ->
          sorted(
              python,
              items.get(),
              call.get(2, "attribute"),
              call.flag(1, "case_sensitive"),
              call.flag(0, "reverse"));
      case "join" ->
          python.join(
              python.str(call.get(0, "d", "")),
              items.get().stream()
                  .map(item -> attribute(python, item, call.get(1, "attribute")))
                  .toList());
      case "unique" -> {
        Set<Object> seen = new HashSet<>();
        yield items.get().stream()
            .filter(
                item ->
                    seen.add(
                        sortKey(
                            python,
                            item,
                            call.get(1, "attribute"),
                            call.flag(0, "case_sensitive"))))
            .toList();
      }
      case "map" -> items.get().stream().map(item -> mapped(python, item, call)).toList();
      default -> throw new JinjaException("the filter " + name + " is not supported");
    };
  }

  private static Object mapped(Python python, Object item, JinjaCall call) {
    if (!call.positional().isEmpty()) {
      return apply(python, python.text(call.get(0, "")), item, call.after(1));
    }
    Object found = attribute(python, item, call.get(0, "attribute"));
    return found == UNDEFINED ? call.get(1, "default", UNDEFINED) : found;
  }

  private static List<?> select(Python python, String name, Object value, JinjaCall call) {
    Object path = name.endsWith("attr") ? call.get(0, "") : Python.Nothing.NONE;
    JinjaCall test = call.after(name.endsWith("attr") ? 1 : 0);
    Predicate<Object> passes =
        test.positional().isEmpty()
            ? Python::truth
            : item -> test(python, python.text(test.get(0, "")), item, test.after(1));
    return python.items(Python.truth(value) ? value : UNDEFINED).stream()
        .filter(item -> passes.test(attribute(python, item, path)) == name.startsWith("select"))
        .toList();
  }

  /** The item itself for none, and else its member, which may be a dotted path. */
  private static Object attribute(Python python, Object item, Object path) {
    if (!(path instanceof String dotted)) {
      return path == Python.Nothing.NONE ? item : python.member(item, path);
    }
    Object value = item;
    for (String name : python.paid(dotted).split("\\.", -1)) {
      value = python.member(value, name);
    }
    return value;
  }

  private static Object sortKey(Python python, Object item, Object path, boolean caseSensitive) {
    Object key = python.key(attribute(python, item, path));
    return key instanceof String text && !caseSensitive ? text.toLowerCase(Locale.ROOT) : key;
  }

  private static List<?> sorted(
      Python python, List<?> items, Object path, boolean caseSensitive, boolean reverse) {
    Comparator<Object> order =
        Comparator.comparing(item -> sortKey(python, item, path, caseSensitive), python::compare);
    return items.stream().sorted(reverse ? order.reversed() : order).toList();
  }

  private static Optional<Double> number(Python python, Object value) {
    return Optional.of(
            value instanceof Boolean flag ? (flag ? "1" : "0") : python.str(value).strip())
        .filter(text -> text.matches("[-+]?\\d+(\\.\\d*)?([eE][-+]?\\d+)?"))
        .map(Double::valueOf);
  }

  private static String indent(Python python, String text, JinjaCall call) {
    Object width = call.get(0, "width", 4L);
    String margin = width instanceof Long count ? python.repeat(" ", count) : python.text(width);
    List<String> lines = (text + "\n").lines().toList();
    return IntStream.range(0, lines.size())
        .mapToObj(
            i ->
                ((i == 0 ? call.flag(1, "first") : call.flag(2, "blank") || !lines.get(i).isEmpty())
                        ? python.paid(margin)
                        : "")
                    + lines.get(i))
        .collect(Collectors.joining("\n"));
  }

  static boolean test(Python python, String name, Object value, JinjaCall call) {
    python.step();
    Object other = call.get(0, "other");
    return switch (name) {
      case "defined" -> value != UNDEFINED;
      case "undefined" -> value == UNDEFINED;
      case "none" -> value == Python.Nothing.NONE;
      case "true", "false" -> value instanceof Boolean flag && flag == name.equals("true");
      case "boolean" -> value instanceof Boolean;
      case "integer" -> value instanceof Long;
      case "float" -> value instanceof Double;
      case "number" -> value instanceof Number || value instanceof Boolean;
      case "string" -> value instanceof String;
      case "mapping" -> value instanceof Map;
      case "callable" -> value instanceof Python.Function;
      case "iterable", "sequence" ->
          value instanceof String
              || value instanceof List
              || value instanceof Map
              || value == UNDEFINED;
      case "odd" -> Python.whole(value) % 2 != 0;
      case "even" -> Python.whole(value) % 2 == 0;
      case "divisibleby" -> Python.whole(value) % Python.whole(other) == 0;
      case "sameas" ->
          Python.typeOf(value).equals(Python.typeOf(other)) && python.equal(value, other);
      case "eq", "equalto" -> python.holds("==", value, other);
      case "ne" -> python.holds("!=", value, other);
      case "lt", "lessthan" -> python.holds("<", value, other);
      case "le" -> python.holds("<=", value, other);
      case "gt", "greaterthan" -> python.holds(">", value, other);
      case "ge" -> python.holds(">=", value, other);
      case "==", "!=", "<", "<=", ">", ">=", "in" -> python.holds(name, value, other);
      default -> throw new JinjaException("the test " + name + " is not supported");
    };
  }
}
