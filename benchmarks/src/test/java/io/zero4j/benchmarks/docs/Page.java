package io.zero4j.benchmarks.docs;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Locale;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/** One Markdown page of the manual. */
record Page(Path file, String text) {
  static final Path ROOT = Path.of("..").toAbsolutePath().normalize();

  private static final Pattern FENCE = Pattern.compile("(?ms)^ *```(\\w*)\\n(.*?)^ *```$");
  private static final Pattern SPAN = Pattern.compile("`([^`]+)`");
  private static final Pattern LINK = Pattern.compile("]\\(([^)\\s]+)\\)");
  private static final Pattern HEADING = Pattern.compile("(?m)^#+ (.*)$");

  static Page read(Path file) {
    try {
      return new Page(file, Files.readString(file));
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  /** The README and every page under {@code docs}. */
  static List<Page> all() {
    return Stream.concat(Stream.of(ROOT.resolve("README.md")), files("docs", ".*\\.md").stream())
        .map(Page::read)
        .toList();
  }

  /** The files right in a folder of the project whose names match. */
  static List<Path> files(String folder, String name) {
    try (Stream<Path> files = Files.list(ROOT.resolve(folder))) {
      return files.filter(file -> file.getFileName().toString().matches(name)).sorted().toList();
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  /** The fenced blocks of those languages; the empty string stands for none. */
  List<String> blocks(String... languages) {
    return FENCE
        .matcher(text)
        .results()
        .filter(block -> List.of(languages).contains(block.group(1)))
        .map(block -> block.group(2))
        .toList();
  }

  /** The pieces of code within sentences and tables. */
  Stream<String> spans() {
    return SPAN.matcher(prose()).results().map(span -> span.group(1).replace('\n', ' '));
  }

  /** The targets of links and images that stay within the project. */
  List<String> links() {
    return LINK.matcher(SPAN.matcher(prose()).replaceAll("code"))
        .results()
        .map(link -> link.group(1))
        .filter(target -> !target.contains("://"))
        .toList();
  }

  /** The headings, as GitHub spells them in links. */
  List<String> anchors() {
    return HEADING
        .matcher(prose())
        .results()
        .map(heading -> heading.group(1).toLowerCase(Locale.ROOT))
        .map(heading -> heading.replaceAll("[^\\w -]", "").replace(' ', '-'))
        .toList();
  }

  private String prose() {
    return FENCE.matcher(text).replaceAll("");
  }

  @Override
  public String toString() {
    return file.getFileName().toString();
  }
}
