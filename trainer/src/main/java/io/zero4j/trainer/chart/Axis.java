package io.zero4j.trainer.chart;

import java.math.BigDecimal;
import java.util.DoubleSummaryStatistics;
import java.util.List;
import java.util.stream.DoubleStream;
import java.util.stream.IntStream;
import java.util.stream.LongStream;

/** A range of values, from {@code low} at the left or the bottom to {@code high}. */
public record Axis(String title, double low, double high, boolean isLog, List<Tick> ticks) {
  private static final int PARTS = 5;

  /** Values that differ by less than this share are drawn as one. */
  private static final double RESOLUTION = 1e-6;

  /** A labelled value. */
  public record Tick(double value, String label) {
    private Tick(BigDecimal value) {
      this(value.doubleValue(), spell(value.stripTrailingZeros()));
    }

    private static String spell(BigDecimal value) {
      double size = Math.abs(value.doubleValue());
      return size < 1e9 && size >= 1e-6 ? value.toPlainString() : value.toString();
    }
  }

  /** From one round number to another, around the finite ones of {@code values}. */
  public static Axis linear(String title, DoubleStream values) {
    DoubleSummaryStatistics range = values.filter(Double::isFinite).summaryStatistics();
    double least = range.getCount() == 0 ? 0 : range.getMin();
    double most = range.getCount() == 0 ? 0 : range.getMax();
    if (most - least <= RESOLUTION * Math.abs(most)) {
      most = least == 0 ? 1 : Math.max(0, most);
      least = Math.min(0, least);
    }
    BigDecimal step = roundStep(most - least);
    List<Tick> ticks =
        multiples(
            step,
            (long) Math.floor(least / step.doubleValue() + RESOLUTION),
            (long) Math.ceil(most / step.doubleValue() - RESOLUTION));
    return new Axis(title, ticks.getFirst().value, ticks.getLast().value, false, ticks);
  }

  /** From 0 to exactly {@code most}, with ticks at whole numbers. */
  public static Axis counting(String title, long most) {
    long end = Math.max(1, most);
    BigDecimal step = roundStep((double) end).max(BigDecimal.ONE);
    return new Axis(title, 0, (double) end, false, multiples(step, 0, end / step.longValue()));
  }

  /** From one power of ten to another, around the positive, finite ones of {@code values}. */
  public static Axis logarithmic(String title, DoubleStream values) {
    Axis exponents = linear(title, values.map(Math::log10));
    List<Tick> ticks =
        IntStream.rangeClosed((int) Math.floor(exponents.low), (int) Math.ceil(exponents.high))
            .mapToObj(exponent -> new Tick(BigDecimal.ONE.scaleByPowerOfTen(exponent)))
            .toList();
    return new Axis(title, ticks.getFirst().value, ticks.getLast().value, true, ticks);
  }

  /** Each name stands at its index. */
  public static Axis categories(String title, List<String> names) {
    List<Tick> ticks =
        IntStream.range(0, names.size()).mapToObj(i -> new Tick(i, names.get(i))).toList();
    return new Axis(title, -0.5, Math.max(1, names.size()) - 0.5, false, ticks);
  }

  /** How far along a value lies, from 0 to 1. It is not finite if the value has no place. */
  double share(double value) {
    return isLog ? Math.log(value / low) / Math.log(high / low) : (value - low) / (high - low);
  }

  /** 1, 2 or 5 times a power of ten, which cuts {@code span} into a few parts. */
  private static BigDecimal roundStep(double span) {
    int exponent = (int) Math.floor(Math.log10(span / PARTS));
    double ratio = span / PARTS / Math.pow(10, exponent);
    return BigDecimal.valueOf(ratio < 1.5 ? 1 : ratio < 3.5 ? 2 : ratio < 7.5 ? 5 : 10, -exponent);
  }

  private static List<Tick> multiples(BigDecimal step, long first, long last) {
    return LongStream.rangeClosed(first, last)
        .mapToObj(i -> new Tick(step.multiply(BigDecimal.valueOf(i))))
        .toList();
  }
}
