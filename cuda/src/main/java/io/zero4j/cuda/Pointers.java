package io.zero4j.cuda;

import java.lang.foreign.MemorySegment;
import org.bytedeco.javacpp.Pointer;

/**
 * Addresses as the presets take them. These pointers own nothing, so they are cheap, and JavaCPP's
 * own limits on memory never come into play.
 */
final class Pointers {
  private Pointers() {}

  static Pointer at(long address) {
    return new Address(address);
  }

  /** The caller keeps {@code memory} alive for as long as the pointer is used. */
  static Pointer at(MemorySegment memory) {
    return at(memory.address());
  }

  /** The text of a C string. */
  static String text(byte[] terminated) {
    return MemorySegment.ofArray(terminated).getString(0);
  }

  private static final class Address extends Pointer {
    Address(long address) {
      this.address = address;
    }
  }
}
