package io.zero4j.trainer;

import static org.assertj.core.api.Assertions.assertThat;

import io.zero4j.runtime.testing.Mpirun;
import io.zero4j.trainer.output.CheckpointFolder;
import io.zero4j.trainer.output.OutputFolder;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.function.BooleanSupplier;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** The command line as a process that is signalled, killed and short of disk. */
class SurvivalTest {
  private static final Duration PATIENCE = Duration.ofMinutes(5);

  @TempDir Path folder;
  private final List<Process> started = new ArrayList<>();

  @AfterEach
  void endProcesses() {
    started.forEach(Process::destroyForcibly);
  }

  private Path output() {
    return folder.resolve("run");
  }

  private Process start(List<String> before, String options) throws IOException {
    List<String> command = new ArrayList<>(before);
    command.addAll(
        Mpirun.java(
            Main.class, "train", ResumeTest.JOB.toString(), "--output", output().toString()));
    command.addAll(List.of(("--device cpu " + options).split(" ")));
    started.add(
        new ProcessBuilder(command)
            .redirectErrorStream(true)
            .redirectOutput(folder.resolve("log").toFile())
            .start());
    return started.getLast();
  }

  private String log() throws IOException {
    return Files.readString(folder.resolve("log"));
  }

  private void await(Process job, BooleanSupplier condition) throws Exception {
    for (long start = System.nanoTime(); !condition.getAsBoolean(); Thread.sleep(20)) {
      assertThat(job.isAlive() && System.nanoTime() - start < PATIENCE.toNanos())
          .as(log())
          .isTrue();
    }
  }

  private int status(Process job) throws Exception {
    assertThat(job.waitFor(PATIENCE)).as(log()).isTrue();
    return job.exitValue();
  }

  @Test
  void aKilledJobRestartsAndATerminatedOneSavesItsLastStep() throws Exception {
    CheckpointFolder checkpoints = new OutputFolder(output()).checkpoints();
    Process job =
        start(
            List.of(),
            "--ranks 2 --max-restarts 1 --set train.steps=1000000 --set train.save_every=3");
    await(job, () -> !checkpoints.steps().isEmpty());
    ProcessHandle first = job.children().findFirst().orElseThrow();
    first.destroyForcibly();
    await(job, () -> job.children().anyMatch(child -> !child.equals(first)));
    ProcessHandle second = job.children().findFirst().orElseThrow();
    long reached = checkpoints.steps().getFirst();
    await(job, () -> checkpoints.steps().getFirst() > reached);
    job.toHandle().destroy();

    assertThat(status(job)).as(log()).isEqualTo(143);
    assertThat(second.isAlive()).isFalse();
    long last = checkpoints.steps().getFirst();
    assertThat(log())
        .contains("Restart 1 of 1", "Resuming after step " + reached, "Stopped after step " + last);
    Path unbroken = folder.resolve("unbroken");
    Invocation.of(
            "train",
            ResumeTest.JOB,
            "--device cpu --ranks 2 --set train.steps=" + last + " --output",
            unbroken)
        .succeeded();
    assertThat(ResumeTest.losses(output())).isEqualTo(ResumeTest.losses(unbroken));
  }

  @Test
  void aWriteThatFailsLeavesTheLastCheckpoint() throws Exception {
    String saving = "--set train.resume=true --set train.save_every=2 --set train.keep=1";
    Invocation.of(
            "train",
            ResumeTest.JOB,
            "--device cpu --set train.steps=2 " + saving + " --output",
            output())
        .succeeded();
    // A limit on the size of files fails a write as a full disk does.
    Process job = start(List.of("bash", "-c", "ulimit -f 16; exec \"$@\"", "-"), saving);
    assertThat(status(job)).as(log()).isEqualTo(1);
    assertThat(log()).contains("step-4 cannot be written");
    assertThat(output().resolve("checkpoints").toFile().list()).containsExactly("step-2");
    Invocation.of("train", ResumeTest.JOB, "--device cpu " + saving + " --output", output())
        .succeeded();
  }

  @Test
  void processesWithDifferentConfigsAreToldTheKey() throws Exception {
    String eachItsOwn = "exec \"$@\" --set train.steps=1$OMPI_COMM_WORLD_RANK";
    List<String> launcher = new ArrayList<>(Mpirun.launcher(2));
    launcher.addAll(List.of("bash", "-c", eachItsOwn, "-"));
    assertThat(status(start(launcher, "--ranks 2"))).as(log()).isEqualTo(2);
    assertThat(log()).contains("rank 0 has train.steps 10 where rank 1 has train.steps 11");
  }
}
