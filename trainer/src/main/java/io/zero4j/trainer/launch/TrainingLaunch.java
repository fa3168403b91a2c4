package io.zero4j.trainer.launch;

import io.zero4j.engine.config.Job;
import io.zero4j.models.Export;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.cluster.Launch;
import io.zero4j.runtime.cluster.Member;
import io.zero4j.runtime.device.Site;
import io.zero4j.trainer.data.Corpus;
import io.zero4j.trainer.data.Samples;
import io.zero4j.trainer.job.Announcement;
import io.zero4j.trainer.job.TrainingJob;
import io.zero4j.trainer.job.TrainingRun;
import io.zero4j.trainer.output.Admission;
import io.zero4j.trainer.output.FolderLock;
import io.zero4j.trainer.output.JobInputs;
import io.zero4j.trainer.output.OutputFolder;
import io.zero4j.trainer.output.Progress;
import io.zero4j.trainer.output.Start;
import java.io.PrintWriter;
import java.nio.file.Path;
import java.util.Optional;
import java.util.function.Predicate;

/**
 * This process's part in a job: it is one rank of a launcher's job, or holds all ranks as threads,
 * or checks the input and then supervises children: one for each GPU, or one that can be restarted.
 *
 * @param place among the processes of a launcher, if there is one
 * @param output empty for a new folder under {@code runs/}
 */
public record TrainingLaunch(
    TrainingJob job,
    Hardware hardware,
    Launch place,
    Optional<Path> output,
    Start start,
    Supervisor supervisor,
    PrintWriter console) {

  /** Returns false if a signal stopped the job. */
  public boolean run() {
    boolean first = RankProcesses.child().isEmpty();
    if (first) {
      checkOptions();
    }
    try (Corpus data = job.openData()) {
      if (first && place.rank() == 0) {
        data.check();
        data.notes().forEach(this::say);
      }
      Samples samples = data.samples();
      int processes = hardware.isGpu() ? job.ranks() : 1;
      if (first && place.size() == 1 && (supervisor.maxRestarts() > 0 || processes > 1)) {
        return inFolder(samples, folder -> supervisor.run(processes, folder, this::say));
      }
      if (place.size() > 1 || hardware.isGpu()) {
        return Launcher.asMember(job, place, hardware, member -> asMember(samples, member));
      }
      return inFolder(samples, folder -> Launcher.onCpu(job, runIn(folder, samples)::on));
    }
  }

  private void checkOptions() {
    if (supervisor.maxRestarts() < 0) {
      throw new BadInputException(
          "--max-restarts must be 0 or more, not " + supervisor.maxRestarts());
    }
    if (supervisor.maxRestarts() > 0 && place.size() > 1) {
      throw new BadInputException(
          "--max-restarts is for a job that zero4j starts itself: under %s, let the launcher restart it, with train.resume true"
              .formatted(place.launcher()));
    }
    if (start.newest() && output.isEmpty()) {
      throw new BadInputException(
          "train.resume is true, but a new folder holds no checkpoint: name the run's folder with --output");
    }
  }

  /** Rank 0 chooses the folder, and tells the others. */
  private boolean asMember(Samples samples, Member member) {
    Predicate<Path> run =
        proposed -> {
          String chosen =
              member.share("the output folder", proposed.toAbsolutePath().toString()).getFirst();
          Site site = Launcher.open(job, hardware, member);
          return runIn(new OutputFolder(member.rank() == 0 ? proposed : Path.of(chosen)), samples)
              .on(site, member.stopPoint());
        };
    if (member.rank() > 0) {
      return run.test(Path.of(""));
    }
    if (job.resolved().ranksPerNode().isEmpty()) {
      member.irregularNodes().ifPresent(warning -> say("warning: " + warning));
    }
    return inFolder(samples, folder -> run.test(folder.path()));
  }

  /** Takes the folder for the time of {@code body}, unless a parent process has it. */
  private boolean inFolder(Samples samples, Predicate<OutputFolder> body) {
    Optional<RankProcesses.Child> child = RankProcesses.child();
    if (child.isPresent()) {
      return body.test(new OutputFolder(child.get().output()));
    }
    OutputFolder folder =
        output.map(OutputFolder::new).orElseGet(() -> OutputFolder.newUnder(Path.of("runs")));
    Job sections = job.config().job();
    Optional<Export> export =
        Optional.of(job.export(samples)).filter(_ -> sections.train().export());
    try (FolderLock _ = folder.claim(new Admission(start, JobInputs.of(sections), export))) {
      Announcement.print(job, hardware, samples, console);
      return body.test(folder);
    } finally {
      if (output.isEmpty()) {
        folder.removeIfEmpty();
      }
    }
  }

  private TrainingRun runIn(OutputFolder folder, Samples samples) {
    return new TrainingRun(job, samples, folder, start, console, Progress.errorsGoToTerminal());
  }

  private void say(String line) {
    console.println(line);
    console.flush();
  }
}
