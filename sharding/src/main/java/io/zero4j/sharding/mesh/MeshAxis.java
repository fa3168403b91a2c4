package io.zero4j.sharding.mesh;

/** Groups of {@code size} ranks that lie {@code stride} apart, into which the world is cut. */
public record MeshAxis(int size, int stride) {
  /** Every rank alone. */
  public static final MeshAxis NONE = new MeshAxis(1, 1);

  /** A world rank's place in its group. */
  public int indexOf(int rank) {
    return rank / stride % size;
  }
}
