package io.zero4j.runtime.comm;

/**
 * Evenly spaced ranks of the world, seen by one of them.
 *
 * @param first the world rank of member 0
 * @param stride the distance in world ranks between members
 * @param index which member this rank is
 */
public record Group(int first, int stride, int size, int index) {
  public static Group world(int rank, int size) {
    return new Group(0, 1, size, rank);
  }

  public int worldRank(int member) {
    return first + member * stride;
  }

  /** How many nodes the group lies on, when consecutive world ranks fill each. */
  public int nodes(int ranksPerNode) {
    return Math.min(size, worldRank(size - 1) / ranksPerNode - first / ranksPerNode + 1);
  }

  /**
   * This rank's part when the group is cut into parts of {@code partSize} members that lie {@code
   * partStride} members apart. Six members give 012 and 345 for size 3 and stride 1, and 03, 14 and
   * 25 for size 2 and stride 3.
   */
  public Group part(int partSize, int partStride) {
    if (size % (partSize * partStride) != 0) {
      throw new IllegalArgumentException(
          size + " ranks cannot be cut into parts of " + partSize + " with stride " + partStride);
    }
    int partIndex = index / partStride % partSize;
    return new Group(
        worldRank(index - partIndex * partStride), stride * partStride, partSize, partIndex);
  }
}
