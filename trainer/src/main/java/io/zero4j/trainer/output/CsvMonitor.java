package io.zero4j.trainer.output;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;

/** A file for each tag, named and headed as DeepSpeed's are. It holds only numbers. */
final class CsvMonitor implements Monitor {
  private final Path folder;
  private final long samplesBefore;
  private final Set<String> begun = new HashSet<>();

  /** Rows from before are kept up to {@code samplesBefore}, where a resumed run goes on. */
  CsvMonitor(Path folder, long samplesBefore) {
    this.folder = folder;
    this.samplesBefore = samplesBefore;
  }

  @Override
  public void write(long samples, Map<String, Double> byTag) throws IOException {
    for (Map.Entry<String, Double> figure : byTag.entrySet()) {
      String tag = figure.getKey();
      Path file = folder.resolve(tag.replace('/', '_') + ".csv");
      if (begun.add(tag)) {
        begin(file, "step," + tag.substring(tag.lastIndexOf('/') + 1));
      }
      LineFile.append(file, samples + "," + figure.getValue());
    }
  }

  private void begin(Path file, String header) throws IOException {
    if (samplesBefore == 0 || !Files.exists(file)) {
      Files.writeString(file, header + "\n");
    } else {
      LineFile.keep(
          file,
          line ->
              line.equals(header)
                  || (line.matches("\\d{1,18},.+")
                      && Long.parseLong(line.substring(0, line.indexOf(','))) <= samplesBefore));
    }
  }
}
