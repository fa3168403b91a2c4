package io.zero4j.sharding;

import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.device.Closer;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.sharding.mesh.Mesh;
import io.zero4j.sharding.mesh.MeshAxis;
import java.util.HashMap;
import java.util.Map;
import java.util.Objects;

/** This rank's communicator along each axis on which activations travel. */
final class MeshGroups {
  final Mesh shape;

  private final Map<MeshAxis, Communicator> groups = new HashMap<>();

  /** All ranks call this together. The communicators go to {@code used}. */
  MeshGroups(RankLocation location, Mesh mesh, Closer used) {
    shape = mesh;
    for (MeshAxis axis : mesh.modelAxes()) {
      // Compute waits for these collectives, so they may take all SMs.
      Communicator group =
          location.world().split(axis.size(), axis.stride(), Communicator.NO_BUDGET);
      used.add(group::close);
      groups.put(axis, group);
      if (axis.equals(mesh.sequenceAxis())) {
        group.connectPairs();
      }
    }
  }

  Communicator along(MeshAxis axis) {
    return Objects.requireNonNull(groups.get(axis), "the mesh has no such axis");
  }
}
