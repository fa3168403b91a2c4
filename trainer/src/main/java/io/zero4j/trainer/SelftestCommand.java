package io.zero4j.trainer;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.cluster.LaunchEnvironment;
import io.zero4j.runtime.cluster.ProcessGroup;
import io.zero4j.runtime.cpu.CpuRanks;
import io.zero4j.runtime.device.GpuBackend;
import io.zero4j.trainer.launch.Failure;
import io.zero4j.trainer.launch.Hardware;
import io.zero4j.trainer.launch.RankProcesses;
import io.zero4j.trainer.selftest.Peers;
import io.zero4j.trainer.selftest.Selftest;
import io.zero4j.trainer.selftest.SelftestReport;
import java.io.PrintWriter;
import java.nio.file.Path;
import java.time.Duration;
import java.time.LocalDateTime;
import java.time.ZoneId;
import java.time.format.DateTimeFormatter;
import java.util.Collections;
import java.util.List;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;

/** {@code zero4j selftest}. Its ranks start as those of {@code train} do, and rank 0 reports. */
@Command(
    name = "selftest",
    description = {
      "Checks that a cluster works, and measures its links for plan.",
      "By default the ranks are the launcher's, or one for each GPU, or 2 on the CPU."
    },
    footer = {
      "  zero4j selftest",
      "  srun --nodes 2 --ntasks-per-node 8 --gpus-per-node 8 zero4j selftest",
      "  zero4j selftest --ranks 4 --device cpu --json"
    })
final class SelftestCommand extends ConsoleCommand {
  /** Nodes may start minutes apart. */
  private static final Duration JOIN_TIMEOUT = Duration.ofMinutes(10);

  /** A launcher kills all ranks once one has failed, and rank 0 has its report to write. */
  private static final Duration GRACE = Duration.ofSeconds(2);

  @Mixin private RanksOption ranks = new RanksOption();

  @Mixin private DeviceOption device = new DeviceOption();

  @Option(
      names = "--output",
      paramLabel = "DIR",
      description = "A new folder, on the file system that jobs will use; by default under runs/.")
  private @Nullable Path output;

  @Option(
      names = "--timeout",
      paramLabel = "SECONDS",
      description = "The longest wait for another rank. Default: 120.")
  private int timeoutSeconds = 120;

  @Option(names = "--json", description = "Prints the report as JSON.")
  private boolean json;

  @Override
  public Integer call() {
    if (timeoutSeconds < 1) {
      throw new BadInputException("--timeout must be at least 1, not " + timeoutSeconds);
    }
    Optional<LaunchEnvironment> launch =
        LaunchEnvironment.detect(System.getenv()).filter(each -> each.size() > 1);
    Hardware hardware = hardware(launch);
    if (launch.isPresent() || (hardware.isGpu() && hardware.ranks() == 1)) {
      asProcess(launch.orElseGet(LaunchEnvironment::alone), hardware);
    } else if (hardware.isGpu()) {
      List<String> words = originalArguments();
      return RankProcesses.run(Main.class, words, hardware.ranks(), Path.of("."), false)
          ? 0
          : Failure.TERMINATED;
    } else {
      asThreads(hardware.ranks());
    }
    return 0;
  }

  private Hardware hardware(Optional<LaunchEnvironment> launch) {
    OptionalInt asked = ranks.given();
    if (launch.isPresent()) {
      return Hardware.under(launch.get(), device.orAuto(), asked, GpuBackend.find());
    }
    boolean shareGpu = "1".equals(System.getenv(GpuBackend.SHARE_GPU));
    Hardware found = Hardware.choose(device.orAuto(), asked, GpuBackend.find(), shareGpu);
    return found.isGpu() ? found : new Hardware(asked.orElse(2), found.backend(), found.reason());
  }

  private void asThreads(int count) {
    SelftestReport report = openReport();
    Duration timeout = Duration.ofSeconds(timeoutSeconds);
    try {
      CpuRanks.run(
          count,
          timeout,
          location -> {
            int rank = location.world().rank();
            Peers peers =
                new Peers(rank, Collections.nCopies(count, "this machine"), location::share);
            SelftestReport own = rank == 0 ? report : SelftestReport.silent();
            new Selftest(peers, Optional.empty(), () -> location, List.of(), timeout, own).run();
            return true;
          });
    } catch (RuntimeException | LinkageError cause) {
      report.abandon(Failure.of(cause).message());
    }
    conclude(report);
  }

  private void asProcess(LaunchEnvironment launch, Hardware hardware) {
    Duration timeout = Duration.ofSeconds(timeoutSeconds);
    SelftestReport report;
    try (ProcessGroup processGroup = ProcessGroup.join(launch, hardware.backend(), JOIN_TIMEOUT)) {
      try {
        report = processGroup.rank() == 0 ? openReport() : SelftestReport.silent();
        processGroup.share("rank 0 to make its folder", "");
      } catch (RuntimeException cause) {
        throw processGroup.fail(cause);
      }
      try {
        new Selftest(
                new Peers(processGroup.rank(), processGroup.nodeNames(), processGroup::share),
                hardware.backend(),
                () -> processGroup.location(ProcessGroup.GpuSettings.DEFAULT, timeout),
                Stream.concat(
                        processGroup.idleCards().stream(), processGroup.irregularNodes().stream())
                    .toList(),
                timeout,
                report)
            .run();
      } catch (RuntimeException | LinkageError cause) {
        String verdict = Failure.of(processGroup.fail(cause)).message();
        if (processGroup.rank() > 0) {
          LockSupport.parkNanos(GRACE.toNanos());
          throw new RunFailedException(verdict, cause);
        }
        report.abandon(verdict);
      }
      // The launcher's status is rank 0's.
      if (processGroup.rank() == 0) {
        conclude(report);
      }
    }
  }

  private SelftestReport openReport() {
    String stamp =
        DateTimeFormatter.ofPattern("yyyyMMdd-HHmmss-SSS")
            .format(LocalDateTime.now(ZoneId.systemDefault()));
    PrintWriter progress = json ? err() : out();
    return SelftestReport.savedIn(
        output == null ? Path.of("runs", "selftest-" + stamp) : output,
        line -> {
          progress.println(line);
          progress.flush();
        });
  }

  private void conclude(SelftestReport report) {
    PrintWriter out = out();
    List<SelftestReport.Check> failures = report.failures();
    if (json) {
      out.print(report.json());
    } else if (failures.isEmpty()) {
      out.println("All checks passed. The report is " + report.file());
    }
    out.flush();
    if (!failures.isEmpty()) {
      throw new RunFailedException(
          "%d check(s) failed, first \"%s\": %s%nAttach %s to a bug report"
              .formatted(
                  failures.size(),
                  failures.getFirst().name(),
                  failures.getFirst().detail(),
                  report.file()));
    }
  }
}
