package io.zero4j.trainer.chart;

import java.util.Arrays;
import java.util.Locale;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** An element of SVG or HTML. Whatever is put into it as a string stays text. */
public final class Markup {
  private final String tag;
  private final StringBuilder attributes = new StringBuilder();
  private final StringBuilder content = new StringBuilder();

  public Markup(String tag) {
    this.tag = tag;
  }

  public static Markup of(String tag, String text) {
    Markup element = new Markup(tag);
    element.content.append(escape(text));
    return element;
  }

  public Markup with(String attribute, String value) {
    attributes.append(' ').append(attribute).append("=\"").append(escape(value)).append('"');
    return this;
  }

  /** An attribute of one number or several, each to a tenth. */
  public Markup with(String attribute, double... numbers) {
    return with(attribute, numbers(numbers));
  }

  /** Adds a child, as it is now. */
  public Markup add(Markup child) {
    content.append('\n').append(child);
    return this;
  }

  public Markup add(Stream<Markup> children) {
    children.forEachOrdered(this::add);
    return this;
  }

  static String numbers(double... numbers) {
    return Arrays.stream(numbers)
        .mapToObj(number -> String.format(Locale.ROOT, "%.1f", number).replace(".0", ""))
        .collect(Collectors.joining(" "));
  }

  /** XML has no spelling for most control characters. */
  private static String escape(String text) {
    return text.replace("&", "&amp;")
        .replace("<", "&lt;")
        .replace(">", "&gt;")
        .replace("\"", "&quot;")
        .replaceAll("[\\p{Cntrl}\\p{Cs}\\x{fffe}\\x{ffff}]", " ");
  }

  @Override
  public String toString() {
    return "<" + tag + attributes + ">" + content + "</" + tag + ">";
  }
}
