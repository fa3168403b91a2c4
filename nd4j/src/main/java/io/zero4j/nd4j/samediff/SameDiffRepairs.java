package io.zero4j.nd4j.samediff;

import io.zero4j.runtime.RunFailedException;
import java.lang.reflect.Field;
import java.util.Map;
import org.nd4j.common.config.ND4JSystemProperties;
import org.nd4j.imports.converters.DifferentialFunctionClassHolder;

/**
 * Mends the faults of ND4J 1.0.0-M2.1 that train a graph wrongly. Neither can be reached for one
 * graph alone, so plain graphs in this JVM are right from then on too.
 */
final class SameDiffRepairs {
  /** Despite its constant's name, false turns the cache off. */
  private static final String ARRAY_CACHE = ND4JSystemProperties.SAMEDIFF_MEMORY_CACHE_DISABLE;

  private SameDiffRepairs() {}

  /** Holds for the sessions and gradient functions that are made afterwards. */
  static synchronized void apply() {
    // The cache hands an op an array of the right shape, with the strides of its last use.
    System.setProperty(ARRAY_CACHE, "false");
    opClasses().put(new DifferentiableGather().opHash(), DifferentiableGather.class);
  }

  /** A gradient function is a copy of its graph, whose ops ND4J makes anew from this table. */
  @SuppressWarnings("unchecked")
  private static Map<Long, Class<?>> opClasses() {
    try {
      Field classes = DifferentialFunctionClassHolder.class.getDeclaredField("customOpHashToClass");
      classes.setAccessible(true);
      return (Map<Long, Class<?>>) classes.get(DifferentialFunctionClassHolder.getInstance());
    } catch (ReflectiveOperationException failure) {
      throw new RunFailedException(
          "this version of ND4J is not supported: use 1.0.0-M2.1", failure);
    }
  }
}
