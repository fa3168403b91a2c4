package io.zero4j.trainer.plan;

import io.zero4j.sharding.mesh.Mesh;
import io.zero4j.trainer.job.TrainingJob;
import java.util.List;
import java.util.Optional;
import java.util.function.Predicate;
import java.util.stream.IntStream;

/** The meshes that are worth a plan. */
final class MeshChoices {
  private MeshChoices() {}

  /**
   * Tensor groups of every power of two within a node, with experts whole or divided over the rest
   * of the node. Splitting sequences only adds traffic, so each gets the least that works.
   *
   * @param works whether the model divides so, and the job can fit
   */
  static List<Mesh> of(TrainingJob job, int ranksPerNode, Predicate<Mesh> works) {
    int ranks = job.ranks();
    return powersOfTwoIn(ranksPerNode).parallelStream()
        .flatMap(
            tensor ->
                IntStream.of(1, ranksPerNode / tensor)
                    .distinct()
                    .mapToObj(
                        expert ->
                            powersOfTwoIn(ranks / tensor).stream()
                                .map(
                                    sequence ->
                                        new Mesh(
                                            ranks / tensor / sequence, sequence, tensor, expert))
                                .filter(mesh -> job.batch().global() % mesh.data() == 0)
                                .filter(works)
                                .findFirst()))
        .flatMap(Optional::stream)
        .filter(mesh -> !mesh.equals(job.mesh()))
        .toList();
  }

  private static List<Integer> powersOfTwoIn(int count) {
    return IntStream.iterate(1, size -> count % size == 0, size -> 2 * size).boxed().toList();
  }
}
