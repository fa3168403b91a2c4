package io.zero4j.trainer.data.jinja;

import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.ToLongFunction;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import java.util.stream.Stream;

/**
 * Python's values and operators, under a budget. A value is a {@code String}, {@code Long}, {@code
 * Double}, {@code Boolean}, {@code List}, {@code Map} or of a type below. Work is paid before it is
 * done, in units of about a character.
 */
final class Python {
  private static final long BASE_BUDGET = 1 << 25;
  private static final long BUDGET_PER_UNIT_OF_INPUT = 128;
  private static final int STEP = 8;

  /** What is no value. */
  enum Nothing {
    NONE,
    UNDEFINED
  }

  /** A macro, or one of the global functions. */
  @FunctionalInterface
  interface Function {
    Object call(JinjaCall call);
  }

  /** The one value that can change. */
  static final class Namespace {
    final Map<Object, Object> attributes = new HashMap<>();
  }

  /** The variable {@code loop}. */
  static final class Loop {
    private final List<Object> items;
    private final int index;

    Loop(List<Object> items, int index) {
      this.items = items;
      this.index = index;
    }

    private Object get(Object name) {
      boolean last = index == items.size() - 1;
      return switch (name.toString()) {
        case "index" -> index + 1L;
        case "index0" -> (long) index;
        case "revindex" -> (long) items.size() - index;
        case "revindex0" -> items.size() - 1L - index;
        case "length" -> (long) items.size();
        case "first" -> index == 0;
        case "last" -> last;
        case "previtem" -> index == 0 ? Nothing.UNDEFINED : items.get(index - 1);
        case "nextitem" -> last ? Nothing.UNDEFINED : items.get(index + 1);
        default -> throw new JinjaException("loop." + name + " is not supported");
      };
    }
  }

  private long budget;

  Python(Object input) {
    budget = BASE_BUDGET + BUDGET_PER_UNIT_OF_INPUT * size(input);
  }

  private static long size(Object value) {
    return switch (value) {
      case String text -> text.length();
      case Collection<?> items -> STEP + items.stream().mapToLong(Python::size).sum();
      case Map<?, ?> dict -> size(dict.keySet()) + size(dict.values());
      default -> STEP;
    };
  }

  void spend(long units) {
    budget -= units;
    if (budget < 0) {
      throw new JinjaException("it passes the limit on work and memory, as an endless loop would");
    }
  }

  void step() {
    spend(STEP);
  }

  void steps(long count) {
    spend(Math.multiplyExact(count, STEP));
  }

  String paid(String text) {
    spend(text.length());
    return text;
  }

  /** Pays for finding {@code part}, which may take the product of both lengths. */
  void search(String text, String part) {
    spend(text.length() * (1L + part.length() / 32));
  }

  static boolean truth(Object value) {
    return switch (value) {
      case Boolean flag -> flag;
      case Number number -> number.doubleValue() != 0;
      case String text -> !text.isEmpty();
      case List<?> items -> !items.isEmpty();
      case Map<?, ?> dict -> !dict.isEmpty();
      default -> !(value instanceof Nothing);
    };
  }

  static String typeOf(Object value) {
    return switch (value) {
      case Boolean _ -> "a boolean";
      case Number _ -> "a number";
      case String _ -> "a string";
      case List<?> _ -> "a list";
      case Map<?, ?> _ -> "a dict";
      case Nothing nothing -> nothing == Nothing.NONE ? "none" : "an undefined value";
      default -> "an object";
    };
  }

  static JinjaException needs(String wanted, Object value) {
    return new JinjaException("it needs " + wanted + ", but has " + typeOf(value));
  }

  static long whole(Object value) {
    return switch (value) {
      case Long number -> number;
      case Boolean flag -> flag ? 1 : 0;
      default -> throw needs("a whole number", value);
    };
  }

  static double real(Object value) {
    return value instanceof Double number ? number : (double) whole(value);
  }

  private static boolean isNumber(Object value) {
    return value instanceof Number || value instanceof Boolean;
  }

  String text(Object value) {
    if (value instanceof String text) {
      return paid(text);
    }
    throw needs("a string", value);
  }

  Object key(Object value) {
    return value instanceof Nothing || isNumber(value) ? value : text(value);
  }

  String str(Object value) {
    return value instanceof String text
        ? paid(text)
        : value == Nothing.UNDEFINED ? "" : PythonText.repr(this, value);
  }

  /** What a loop over the value takes. */
  List<?> items(Object value) {
    return switch (value) {
      case List<?> items -> {
        steps(items.size());
        yield items;
      }
      case Map<?, ?> dict -> items(List.copyOf(dict.keySet()));
      case String text -> {
        steps(text.length());
        yield text.codePoints().mapToObj(Character::toString).toList();
      }
      case Nothing nothing when nothing == Nothing.UNDEFINED -> List.of();
      default -> throw needs("a list", value);
    };
  }

