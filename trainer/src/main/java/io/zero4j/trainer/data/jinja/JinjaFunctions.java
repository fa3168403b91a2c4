package io.zero4j.trainer.data.jinja;

import java.time.LocalDateTime;
import java.time.format.DateTimeFormatter;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.function.IntPredicate;
import java.util.function.Supplier;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/** The global functions, and the methods of strings and dicts. */
final class JinjaFunctions {
  /** It is always this day, or the same data would give other ids tomorrow, and not resume. */
  private static final LocalDateTime TODAY = LocalDateTime.of(2024, 7, 26, 0, 0);

  private static final Map<String, String> DATE_FIELDS =
      Map.ofEntries(
          Map.entry("%Y", "yyyy"),
          Map.entry("%y", "yy"),
          Map.entry("%m", "MM"),
          Map.entry("%d", "dd"),
          Map.entry("%-d", "d"),
          Map.entry("%b", "MMM"),
          Map.entry("%B", "MMMM"),
          Map.entry("%a", "EEE"),
          Map.entry("%A", "EEEE"),
          Map.entry("%H", "HH"),
          Map.entry("%M", "mm"),
          Map.entry("%S", "ss"));
  private static final Pattern DATE_FIELD = Pattern.compile("%-?.");
  private static final Pattern WORD = Pattern.compile("\\p{L}+");
  private static final Pattern SPACES = Pattern.compile("(?U)\\s+");
  private static final int MOST_QUOTED = 300;

  private JinjaFunctions() {}

  static Map<String, Python.Function> globals(Python python) {
    return Map.of(
        "raise_exception",
        call -> {
          String message = PythonText.repr(python, python.str(call.get(0, "message")));
          throw new JinjaException(
              "it says " + message.substring(0, Math.min(message.length(), MOST_QUOTED)));
        },
        "dict",
        JinjaCall::named,
        "namespace",
        call -> {
          Python.Namespace namespace = new Python.Namespace();
          Object initial = call.get(0, "", Map.of());
          python
              .items(initial)
              .forEach(
                  key -> namespace.attributes.put(python.key(key), python.member(initial, key)));
          namespace.attributes.putAll(call.named());
          return namespace;
        },
        "range",
        call -> {
          long first = Python.whole(call.get(0, "start"));
          return call.positional().size() == 1
              ? python.range(0, first, 1)
              : python.range(
                  first, Python.whole(call.get(1, "stop")), Python.whole(call.get(2, "step", 1L)));
        },
        "strftime_now",
        call ->
            DATE_FIELD
                .matcher(python.text(call.get(0, "format")))
                .replaceAll(field -> date(python, field.group())));
  }

  private static String date(Python python, String field) {
    python.steps(MOST_QUOTED);
    String pattern = DATE_FIELDS.get(field);
    if (pattern == null) {
      throw new JinjaException("the date field " + field + " is not supported");
    }
    return DateTimeFormatter.ofPattern(pattern, Locale.US).format(TODAY);
  }

  static Object method(Python python, Object value, String name, JinjaCall call) {
    if (value instanceof String text) {
      return ofString(python, python.paid(text), name, call);
    }
    if (!(value instanceof Map<?, ?> dict)) {
      throw unknown(value, name);
    }
    return switch (name) {
      case "get" -> {
        Object found = python.member(dict, call.get(0, "key"));
        yield found == Python.Nothing.UNDEFINED ? call.get(1, "default") : found;
      }
      case "keys" -> python.items(dict);
      case "values" -> python.items(List.copyOf(dict.values()));
      case "items" ->
          python.items(dict).stream().map(key -> List.of(key, python.member(dict, key))).toList();
      default -> throw unknown(value, name);
    };
  }

  private static JinjaException unknown(Object value, String name) {
    return new JinjaException("%s has no method %s here".formatted(Python.typeOf(value), name));
  }

