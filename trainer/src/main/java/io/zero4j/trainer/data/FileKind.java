package io.zero4j.trainer.data;

import io.zero4j.config.Job;
import java.nio.file.Path;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/** What a file holds, by its name in any letter case. */
enum FileKind {
  /** What comes with a downloaded data set, and is none of its data. */
  INCIDENTAL(
      "(readme([-_.][a-z]{2}([-_][a-z]{2,4})?)?|copying|notice|citation|licen[cs]e([-_][\\w-]+(\\.\\d+)*)?)"
          + "(\\.(txt|md|rst|cff))?"
          + "|(dataset_(infos?|dict)|state|meta(data)?|config|tokenizer(_config)?|special_tokens_map)\\.json"
          + "|(md5|sha\\d+)sums(\\.txt)?|thumbs\\.db|desktop\\.ini|meta\\.pkl|.*~"
          + "|.*\\.(pyc?|ipynb|sh|ya?ml|toml|png|jpe?g|gif|svg|md5|sha\\d+|lock)"
          + "|\\p{XDigit}{32}-.*\\.(ids|partial)"),
  TEXT(".*\\.(txt|text|md)(\\.(gz|xz|zstd?))?"),
  JSON(".*\\.(jsonl|ndjson|json)(\\.(gz|xz|zstd?))?"),
  CSV(".*\\.(csv|tsv|psv|tab)(\\.(gz|xz|zstd?))?"),
  PARQUET(".*\\.parquet"),
  IDS(".*\\.(bin|npy)"),
  TABLE(".*\\.(xlsx?|ods|arrow|feather)"),
  ARCHIVE(".*\\.(bz2|lz4|zip|7z|rar|tar(\\.(gz|xz|zstd?))?|tgz)"),
  UNKNOWN(".*");

  private final Pattern names;

  FileKind(String names) {
    this.names = Pattern.compile(names, Pattern.CASE_INSENSITIVE | Pattern.DOTALL);
  }

  static FileKind of(Path file) {
    String name = String.valueOf(file.getFileName());
    return Stream.of(values())
        .filter(kind -> kind.names.matcher(name).matches())
        .findFirst()
        .orElseThrow();
  }

  /** The kind that a format reads. */
  static FileKind of(Job.Format format) {
    return switch (format) {
      case TEXT -> TEXT;
      case JSONL -> JSON;
      case CSV -> CSV;
      case PARQUET -> PARQUET;
      case UINT16, UINT32, RANDOM -> IDS;
    };
  }

  /** Whether a job of that format is known not to mean such a file. A table may hold its text. */
  boolean isRuledOutBy(Job.Data data) {
    FileKind wanted = of(data.format());
    return switch (this) {
      case TEXT, IDS -> data.formatStated() || wanted != TEXT;
      case JSON -> data.formatStated();
      case CSV, PARQUET -> data.formatStated() && wanted != TEXT;
      default -> this == INCIDENTAL;
    };
  }

  /** What such a file is, and how it can be trained on. */
  String advice() {
    return switch (this) {
      case TEXT -> "is text: set data.format to text to read it";
      case CSV -> "is a table: set data.format to csv to read it";
      case PARQUET -> "is Parquet: set data.format to parquet to read it";
      case JSON -> "holds JSON records: set data.format to jsonl to read them";
      case IDS -> "holds token ids: set data.format to uint16 or uint32 to read them";
      case TABLE -> "is a table of a kind that is not supported: save it as CSV, Parquet or JSONL";
      case ARCHIVE -> "is packed: unpack it, or use gzip, xz or Zstandard";
      case INCIDENTAL, UNKNOWN -> "has no ending that says what it holds: rename it";
    };
  }
}
