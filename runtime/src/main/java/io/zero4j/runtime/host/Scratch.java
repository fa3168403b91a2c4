package io.zero4j.runtime.host;

import java.util.Arrays;

/** A worker's private arrays. They grow during the first step and are reused from then on. */
public final class Scratch {
  private float[][] arrays = new float[0][];
  private int[] ints = new int[0];

  /** Array number {@code slot}, of at least {@code length} elements with any contents. */
  public float[] floats(int slot, int length) {
    if (slot >= arrays.length) {
      arrays = Arrays.copyOf(arrays, slot + 1);
    }
    if (arrays[slot] == null || arrays[slot].length < length) {
      arrays[slot] = new float[length];
    }
    return arrays[slot];
  }

  /** Its one array of ints, likewise. */
  public int[] ints(int length) {
    if (ints.length < length) {
      ints = new int[length];
    }
    return ints;
  }
}
