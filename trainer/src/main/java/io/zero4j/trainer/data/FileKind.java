package io.zero4j.trainer.data;

import io.zero4j.engine.config.Job;
import java.nio.file.Path;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/** What a file holds, by its name in any letter case. */
enum FileKind {
  /** What comes with a downloaded data set, and is none of its data. */
  INCIDENTAL(
      "(readme|copying|notice|citation|licen[cs]e([-_]\\w+)?)(\\.(txt|md|rst|cff))?"
          + "|(dataset_(infos?|dict)|state|meta(data)?|config|tokenizer(_config)?|special_tokens_map)\\.json"
          + "|(md5|sha\\d+)sums(\\.txt)?|thumbs\\.db|desktop\\.ini|meta\\.pkl|.*~"
          + "|.*\\.(pyc?|ipynb|sh|ya?ml|toml|png|jpe?g|gif|svg|md5|sha\\d+|lock)"
          + "|\\p{XDigit}{32}-.*\\.(ids|partial)"),
  TEXT(".*\\.(txt|text|md)(\\.gz)?"),
  RECORDS(".*\\.(jsonl|ndjson|json)(\\.gz)?"),
  IDS(".*\\.(bin|npy)"),
  TABLE(".*\\.(csv|tsv|psv|tab|xlsx?|ods|parquet|arrow|feather)(\\.gz)?"),
  ARCHIVE(".*\\.(xz|zstd?|bz2|lz4|zip|7z|rar|tar(\\.gz)?|tgz)"),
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
      case JSONL -> RECORDS;
      case UINT16, UINT32, RANDOM -> IDS;
    };
  }

  boolean hasFormat() {
    return this == TEXT || this == RECORDS || this == IDS;
  }

  /** What such a file is, and how it can be trained on. */
  String advice() {
    return switch (this) {
      case TEXT -> "is text: set data.format to text to read it";
      case RECORDS -> "holds JSON records: set data.format to jsonl to read them";
      case IDS -> "holds token ids: set data.format to uint16 or uint32 to read them";
      case TABLE ->
          "is a table, which is not supported: convert the file to JSONL, as pandas' to_json(\"data.jsonl\", orient=\"records\", lines=True) does, and name its fields with data.prompt and data.completion, or data.text";
      case ARCHIVE -> "is packed: unpack it, or use gzip";
      case INCIDENTAL, UNKNOWN -> "has no ending that says what it holds: rename it";
    };
  }
}
