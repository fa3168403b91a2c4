package io.zero4j.runtime.cluster;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.device.GpuBackend;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/**
 * The variables from which each rank works out for itself how a collective is cut up and sent. NCCL
 * does not compare them, and ranks that differ hang or misread each other. Those that name a node's
 * own interfaces or adapters may differ.
 */
final class NcclVariables {
  private static final List<String> MUST_AGREE =
      Stream.concat(
              Stream.of(
                      "ALGO",
                      "PROTO",
                      "MIN_NCHANNELS",
                      "MAX_NCHANNELS",
                      "MIN_CTAS",
                      "MAX_CTAS",
                      "NCHANNELS_PER_NET_PEER",
                      "BUFFSIZE",
                      "P2P_NET_CHUNKSIZE",
                      "NTHREADS",
                      "CTA_POLICY",
                      "NVLS_ENABLE",
                      "NVLS_NCHANNELS",
                      "COLLNET_ENABLE",
                      "CUMEM_ENABLE",
                      "WIN_ENABLE",
                      "LOCAL_REGISTER",
                      "GRAPH_REGISTER",
                      "RUNTIME_CONNECT",
                      "LAUNCH_ORDER_IMPLICIT",
                      "NET",
                      "IB_DISABLE",
                      "CROSS_NIC")
                  .map(name -> "NCCL_" + name),
              Stream.of(GpuBackend.SHARE_GPU))
          .toList();

  private NcclVariables() {}

  /** What a rank tells the others: a line for each. */
  static String of(Map<String, String> environment) {
    return MUST_AGREE.stream()
        .map(
            name ->
                environment.containsKey(name)
                    ? name + "=" + environment.get(name).replaceAll("\\R", " ")
                    : "no " + name)
        .collect(Collectors.joining("\n"));
  }

  /** Returns if all ranks have told the same. */
  static void requireSame(List<String> ofRanks) {
    List<String> first = ofRanks.getFirst().lines().toList();
    for (int rank = 1; rank < ofRanks.size(); rank++) {
      List<String> other = ofRanks.get(rank).lines().toList();
      for (int line = 0; line < Math.min(first.size(), other.size()); line++) {
        if (!first.get(line).equals(other.get(line))) {
          throw new BadInputException(
              "the ranks differ in a variable that must agree: rank 0 has %s where rank %d has %s. Give every rank the same; mpirun passes a variable to other nodes only with -x NAME"
                  .formatted(first.get(line), rank, other.get(line)));
        }
      }
    }
  }
}