  private static Object ofString(Python python, String text, String name, JinjaCall call) {
    Object first = call.get(0, "sep");
    if (first instanceof String part) {
      python.search(text, part);
    }
    Supplier<Stream<String>> affixes =
        () ->
            python.items(first instanceof List ? first : List.of(first)).stream().map(python::text);
    return switch (name) {
      case "strip", "lstrip", "rstrip" ->
          strip(
              text,
              name,
              first == Python.Nothing.NONE ? JinjaFunctions::isSpace : among(python.text(first)));
      case "startswith" -> affixes.get().anyMatch(text::startsWith);
      case "endswith" -> affixes.get().anyMatch(text::endsWith);
      case "removeprefix" ->
          text.startsWith(python.text(first)) ? text.substring(python.text(first).length()) : text;
      case "removesuffix" ->
          text.endsWith(python.text(first))
              ? text.substring(0, text.length() - python.text(first).length())
              : text;
      case "upper" -> text.toUpperCase(Locale.ROOT);
      case "lower" -> text.toLowerCase(Locale.ROOT);
      case "capitalize" -> capitalized(text);
      case "title" -> WORD.matcher(text).replaceAll(word -> capitalized(word.group()));
      case "split" -> split(python, text, first, Python.whole(call.get(1, "maxsplit", -1L)));
      case "splitlines" -> python.items(text.lines().toList());
      case "replace" ->
          python.join(
              python.text(call.get(1, "new")),
              split(python, text, python.text(first), Python.whole(call.get(2, "count", -1L))));
      case "count" -> split(python, text, python.text(first), -1).size() - 1L;
      case "find", "rfind" -> {
        int at =
            name.equals("find")
                ? text.indexOf(python.text(first))
                : text.lastIndexOf(python.text(first));
        yield at < 0 ? -1L : (long) text.codePointCount(0, at);
      }
      case "join" -> python.join(text, python.items(first));
      case "format" -> fill(python, text, "{}", call);
      default -> throw unknown(text, name);
    };
  }

  /** Puts the arguments in place of each {@code slot}. No other format is supported. */
  static String fill(Python python, String format, String slot, JinjaCall call) {
    List<String> parts = split(python, format, slot, -1);
    if (parts.size() != call.positional().size() + 1 || !call.named().isEmpty()) {
      throw new JinjaException("format takes only one " + slot + " for each argument here");
    }
    return IntStream.range(0, parts.size())
        .mapToObj(i -> parts.get(i) + python.str(call.get(i, "", "")))
        .collect(Collectors.joining());
  }

  private static String capitalized(String text) {
    int second = text.isEmpty() ? 0 : text.offsetByCodePoints(0, 1);
    return text.substring(0, second).toUpperCase(Locale.ROOT)
        + text.substring(second).toLowerCase(Locale.ROOT);
  }

  /** Unlike Java, Python takes spaces that do not break a line for white space too. */
  private static boolean isSpace(int character) {
    return Character.isWhitespace(character)
        || Character.isSpaceChar(character)
        || character == 0x85;
  }

  private static IntPredicate among(String characters) {
    return character -> characters.indexOf(character) >= 0;
  }

  private static String strip(String text, String method, IntPredicate stripped) {
    int start = 0;
    int end = text.length();
    while (!method.equals("rstrip") && start < end && stripped.test(text.codePointAt(start))) {
      start = text.offsetByCodePoints(start, 1);
    }
    while (!method.equals("lstrip") && start < end && stripped.test(text.codePointBefore(end))) {
      end = text.offsetByCodePoints(end, -1);
    }
    return text.substring(start, end);
  }

  private static List<String> split(Python python, String text, Object separator, long most) {
    int limit = most < 0 ? -1 : (int) Math.min(most, text.length()) + 1;
    python.steps(text.length() / 2);
    if (separator == Python.Nothing.NONE) {
      return Stream.of(
              SPACES.split(
                  text,
                  text.isEmpty() || limit < 0 || !isSpace(text.charAt(0)) ? limit : limit + 1))
          .filter(word -> !word.isEmpty())
          .toList();
    }
    if (python.text(separator).isEmpty()) {
      throw new JinjaException("a separator is empty");
    }
    return List.of(text.split(Pattern.quote(python.text(separator)), limit));
  }
}
