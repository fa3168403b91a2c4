package io.zero4j.benchmarks.report;

import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.dataformat.csv.CsvGenerator;
import com.fasterxml.jackson.dataformat.csv.CsvMapper;
import io.zero4j.runtime.BadInputException;
import io.zero4j.trainer.output.JsonText;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;

/** A table kept as NAME.json and NAME.csv, which are whole after every row that is added. */
public final class Results {
  private static final CsvMapper CSV =
      CsvMapper.builder().enable(CsvGenerator.Feature.STRICT_CHECK_FOR_QUOTING).build();

  private final Path folder;
  private final String name;
  private final Map<String, Object> document = new LinkedHashMap<>();
  private final List<Map<String, Object>> rows = new ArrayList<>();

  /**
   * Starts a table in place of any earlier one.
   *
   * @param about JSON values that hold for all rows
   */
  public Results(Path folder, String name, Map<String, ?> about) {
    this.folder = makeFolder(folder);
    this.name = name;
    document.put("machine", Machine.describe());
    document.putAll(new TreeMap<>(about));
    document.put("rows", rows);
    save();
  }

  /**
   * Makes a folder for results, if it is not there.
   *
   * @throws BadInputException if it cannot be made
   */
  public static Path makeFolder(Path folder) {
    try {
      return Files.createDirectories(folder);
    } catch (IOException e) {
      throw new BadInputException(
          "cannot make the folder " + folder + ": name another with --output", e);
    }
  }

  /** Adds a row. Values that are maps go into the JSON alone. */
  public void add(Map<String, Object> row) {
    rows.add(row);
    save();
  }

  private void save() {
    JsonText.save(folder.resolve(name + ".json"), JsonText.of(document));
    JsonText.save(folder.resolve(name + ".csv"), csv());
  }

  private String csv() {
    Set<String> columns = new LinkedHashSet<>();
    for (Map<String, Object> row : rows) {
      row.keySet().stream().filter(key -> !(row.get(key) instanceof Map)).forEach(columns::add);
    }
    List<List<String>> table = new ArrayList<>(List.of(List.copyOf(columns)));
    for (Map<String, Object> row : rows) {
      table.add(columns.stream().map(column -> row.getOrDefault(column, "").toString()).toList());
    }
    try {
      return CSV.writeValueAsString(table);
    } catch (JsonProcessingException e) {
      throw new UncheckedIOException(e);
    }
  }
}
