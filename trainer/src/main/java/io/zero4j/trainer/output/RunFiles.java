package io.zero4j.trainer.output;

import io.zero4j.runtime.file.OwnedFiles;
import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/** Tells a run's logs and reports from a user's files of the same names. */
final class RunFiles {
  private static final int OPENING_BYTES = 1024;

  private final OutputFolder output;
  private final OwnedFiles owned;

  /**
   * How we start each file. An inventory cannot list a log, which grows, and the first release kept
   * none.
   */
  private final Map<Path, String> openings;

  RunFiles(OutputFolder output) {
    this.output = output;
    String step = "\\{\"step\":\\d+,\"loss\":[^,]+,";
    openings =
        Map.of(
            output.metrics(),
            step + "\"grad_norm\":[^,]+,\"lr\":[^,]+,\"skipped\":",
            output.evaluations(),
            step + "\"perplexity\":[^,]+,\"tokens\":",
            output.summary(),
            "\\{\\s*\"ranks\" ?: \\d+,\\s*\"device\" ?: \"\\w+\",\\s*\"stage\"",
            output.plot(),
            "<svg [^>]+>\\s<rect [^>]+>\\s<text x=\"80\" y=\"22\" [^>]+>loss");
    owned = new OwnedFiles(output.path(), this::opensAsOurs);
  }

  /** A kill or a full disk may have cut a file short, so its end also passes. */
  @SuppressWarnings("JdkObsolete") // Only hitEnd tells that more input could have matched.
  private boolean opensAsOurs(Path file) {
    String opening = openings.get(file);
    if (opening == null) {
      return false;
    }
    try (InputStream in = Files.newInputStream(file)) {
      byte[] start = in.readNBytes(OPENING_BYTES);
      Matcher match =
          Pattern.compile(opening).matcher(new String(start, StandardCharsets.ISO_8859_1));
      return match.lookingAt() || (match.hitEnd() && start.length < OPENING_BYTES);
    } catch (IOException unreadable) {
      return false;
    }
  }

  OwnedFiles owned() {
    return owned;
  }

  /** Every place that a run writes to, the summary first. */
  private Stream<Path> places() {
    return Stream.concat(
        Stream.of(output.summary(), output.metrics(), output.evaluations(), output.plot()),
        withoutOpening());
  }

  private Stream<Path> withoutOpening() {
    return Stream.of(output.sample(), output.trace(), output.graph());
  }

  /** Those that a run has written. */
  List<Path> ours() {
    return places().filter(owned::contains).toList();
  }

  /** In a run of the first release, nothing tells whose these are. They are never deleted. */
  List<Path> unsure() {
    return !OwnedFiles.hasInventory(output.path()) && owned.contains(output.metrics())
        ? withoutOpening().filter(OwnedFiles::exists).toList()
        : List.of();
  }

  /** Refuses a file of the user's in any of the places. */
  void requireReplaceable(String cure) {
    List<Path> unsure = unsure();
    owned.requireReplaceable(places().filter(file -> !unsure.contains(file)).toList(), cure);
  }
}
