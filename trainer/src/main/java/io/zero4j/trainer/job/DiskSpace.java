package io.zero4j.trainer.job;

import io.zero4j.config.Job;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.file.OwnedFiles;
import io.zero4j.runtime.memory.Sizes;
import io.zero4j.sharding.Parameter;
import io.zero4j.trainer.output.CheckpointFolder;
import io.zero4j.trainer.output.JobInputs;
import io.zero4j.trainer.output.OutputFolder;
import java.io.IOException;
import java.nio.file.FileStore;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Optional;
import java.util.function.Function;

/**
 * Finds out at the start whether a run's checkpoints and model fit on their disks.
 *
 * @param disks tells the disk of a folder
 */
record DiskSpace(TrainingJob job, OutputFolder output, Function<Path, DiskSpace.Disk> disks) {
  /** A file system, which equal {@code id}s share. */
  record Disk(Object id, long freeBytes) {
    static Disk of(Path folder) {
      Path nearest = OwnedFiles.requireWritable(folder, "name another folder with --output");
      try {
        FileStore store = Files.getFileStore(nearest);
        // Mounts of object stores report no size at all.
        return new Disk(store, store.getTotalSpace() > 0 ? store.getUsableSpace() : Long.MAX_VALUE);
      } catch (IOException unknown) {
        return new Disk(nearest, Long.MAX_VALUE);
      }
    }
  }

  /** The least that a checkpoint takes: its weights and moments. */
  long checkpointBytes() {
    int moments = job.resolved().sharding().optimizer().rule().moments();
    return job.exported().stream()
        .mapToLong(each -> each.elements() * Float.BYTES * (each.isFrozen() ? 1 : 1 + moments))
        .sum();
  }

  /**
   * Removes what a run that ended on a full disk has left beyond {@code train.keep}. The one before
   * the newest waits for the first sound step, if there is room for that.
   */
  void prune(long stepsDone, JobInputs inputs) {
    CheckpointFolder folder = output.checkpoints();
    job.config()
        .job()
        .saving()
        .keep()
        .ifPresent(
            keep -> {
              folder.keep(Math.max(2, keep), stepsDone, inputs);
              if (disks.apply(folder.path()).freeBytes < checkpointBytes()) {
                folder.keep(keep, stepsDone, inputs);
              }
            });
  }

  /**
   * Refuses a run that cannot end well.
   *
   * @param removable the checkpoints that are there, and that the run may remove
   * @return a warning if checkpoints that are all kept will fill the disk
   */
  Optional<String> require(long stepsDone, int removable) {
    Job sections = job.config().job();
    Job.Saving saving = sections.saving();
    long steps = sections.train().steps();
    long saves =
        saving.every().stream()
            .filter(_ -> steps > stepsDone)
            .mapToLong(every -> Math.ceilDiv(steps, every) - stepsDone / every)
            .sum();
    // Without train.keep, a user may move checkpoints away as they come.
    long keep = saving.keep().orElse(0);
    long atPeak = Math.min(saves, Math.max(1, keep + 1 - removable));
    long atEnd = keep == 0 ? atPeak : Math.min(saves, keep - removable);
    long each = checkpointBytes();
    Disk disk = disks.apply(output.checkpoints().path());
    String fewer = keep > 1 ? "lower train.keep, " : "";
    if (atPeak * each > disk.freeBytes) {
      throw new BadInputException(
          "%s needs room for %d more %s of %s, since an old one goes only when a new one is whole, but %s is free: %smake room, or name another folder with --output"
              .formatted(
                  output.checkpoints().path(),
                  atPeak,
                  atPeak == 1 ? "checkpoint" : "checkpoints",
                  Sizes.format(each),
                  Sizes.format(disk.freeBytes),
                  fewer));
    }
    if (sections.train().export()) {
      Path folder = job.exportFolder(output);
      Disk ofModel = disks.apply(folder);
      long model =
          job.exported().stream().mapToLong(Parameter::elements).sum()
              * sections.export().type().bytes();
      long taken = ofModel.id.equals(disk.id) ? atEnd * each : 0;
      if (model + taken > ofModel.freeBytes) {
        throw new BadInputException(
            "%s needs %s when the run ends, but %s will be free: %smake room, set train.export_dtype to bf16, or name another folder with --output"
                .formatted(
                    folder, Sizes.format(model), Sizes.format(ofModel.freeBytes - taken), fewer));
      }
    }
    return keep == 0 && (double) saves * (double) each > (double) disk.freeBytes
        ? Optional.of(
            "warning: the disk has room for %d of this run's %d checkpoints: set train.keep"
                .formatted(disk.freeBytes / each, saves))
        : Optional.empty();
  }
}
