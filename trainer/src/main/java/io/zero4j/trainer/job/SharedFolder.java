package io.zero4j.trainer.job;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.trainer.output.OutputFolder;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.UUID;

/** Any run may have to save, if only for SIGTERM, and then every rank writes to one folder. */
final class SharedFolder {
  private SharedFolder() {}

  /**
   * Returns if every rank sees a file that rank 0 makes. All ranks call this together. The file is
   * empty, to fit on a full disk, and has a new name, of which no NFS client remembers anything.
   */
  static void require(OutputFolder output, RankLocation site) {
    if (site.world().size() == 1) {
      return;
    }
    Path saved = output.checkpoints().path();
    Path folder = Files.isDirectory(saved) ? saved : output.path();
    Path own = folder.resolve(".zero4j-probe-" + UUID.randomUUID());
    String what = "check of the output folder";
    try {
      if (site.world().rank() == 0) {
        Files.createFile(own);
      }
      String name = site.share(what, output.path().relativize(own).toString()).getFirst();
      Path probe = output.path().resolve(name);
      boolean usable = Files.exists(probe) && Files.isWritable(probe.resolveSibling("."));
      int stranger = site.share(what, Boolean.toString(usable)).indexOf("false");
      if (stranger >= 0) {
        throw new BadInputException(
            "rank %d cannot see or write rank 0's %s, so no checkpoint could be saved: give --output a folder on a file system that all nodes share"
                .formatted(stranger, output.path()));
      }
    } catch (IOException e) {
      throw new BadInputException(
          "cannot write to %s (%s): name another folder with --output".formatted(folder, e), e);
    } finally {
      var _ = own.toFile().delete();
    }
  }
}
