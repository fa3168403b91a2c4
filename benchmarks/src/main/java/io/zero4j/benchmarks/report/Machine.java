package io.zero4j.benchmarks.report;

import io.zero4j.runtime.cpu.HostMemory;
import io.zero4j.runtime.memory.Sizes;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.LinkedHashMap;
import java.util.Map;

/** What a reader needs to know of where figures were taken. */
public final class Machine {
  private Machine() {}

  /** JSON values by name. */
  static Map<String, Object> describe() {
    Map<String, Object> machine = new LinkedHashMap<>();
    machine.put("processor", kernelsWord("/proc/cpuinfo", "model name"));
    machine.put("cores", Runtime.getRuntime().availableProcessors());
    machine.put("free_memory", Sizes.format(HostMemory.freeBytes()));
    machine.put("system", System.getProperty("os.name") + " " + System.getProperty("os.version"));
    machine.put("java", System.getProperty("java.vendor") + " " + Runtime.version());
    machine.put("started", Instant.now().truncatedTo(ChronoUnit.SECONDS).toString());
    machine.put("load_at_start", load());
    return machine;
  }

  /** The load average of the last minute. Well above the cores, it spoils timings. */
  public static double load() {
    return Math.round(10 * ManagementFactory.getOperatingSystemMXBean().getSystemLoadAverage())
        / 10.0;
  }

  private static String kernelsWord(String file, String key) {
    try {
      return Files.readAllLines(Path.of(file)).stream()
          .filter(line -> line.startsWith(key))
          .map(line -> line.substring(line.indexOf(':') + 1).strip())
          .findFirst()
          .orElse("unknown");
    } catch (IOException absent) {
      return "unknown";
    }
  }
}
