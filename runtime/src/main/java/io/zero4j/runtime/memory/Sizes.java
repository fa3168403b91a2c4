package io.zero4j.runtime.memory;

import java.util.Locale;

/** Arithmetic and spelling of sizes. */
public final class Sizes {
  private static final String[] UNITS = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};

  private Sizes() {}

  /** The least multiple of {@code multiple} that is at least {@code size}. */
  public static long roundUp(long size, long multiple) {
    return Math.multiplyExact(Math.ceilDiv(size, multiple), multiple);
  }

  /** Spells bytes in full and for people, as "1610612736 bytes (1.5 GiB)". */
  public static String exact(long bytes) {
    return bytes + " bytes (" + format(bytes) + ")";
  }

  /** Spells bytes as "512 B" or "1.5 GiB". */
  public static String format(long bytes) {
    if (bytes < 1024) {
      return bytes + " B";
    }
    int power = (63 - Long.numberOfLeadingZeros(bytes)) / 10;
    return String.format(Locale.ROOT, "%.1f %s", bytes / Math.pow(1024, power), UNITS[power - 1]);
  }
}
