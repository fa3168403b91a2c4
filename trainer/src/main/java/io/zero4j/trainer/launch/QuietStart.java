package io.zero4j.trainer.launch;

import static java.lang.foreign.ValueLayout.JAVA_INT;

import io.zero4j.runtime.host.CFunction;
import java.lang.foreign.Linker;
import java.util.List;

/**
 * The JVM's half of {@code bin/quiet-java}, which filters standard error while the JVM starts. A
 * JVM that was started in another way has none of its properties, and is left as it is.
 */
public final class QuietStart {
  private static final String PROPERTIES = "zero4j.quiet.";
  private static final int STANDARD_ERROR = 2;

  private QuietStart() {}

  /**
   * Puts the real standard error in the filter's place, so that a terminal is seen as one and
   * messages keep their order. Should that fail, they still arrive through the filter.
   */
  public static void end() {
    Integer real = Integer.getInteger(PROPERTIES + "stderr");
    if (real != null) {
      CFunction.of(Linker.nativeLinker().defaultLookup(), "dup2", JAVA_INT, JAVA_INT)
          .call(real, STANDARD_ERROR);
    }
  }

  /** What stands before {@code java} in a command that starts the command line again. */
  public static List<String> prefix() {
    String script = System.getProperty(PROPERTIES + "script");
    return script == null ? List.of() : List.of(script);
  }

  /** Whether a JVM option is the script's, and so holds for this process alone. */
  static boolean added(String option) {
    return option.startsWith("-D" + PROPERTIES);
  }
}
