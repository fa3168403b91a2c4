package io.zero4j.trainer.output;

import io.zero4j.runtime.file.OwnedFiles;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Stream;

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

  /** Runs may share a monitor's folder, so a file that would lose rows is first set aside. */
  private void begin(Path file, String header) throws IOException {
    List<String> before =
        Files.exists(file) ? Files.readAllLines(file, StandardCharsets.ISO_8859_1) : List.of();
    List<String> kept =
        Stream.concat(Stream.of(header), before.stream().filter(this::isEarlier)).toList();
    if (!kept.equals(before)) {
      if (OwnedFiles.exists(file)) {
        Files.move(file, OwnedFiles.freeName(Path.of(file + ".aside")));
      }
      Files.write(file, kept, StandardCharsets.ISO_8859_1);
    }
  }

  private boolean isEarlier(String row) {
    return samplesBefore > 0
        && row.matches("\\d{1,18},.+")
        && Long.parseLong(row.substring(0, row.indexOf(','))) <= samplesBefore;
  }
}