  /** Both {@code value.key} and {@code value[key]}. */
  Object member(Object value, Object key) {
    step();
    Object found =
        switch (value) {
          case Map<?, ?> dict -> dict.get(key(key));
          case Namespace namespace -> namespace.attributes.get(key(key));
          case Loop loop -> loop.get(key(key));
          case List<?> items
              when key instanceof Long at && at < items.size() && at >= -items.size() ->
              items.get(Math.floorMod(at, items.size()));
          case String text when key instanceof Long -> member(items(text), key);
          case Nothing nothing when nothing == Nothing.UNDEFINED ->
              throw new JinjaException("it asks an undefined value for " + str(key));
          default -> null;
        };
    return found == null ? Nothing.UNDEFINED : found;
  }

  Object slice(Object value, Object start, Object end, Object stride) {
    List<?> items = items(value);
    long step =
        stride == Nothing.NONE
            ? 1
            : Math.clamp(whole(stride), -Integer.MAX_VALUE, Integer.MAX_VALUE);
    long low = step > 0 ? 0 : -1;
    long high = low + items.size();
    ToLongFunction<Object> place =
        at -> Math.clamp(whole(at) + (whole(at) < 0 ? items.size() : 0), low, high);
    long from = start != Nothing.NONE ? place.applyAsLong(start) : step > 0 ? low : high;
    long to = end != Nothing.NONE ? place.applyAsLong(end) : step > 0 ? high : low;
    List<?> part = range(from, to, step).stream().map(at -> items.get(at.intValue())).toList();
    return value instanceof String ? join("", part) : part;
  }

  List<Long> range(long from, long to, long step) {
    long count = Math.max(0, Math.ceilDiv(Math.subtractExact(to, from), step));
    steps(count);
    return LongStream.range(0, count).map(i -> from + i * step).boxed().toList();
  }

  String join(String separator, List<?> items) {
    spend((long) separator.length() * items.size());
    return items.stream().map(this::str).collect(Collectors.joining(separator));
  }

  boolean holds(String operator, Object left, Object right) {
    return switch (operator) {
      case "==" -> equal(left, right);
      case "!=" -> !equal(left, right);
      case "<" -> compare(left, right) < 0;
      case "<=" -> compare(left, right) <= 0;
      case ">" -> compare(left, right) > 0;
      case ">=" -> compare(left, right) >= 0;
      default -> contains(right, left);
    };
  }

  private boolean contains(Object whole, Object part) {
    if (whole instanceof String text) {
      search(text, text(part));
      return text.contains(text(part));
    }
    return items(whole).stream().anyMatch(item -> equal(item, part));
  }

  boolean equal(Object left, Object right) {
    step();
    if (left instanceof List<?> first && right instanceof List<?> second) {
      return first.size() == second.size()
          && IntStream.range(0, first.size()).allMatch(i -> equal(first.get(i), second.get(i)));
    }
    if (left instanceof Map<?, ?> first && right instanceof Map<?, ?> second) {
      return first.size() == second.size()
          && first.keySet().stream()
              .allMatch(key -> equal(member(first, key), member(second, key)));
    }
    if (left instanceof String first && right instanceof String second) {
      spend(Math.min(first.length(), second.length()));
    }
    return (isNumber(left) && isNumber(right)) ? compare(left, right) == 0 : left.equals(right);
  }

  int compare(Object left, Object right) {
    step();
    return left instanceof String
        ? text(left).compareTo(text(right))
        : Double.compare(real(left), real(right));
  }

  Object apply(String operator, Object left, Object right) {
    if (operator.equals("~")) {
      return str(left) + str(right);
    }
    if (operator.equals("+") && left instanceof String) {
      return text(left) + text(right);
    }
    if (operator.equals("+") && left instanceof List && right instanceof List) {
      return Stream.concat(items(left).stream(), items(right).stream()).toList();
    }
    if (operator.equals("*") && (left instanceof String || right instanceof String)) {
      return left instanceof String text ? repeat(text, whole(right)) : apply("*", right, left);
    }
    if (!isNumber(left) || !isNumber(right)) {
      throw new JinjaException(
          "%s %s %s has no meaning".formatted(typeOf(left), operator, typeOf(right)));
    }
    if (left instanceof Double || right instanceof Double || operator.equals("/")) {
      return arithmetic(operator, real(left), real(right));
    }
    return arithmetic(operator, whole(left), whole(right));
  }

  String repeat(String text, long times) {
    int count = Math.toIntExact(Math.max(0, times));
    spend((long) count * text.length());
    return text.repeat(count);
  }

  private static long arithmetic(String operator, long left, long right) {
    return switch (operator) {
      case "+" -> Math.addExact(left, right);
      case "-" -> Math.subtractExact(left, right);
      case "*" -> Math.multiplyExact(left, right);
      case "//" -> Math.floorDiv(left, right);
      case "%" -> Math.floorMod(left, right);
      default -> Math.powExact(left, Math.toIntExact(right));
    };
  }

  private static double arithmetic(String operator, double left, double right) {
    return switch (operator) {
      case "+" -> left + right;
      case "-" -> left - right;
      case "*" -> left * right;
      case "/" -> left / right;
      case "//" -> Math.floor(left / right);
      case "%" -> left - right * Math.floor(left / right);
      default -> Math.pow(left, right);
    };
  }
}
