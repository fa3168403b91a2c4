package io.zero4j.trainer.launch;

import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.cluster.LaunchEnvironment;
import java.io.IOException;
import java.io.OutputStream;
import java.lang.ProcessBuilder.Redirect;
import java.lang.management.ManagementFactory;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.LinkedBlockingQueue;

/** Runs a job as one child JVM for each rank. The children never outlive their parent. */
public final class RankProcesses {

  private static final String FOLDER = "zero4j.job.folder";
  private static final String OUTPUT = "zero4j.output";
  private static final String RESTARTED = "zero4j.restarted";
  private static final Duration EXIT_WAIT = Duration.ofSeconds(30);

  private final JobFolder folder;
  private final List<Process> children = new CopyOnWriteArrayList<>();
  private final BlockingQueue<Process> ended = new LinkedBlockingQueue<>();

  /**
   * What a child knows of its job.
   *
   * @param output the run's folder, which the parent has chosen
   * @param restarted whether an earlier attempt at the job has begun to train, and failed
   */
  public record Child(JobFolder folder, Path output, boolean restarted) {
    /** Ends this JVM when the parent's end of standard input closes, as it does however it dies. */
    public void dieWithParent() {
      Thread.ofPlatform()
          .name("zero4j-parent-watch")
          .daemon()
          .start(
              () -> {
                try {
                  System.in.transferTo(OutputStream.nullOutputStream());
                } catch (IOException e) {
                  // A broken pipe says the same as its end.
                }
                folder.delete();
                Runtime.getRuntime().halt(Failure.RUN_FAILED);
              });
    }
  }

  private RankProcesses(JobFolder folder) {
    this.folder = folder;
  }

  /** This JVM's place in a job, if {@link #run} started it. */
  public static Optional<Child> child() {
    return Optional.ofNullable(System.getProperty(FOLDER))
        .map(
            path ->
                new Child(
                    new JobFolder(Path.of(path)),
                    Path.of(System.getProperty(OUTPUT)),
                    Boolean.getBoolean(RESTARTED)));
  }

  /**
   * Runs {@code main} in {@code ranks} JVMs like this one, and returns when all have succeeded. The
   * first failure ends the others, and is thrown here as the child met it. A signal is passed on to
   * them.
   *
   * @return false if they stopped for a signal
   */
  public static boolean run(
      Class<?> main, List<String> arguments, int ranks, Path output, boolean restarted) {
    try {
      RankProcesses job = new RankProcesses(JobFolder.create());
      // Not Process.destroy, which would close the pipe that keeps a child alive.
      Termination.onSignal(() -> job.children.forEach(child -> child.toHandle().destroy()));
      List<String> properties =
          List.of("-D" + OUTPUT + "=" + output, "-D" + RESTARTED + "=" + restarted);
      try {
        for (int rank = 0; rank < ranks; rank++) {
          job.start(rank, ranks, main, arguments, properties);
        }
        return !Termination.isRequested() && job.awaitAll();
      } finally {
        job.stop();
      }
    } catch (IOException e) {
      throw new RunFailedException("cannot start the ranks' processes: " + e, e);
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      throw new RunFailedException("interrupted while the ranks were running", e);
    }
  }

  /** The start of a command for a JVM with this one's options and class path, to add words to. */
  public static List<String> javaLikeThis() {
    List<String> command = new ArrayList<>();
    command.add(Path.of(System.getProperty("java.home"), "bin", "java").toString());
    command.addAll(ManagementFactory.getRuntimeMXBean().getInputArguments());
    command.removeIf(QuietStart::added);
    command.addAll(List.of("-cp", System.getProperty("java.class.path")));
    return command;
  }

  private void start(
      int rank, int ranks, Class<?> main, List<String> arguments, List<String> properties)
      throws IOException {
    List<String> command = javaLikeThis();
    command.addAll(0, QuietStart.prefix());
    command.add("-D" + FOLDER + "=" + folder.path());
    command.addAll(properties);
    if (rank > 0) {
      // Rank 0 says all that the others would.
      command.add("-Dorg.slf4j.simpleLogger.defaultLogLevel=error");
    }
    command.add(main.getName());
    command.addAll(arguments);
    ProcessBuilder builder =
        new ProcessBuilder(command)
            .redirectOutput(Redirect.INHERIT)
            .redirectError(Redirect.INHERIT);
    builder
        .environment()
        .putAll(LaunchEnvironment.environmentOf(folder.path().toString(), rank, ranks));
    Process child = builder.start();
    children.add(child);
    var _ = child.onExit().thenAccept(ended::add);
  }

  /** Has no deadline of its own: a rank that waits too long for a peer fails by itself. */
  private boolean awaitAll() throws InterruptedException {
    for (int i = 0; i < children.size(); i++) {
      Process child = ended.take();
      if (Failure.isStop(child.exitValue())) {
        return false; // It leaves only when all have saved, or when no step has begun.
      }
      if (child.exitValue() != 0) {
        throw failureOf(child).toException();
      }
    }
    return true;
  }

  /** A rank that was killed or crashed is itself the cause, whatever its peers made of that. */
  private Failure failureOf(Process child) {
    int status = child.exitValue();
    String hint = status == 128 + 9 ? ": it was killed, perhaps for lack of host memory" : "";
    return folder
        .firstFailure()
        .filter(_ -> status <= Failure.BAD_INPUT)
        .orElse(
            new Failure(
                Failure.RUN_FAILED,
                "rank %d ended with status %d%s".formatted(children.indexOf(child), status, hint)));
  }

  private void stop() {
    children.forEach(Process::destroyForcibly);
    try {
      for (Process child : children) {
        child.waitFor(EXIT_WAIT);
      }
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
    folder.delete();
  }
}
