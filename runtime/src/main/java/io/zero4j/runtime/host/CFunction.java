package io.zero4j.runtime.host;

import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_INT;

import io.zero4j.runtime.BadInputException;
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemoryLayout;
import java.lang.foreign.SymbolLookup;
import java.lang.invoke.MethodHandle;
import java.util.Optional;

/** A C function that returns an {@code int}, for the few calls that no preset covers. */
public record CFunction(String name, MethodHandle handle) {
  /** Opens a library on the loader's path for the life of the process. */
  public static Optional<SymbolLookup> library(String file) {
    try {
      return Optional.of(SymbolLookup.libraryLookup(file, Arena.global()));
    } catch (IllegalArgumentException missing) {
      return Optional.empty();
    }
  }

  public static CFunction of(SymbolLookup library, String name, MemoryLayout... parameters) {
    FunctionDescriptor signature = FunctionDescriptor.of(JAVA_INT, parameters);
    return new CFunction(
        name, Linker.nativeLinker().downcallHandle(library.findOrThrow(name), signature));
  }

  public int call(Object... arguments) {
    try {
      return (int) handle.invokeWithArguments(arguments);
    } catch (Throwable e) {
      throw new IllegalStateException("cannot call " + name, e);
    }
  }

  /** Sets a variable, for native code. {@link System#getenv} does not show it. */
  public static void setVariable(String name, String value) {
    CFunction setenv =
        of(Linker.nativeLinker().defaultLookup(), "setenv", ADDRESS, ADDRESS, JAVA_INT);
    try (Arena arena = Arena.ofConfined()) {
      if (setenv.call(arena.allocateFrom(name), arena.allocateFrom(value), 1) != 0) {
        throw new BadInputException(
            "cannot set the environment variable \"" + name + "\": check its name");
      }
    }
  }
}
