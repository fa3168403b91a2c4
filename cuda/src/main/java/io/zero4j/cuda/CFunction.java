package io.zero4j.cuda;

import static java.lang.foreign.ValueLayout.JAVA_INT;

import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemoryLayout;
import java.lang.foreign.SymbolLookup;
import java.lang.invoke.MethodHandle;
import java.util.Optional;

/** A C function that returns an {@code int}, for the few calls that must not need the presets. */
record CFunction(String name, MethodHandle handle) {
  /** Opens a library on the loader's path for the life of the process. */
  static Optional<SymbolLookup> library(String file) {
    try {
      return Optional.of(SymbolLookup.libraryLookup(file, Arena.global()));
    } catch (IllegalArgumentException missing) {
      return Optional.empty();
    }
  }

  static CFunction of(SymbolLookup library, String name, MemoryLayout... parameters) {
    FunctionDescriptor signature = FunctionDescriptor.of(JAVA_INT, parameters);
    return new CFunction(
        name, Linker.nativeLinker().downcallHandle(library.findOrThrow(name), signature));
  }

  int call(Object... arguments) {
    try {
      return (int) handle.invokeWithArguments(arguments);
    } catch (Throwable e) {
      throw new IllegalStateException("cannot call " + name, e);
    }
  }
}
