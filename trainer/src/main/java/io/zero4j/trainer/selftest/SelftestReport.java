package io.zero4j.trainer.selftest;

import io.zero4j.runtime.BadInputException;
import io.zero4j.trainer.output.JsonText;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import java.util.function.Supplier;
import java.util.stream.Stream;

/**
 * One rank's record of a self-test. Rank 0 saves it before each check, so the file also tells where
 * a job was when it hung or crashed.
 */
public final class SelftestReport {
  private static final String FILE = "report.json";

  /** A row of the JSON. */
  public record Check(String name, boolean passed, String detail) {}

  private final Path folder;
  private final boolean saves;
  private final Consumer<String> progress;
  private final List<Check> checks = new ArrayList<>();
  private final Map<String, List<Object>> figures = new LinkedHashMap<>();
  private String running = "start";

  private SelftestReport(Path folder, boolean saves, Consumer<String> progress) {
    this.folder = folder;
    this.saves = saves;
    this.progress = progress;
  }

  /**
   * Rank 0's, which makes its folder and tells {@code progress} a line for each check.
   *
   * @throws BadInputException if the folder holds anything, or cannot be made
   */
  public static SelftestReport savedIn(Path folder, Consumer<String> progress) {
    try (Stream<Path> entries = Files.list(Files.createDirectories(folder))) {
      if (entries.findAny().isPresent()) {
        throw new BadInputException(folder + " is not empty: name a new folder with --output");
      }
    } catch (IOException e) {
      throw new BadInputException(
          "cannot make the folder " + folder + ": name another with --output", e);
    }
    return new SelftestReport(folder, true, progress);
  }

  /** That of any other rank. */
  public static SelftestReport silent() {
    return new SelftestReport(Path.of(""), false, _ -> {});
  }

  Path folder() {
    return folder;
  }

  public Path file() {
    return folder.resolve(FILE);
  }

  /** Runs a check, and returns whether it passed. */
  boolean check(String name, Supplier<CheckResult> check) {
    running = name;
    save();
    CheckResult finding = check.get();
    end(finding);
    return finding.passed();
  }

  /** Fails the check that was running, and with it the rest. */
  public void abandon(String cause) {
    end(new CheckResult(false, cause));
    finish();
  }

  private void end(CheckResult finding) {
    checks.add(new Check(running, finding.passed(), finding.detail()));
    progress.accept(
        "%-6s %-28s %s".formatted(finding.passed() ? "ok" : "FAILED", running, finding.detail()));
  }

  void finish() {
    running = "";
    save();
  }

  /** Adds a row to one of the tables that follow the checks in the JSON. */
  void add(String table, Object row) {
    figures.computeIfAbsent(table, _ -> new ArrayList<>()).add(row);
  }

  public List<Check> failures() {
    return checks.stream().filter(check -> !check.passed()).toList();
  }

  public String json() {
    Map<String, Object> report = new LinkedHashMap<>();
    report.put("passed", running.isEmpty() && failures().isEmpty());
    if (!running.isEmpty()) {
      report.put("unfinished", running);
    }
    report.put("folder", folder.toString());
    report.put("checks", checks);
    report.putAll(figures);
    return JsonText.of(report);
  }

  private void save() {
    if (saves) {
      JsonText.save(file(), json());
    }
  }
}
