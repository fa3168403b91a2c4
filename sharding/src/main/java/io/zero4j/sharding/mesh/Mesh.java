package io.zero4j.sharding.mesh;

import io.zero4j.runtime.comm.Group;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * The ranks as a grid of data by sequence by tensor. Neighbours differ in their tensor index, so a
 * tensor group stays on a node's fast links.
 *
 * @param data how many groups of ranks take samples of their own
 * @param expert no further dimension: it cuts the data and sequence ranks into groups that divide
 *     the experts
 */
public record Mesh(int data, int sequence, int tensor, int expert) {
  /** Data parallelism alone. */
  public static Mesh of(int ranks) {
    return new Mesh(ranks, 1, 1, 1);
  }

  public int ranks() {
    return data * sequence * tensor;
  }

  /** Whether every rank runs the whole model on samples of its own. */
  public boolean isPlain() {
    return sequence * tensor * expert == 1;
  }

  public MeshAxis tensorAxis() {
    return new MeshAxis(tensor, 1);
  }

  public MeshAxis sequenceAxis() {
    return new MeshAxis(sequence, tensor);
  }

  /** The ranks that get the same samples, in the order of their parts of each. */
  public MeshAxis tokenAxis() {
    return new MeshAxis(sequence * tensor, 1);
  }

  /** The ranks that divide the experts, in which the tensor ranks take part. */
  public MeshAxis expertAxis() {
    return new MeshAxis(expert * tensor, 1);
  }

  public MeshAxis dataAxis() {
    return new MeshAxis(data, sequence * tensor);
  }

  /** The axes along which activations travel. */
  public List<MeshAxis> modelAxes() {
    return Stream.of(tensorAxis(), sequenceAxis(), tokenAxis(), expertAxis())
        .filter(axis -> axis.size() > 1)
        .distinct()
        .toList();
  }

  /** The names of the axes along which a group's members differ, such as "data+sequence". */
  public String axesOf(Group group) {
    if (expert > 1
        && group.size() < ranks()
        && new MeshAxis(group.size(), group.stride()).equals(expertAxis())) {
      return "expert";
    }
    Map<String, MeshAxis> axes = new LinkedHashMap<>();
    axes.put("data", dataAxis());
    axes.put("sequence", sequenceAxis());
    axes.put("tensor", tensorAxis());
    axes.values()
        .removeIf(
            axis ->
                IntStream.range(0, group.size())
                    .allMatch(
                        member ->
                            axis.indexOf(group.worldRank(member)) == axis.indexOf(group.first())));
    return String.join("+", axes.keySet());
  }

  /** JSON values by name. */
  public Map<String, Integer> report() {
    Map<String, Integer> sizes = new LinkedHashMap<>();
    sizes.put("data", data);
    sizes.put("tensor", tensor);
    sizes.put("sequence", sequence);
    sizes.put("expert", expert);
    return sizes;
  }

  /** Such as "data 4 x tensor 2, with experts over 8 ranks". */
  @Override
  public String toString() {
    return "data "
        + data
        + (sequence > 1 ? " x sequence " + sequence : "")
        + (tensor > 1 ? " x tensor " + tensor : "")
        + (expert > 1 ? ", with experts over " + expertAxis().size() + " ranks" : "");
  }
}
