package io.zero4j.trainer.plan.cluster;

import io.zero4j.runtime.BadInputException;
import java.math.BigDecimal;
import java.math.MathContext;
import java.util.Map;
import java.util.TreeMap;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/** A kind of amount, and the units that it may be written in. Values are in bytes and seconds. */
public enum UnitOfMeasure {
  COUNT(Map.of()),
  FACTOR(Map.of()),
  SIZE(
      Map.of(
          "B", 1.0, "KiB", 0x1p10, "MiB", 0x1p20, "GiB", 0x1p30, "TiB", 0x1p40, "kB", 1e3, "MB",
          1e6, "GB", 1e9, "TB", 1e12)),
  BANDWIDTH(Map.of("MB/s", 1e6, "GB/s", 1e9, "TB/s", 1e12, "Mb/s", 1e6 / 8, "Gb/s", 1e9 / 8)),
  ARITHMETIC(Map.of("GFLOP/s", 1e9, "TFLOP/s", 1e12)),
  TIME(Map.of("ns", 1e-9, "us", 1e-6, "ms", 1e-3, "s", 1.0));

  private static final Pattern AMOUNT =
      Pattern.compile("(-?\\d+(?:\\.\\d+)?(?:[eE][-+]?\\d+)?)\\s*(.*)");
  private static final int MOST_DEVICES = 1 << 20;

  @SuppressWarnings("ImmutableEnumChecker") // Map.of is immutable.
  private final Map<String, Double> units;

  UnitOfMeasure(Map<String, Double> units) {
    this.units = units;
  }

  /**
   * Reads an amount such as "400 Gb/s".
   *
   * @param where what messages call its place
   * @throws BadInputException if the unit is missing or unknown, or the number is out of range
   */
  public double parse(String where, String text) {
    Matcher parts = AMOUNT.matcher(text.strip());
    Double unit = parts.matches() ? unitOf(parts.group(2)) : null;
    if (unit == null) {
      String cure =
          units.isEmpty()
              ? "a plain number"
              : "a number and one of the units " + String.join(", ", new TreeMap<>(units).keySet());
      throw new BadInputException(where + ": \"" + text + "\" is not understood; write " + cure);
    }
    double value = Double.parseDouble(parts.group(1)) * unit;
    String range =
        switch (this) {
          case COUNT ->
              value >= 1 && value <= MOST_DEVICES && value == Math.rint(value)
                  ? ""
                  : "a whole number from 1 to " + MOST_DEVICES;
          case FACTOR -> value >= 1 && value <= 1e6 ? "" : "from 1 to 1e6";
          case SIZE -> value >= 0 && value <= 0x1p60 ? "" : "from 0 to 1 EiB";
          case TIME -> value >= 0 && value <= 3600 ? "" : "from 0 to an hour";
          case BANDWIDTH, ARITHMETIC -> value >= 1 && value <= 1e30 ? "" : "above zero and finite";
        };
    if (!range.isEmpty()) {
      throw new BadInputException(where + ": it must be " + range + ", not " + text);
    }
    return value;
  }

  private @Nullable Double unitOf(String name) {
    return units.isEmpty() && name.isEmpty() ? Double.valueOf(1) : units.get(name);
  }

  /** A JSON value that {@link #parse} reads back. */
  Object spell(double value) {
    return switch (this) {
      case COUNT -> Math.round(value);
      case FACTOR -> value;
      case SIZE -> Math.round(value / 0x1p20) + " MiB";
      case BANDWIDTH -> rounded(value / 1e9) + " GB/s";
      case ARITHMETIC ->
          value < 1e12 ? rounded(value / 1e9) + " GFLOP/s" : rounded(value / 1e12) + " TFLOP/s";
      case TIME -> rounded(value / 1e-6) + " us";
    };
  }

  private static String rounded(double value) {
    return new BigDecimal(value, new MathContext(4)).stripTrailingZeros().toPlainString();
  }
}
