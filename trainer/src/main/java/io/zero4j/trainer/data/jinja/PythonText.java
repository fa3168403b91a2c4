package io.zero4j.trainer.data.jinja;

import java.math.BigDecimal;
import java.util.HexFormat;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.function.Consumer;

/** Values as Python's {@code repr} and {@code json.dumps} spell them. */
final class PythonText {
  private final Python python;
  private final StringBuilder text = new StringBuilder();
  private final boolean json;
  private Optional<String> indent = Optional.empty();
  private String comma = ", ";
  private String colon = ": ";
  private boolean ascii;
  private boolean sorted;

  private PythonText(Python python, boolean json) {
    this.python = python;
    this.json = json;
  }

  static String repr(Python python, Object value) {
    PythonText out = new PythonText(python, false);
    out.write(value, 0);
    return out.text.toString();
  }

  /** Transformers' {@code tojson}, which escapes neither HTML nor other scripts. */
  static String json(Python python, Object value, JinjaCall call) {
    PythonText out = new PythonText(python, true);
    out.ascii = call.flag(0, "ensure_ascii");
    out.sorted = call.flag(3, "sort_keys");
    Object indent = call.get(1, "indent");
    if (indent != Python.Nothing.NONE) {
      out.indent =
          Optional.of(
              indent instanceof Long width ? python.repeat(" ", width) : python.text(indent));
      out.comma = ",";
    }
    if (call.get(2, "separators") instanceof List<?> separators) {
      out.comma = python.text(python.member(separators, 0L));
      out.colon = python.text(python.member(separators, 1L));
    }
    out.write(value, 0);
    return out.text.toString();
  }

  private void write(Object value, int depth) {
    python.step();
    switch (value) {
      case String string -> quote(python.paid(string));
      case Long number -> add(number.toString());
      case Double number -> add(real(number));
      case Boolean flag -> add(json ? flag.toString() : flag ? "True" : "False");
      case List<?> items -> each("[]", items, depth, item -> write(item, depth + 1));
      case Map<?, ?> dict -> {
        List<?> keys = python.items(dict);
        each(
            "{}",
            sorted ? keys.stream().sorted(python::compare).toList() : keys,
            depth,
            key -> {
              write(json ? python.str(key) : key, depth + 1);
              add(colon);
              write(python.member(dict, key), depth + 1);
            });
      }
      case Python.Nothing nothing when nothing == Python.Nothing.NONE ->
          add(json ? "null" : "None");
      default -> throw Python.needs("a value that can be written", value);
    }
  }

  private void each(String brackets, List<?> items, int depth, Consumer<Object> writing) {
    add(brackets.substring(0, 1));
    for (int i = 0; i < items.size(); i++) {
      add(i > 0 ? comma : "");
      newLine(depth + 1);
      writing.accept(items.get(i));
    }
    if (!items.isEmpty()) {
      newLine(depth);
    }
    add(brackets.substring(1));
  }

  private void newLine(int depth) {
    indent.ifPresent(unit -> add("\n" + python.repeat(unit, depth)));
  }

  private void add(String part) {
    text.append(python.paid(part));
  }

  private void quote(String string) {
    char quote = json || (string.contains("'") && !string.contains("\"")) ? '"' : '\'';
    text.append(quote);
    for (int i = 0; i < string.length(); i++) {
      char each = string.charAt(i);
      int simple = (json ? "\n\r\t\b\f" : "\n\r\t").indexOf(each);
      if (simple >= 0 || each == quote || each == '\\') {
        text.append('\\').append(simple >= 0 ? "nrtbf".charAt(simple) : each);
      } else if (json && (each < ' ' || (ascii && each > '~'))) {
        add("\\u" + HexFormat.of().toHexDigits(each));
      } else if (!json && (Character.isISOControl(each) || each == '\u00a0')) {
        add("\\x" + HexFormat.of().toHexDigits((byte) each));
      } else {
        text.append(each);
      }
    }
    text.append(quote);
  }

  private String real(double number) {
    if (!Double.isFinite(number)) {
      return json
          ? Double.toString(number)
          : Double.isNaN(number) ? "nan" : number > 0 ? "inf" : "-inf";
    }
    BigDecimal digits = BigDecimal.valueOf(number).stripTrailingZeros();
    int exponent = digits.precision() - digits.scale() - 1;
    if (exponent < -4 || exponent >= 16) {
      return String.format(
          Locale.ROOT, "%se%+03d", digits.scaleByPowerOfTen(-exponent).toPlainString(), exponent);
    }
    return digits.toPlainString() + (digits.scale() > 0 ? "" : ".0");
  }
}
