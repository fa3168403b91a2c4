package io.zero4j.cuda;

import io.zero4j.runtime.comm.NcclFeature;
import io.zero4j.runtime.device.GpuBackend;
import io.zero4j.runtime.host.CFunction;
import io.zero4j.runtime.host.JvmSignals;
import java.util.HashMap;
import java.util.Map;
import java.util.TreeMap;
import java.util.UUID;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** The {@code NCCL_} variables of this process. NCCL reads each once, so the first value stays. */
final class NcclEnvironment {
  private static final Logger LOG = LoggerFactory.getLogger(NcclEnvironment.class);

  /** What we have set, which {@link System#getenv} does not show. */
  private static final Map<String, String> OURS = new HashMap<>();

  private static final String HOST_ID = "zero4j-" + UUID.randomUUID();

  private NcclEnvironment() {}

  static Map<String, String> wanted(GpuBackend.Options options, GpuInfo card) {
    Map<String, String> wanted = new TreeMap<>();
    // Kernels of different communicators could otherwise start in different orders, and deadlock.
    wanted.put("NCCL_LAUNCH_ORDER_IMPLICIT", "1");
    if (options.ranksPerNode().isPresent()) {
      // A capture would register the buffers by itself: see NcclSupport.registers.
      wanted.put("NCCL_GRAPH_REGISTER", "0");
    }
    Boolean nvls = options.ncclFeatures().get(NcclFeature.NVLS);
    if (nvls != null) {
      // With 1, NCCL does not ask whether the card can, and fails if it cannot.
      wanted.put("NCCL_NVLS_ENABLE", nvls && card.multicast() && !card.shared() ? "1" : "0");
    }
    if (card.shared()) {
      // NCCL refuses two ranks of one host on one card, so each rank poses as a host.
      wanted.put("NCCL_HOSTID", HOST_ID);
      wanted.put("NCCL_SOCKET_IFNAME", "lo");
      wanted.put("NCCL_IB_DISABLE", "1");
    }
    wanted.putAll(options.ncclEnvironment());
    return wanted;
  }

  /** Readies the process for NCCL and its plug-ins, and sets each variable that has no value. */
  static synchronized void apply(Map<String, String> wanted) {
    if (OURS.isEmpty()) {
      JvmSignals.protect();
    }
    Map<String, String> present = inForce();
    wanted.forEach(
        (name, value) -> {
          String earlier = present.get(name);
          if (earlier == null) {
            CFunction.setVariable(name, value);
            OURS.put(name, value);
          } else if (!earlier.equals(value)) {
            LOG.warn(
                "{} is already {} in this process, and stays so in place of {}",
                name,
                earlier,
                value);
          }
        });
  }

  static synchronized Map<String, String> inForce() {
    Map<String, String> variables = new TreeMap<>(System.getenv());
    variables.keySet().removeIf(name -> !name.startsWith("NCCL_"));
    variables.putAll(OURS);
    return variables;
  }
}
