package io.zero4j.runtime.op;

import io.zero4j.runtime.DataType;
import java.util.Arrays;
import java.util.Collections;
import java.util.Map;
import java.util.TreeMap;
import org.jspecify.annotations.Nullable;

/**
 * An {@code extern "C"} kernel. Its file may include only headers that lie beside it or beside this
 * class, such as {@code "prelude.cuh"}, and gives each macro a default so that it compiles as it
 * stands.
 *
 * @param owner a class in the package that holds the file
 * @param macros what the file is compiled with, such as element types
 * @param text the file's content, if it is no resource
 */
public record Kernel(
    Class<?> owner, String file, String entry, Map<String, String> macros, @Nullable String text) {
  public static Kernel of(Class<?> owner, String file, String entry) {
    return new Kernel(owner, file, entry, Map.of(), null);
  }

  /** A kernel whose source is {@code text}. */
  public static Kernel inline(String text, String entry) {
    return new Kernel(Kernel.class, entry + ".cu", entry, Map.of(), text);
  }

  public Kernel with(String macro, DataType type) {
    return with(macro, type.kernelName());
  }

  public Kernel with(String macro, long value) {
    return with(macro, Long.toString(value));
  }

  public Kernel with(String macro, boolean value) {
    return with(macro, value ? 1 : 0);
  }

  public Kernel with(String macro, String value) {
    Map<String, String> more = new TreeMap<>(macros);
    more.put(macro, value);
    return new Kernel(owner, file, entry, Collections.unmodifiableMap(more), text);
  }

  /** A launch of {@code blocks} blocks of {@code threads} threads. */
  public Launch launch(long blocks, int threads, @Nullable Object... arguments) {
    return new Launch(this, Math.toIntExact(blocks), 1, threads, 0, Arrays.asList(arguments));
  }
}
