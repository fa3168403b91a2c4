package io.zero4j.cuda;

import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.VarHandle;
import org.bytedeco.javacpp.Pointer;
import org.bytedeco.javacpp.PointerPointer;

/** Native memory into which a library writes one pointer. It starts out null. */
final class OutPointer {
  private static final VarHandle POINTER = JAVA_LONG.varHandle();

  private final MemorySegment cell;

  /** A slot that is written during a call, and read after it. */
  OutPointer() {
    this(Arena.ofAuto());
  }

  OutPointer(Arena arena) {
    cell = arena.allocate(JAVA_LONG);
  }

  PointerPointer<Pointer> pointer() {
    return new PointerPointer<>(Pointers.at(cell));
  }

  long address() {
    return (long) POINTER.getAcquire(cell, 0L);
  }

  Pointer value() {
    return Pointers.at(address());
  }
}
