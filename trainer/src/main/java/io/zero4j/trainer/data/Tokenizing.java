package io.zero4j.trainer.data;

import io.zero4j.engine.config.Job;
import io.zero4j.runtime.BadInputException;
import io.zero4j.trainer.output.ByteProgress;
import java.io.IOException;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.io.OutputStream;
import java.io.Reader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;

/** How text and records become ids. The index gets the end of each record that is a row. */
record Tokenizing(Job.Format format, Job.Fields fields, Codec codec, int vocabulary) {
  private static final int BLOCK = 1 << 14;
  private static final int MOST_NAMED = 12;
  private static final String BETWEEN_FIELDS = "\n\n";

  /** Whether each record is a row. Otherwise all ids form one run. */
  boolean makesRows() {
    return format == Job.Format.JSONL && fields.completion().isPresent();
  }

  /** Whether the ids are the clean files' bytes, end to end. */
  boolean takesBytes() {
    return format == Job.Format.TEXT && codec instanceof ByteCodec;
  }

  /** The bytes that an id is stored in. */
  int idBytes() {
    if (takesBytes()) {
      return Byte.BYTES;
    }
    return makesRows() || vocabulary > 1 << Short.SIZE ? Integer.BYTES : Short.BYTES;
  }

  /** The ids that end a text, at which generation should stop. */
  List<Integer> ends() {
    return takesBytes() ? List.of() : codec.marks().end().stream().boxed().toList();
  }

  /** All that decides the ids, beside the files. */
  String fingerprint() {
    return format + " " + fields + " " + vocabulary + " " + codec.fingerprint();
  }

  /** Writes the ids of all files. */
  void write(DataFiles data, OutputStream ids, OutputStream index) throws IOException {
    IdWriter out = new IdWriter(codec, vocabulary, idBytes(), ids, index);
    Set<String> seen = new LinkedHashSet<>();
    try (ByteProgress progress = new ByteProgress("Tokenizing", data.bytes())) {
      for (Path file : data.files()) {
        try (InputStream text = CleanText.open(file, progress::add)) {
          if (format == Job.Format.JSONL) {
            writeRecords(new RecordFile(file, text), seen, out);
          } else {
            writeText(text, file.equals(data.files().getLast()), out);
          }
        } catch (IOException e) {
          throw new BadInputException(
              "%s cannot be tokenized (%s): check that it is readable and complete, and that data.cache has room"
                  .formatted(file, e),
              e);
        }
      }
      requireFields(data, seen);
      out.flush();
    }
  }

  private void writeText(InputStream text, boolean last, IdWriter out) throws IOException {
    out.start(codec.marks().start(), true);
    Reader reader = new InputStreamReader(text, StandardCharsets.UTF_8);
    char[] block = new char[BLOCK];
    for (int count = reader.read(block); count >= 0; count = reader.read(block)) {
      out.append(new String(block, 0, count), true);
    }
    out.end(last || !codec.marks().after().isEmpty() ? codec.marks().after() : ends());
  }

  private void writeRecords(RecordFile records, Set<String> seen, IdWriter out) throws IOException {
    while (records.next()) {
      records.names().stream()
          .filter(name -> seen.size() < MOST_NAMED || fields.prompt().contains(name))
          .forEach(seen::add);
      out.start(codec.marks().start(), !makesRows());
      if (makesRows()) {
        out.append(prompt(records), false);
        out.append(records.text(fields.completion().orElseThrow(), "data.completion"), true);
        out.end(requireEnds());
        out.index();
      } else {
        out.append(records.text(fields.text(), "data.text"), true);
        out.end(requireEnds());
      }
    }
  }

  /** One field is taken as it is. Of several, each that holds text is followed by a blank line. */
  private String prompt(RecordFile record) {
    List<String> names = fields.prompt();
    StringBuilder prompt = new StringBuilder();
    for (String name : names) {
      String text =
          name.equals(names.getFirst()) || record.has(name) ? record.text(name, "data.prompt") : "";
      prompt.append(text).append(names.size() > 1 && !text.isEmpty() ? BETWEEN_FIELDS : "");
    }
    return prompt.toString();
  }

  /**
   * A field that no record has is misspelt. A few held-out records may all lack an optional one, so
   * they are refused only if they have another that could be meant.
   */
  private void requireFields(DataFiles data, Set<String> seen) {
    boolean others =
        seen.stream()
            .anyMatch(
                name ->
                    !fields.prompt().contains(name)
                        && !fields.completion().equals(Optional.of(name)));
    for (String name : fields.prompt()) {
      if (!seen.isEmpty() && !seen.contains(name) && (others || !data.isHeldOut())) {
        throw new BadInputException(
            "%s has no record with the field \"%s\" (data.prompt), only %s: correct the name, or take it out"
                .formatted(data, name, seen));
      }
    }
  }

  private List<Integer> requireEnds() {
    if (codec.marks().end().isEmpty()) {
      throw new BadInputException(
          "data.tokenizer: %s has no EOS to end a record with: put a tokenizer_config.json with an eos_token beside it"
              .formatted(codec));
    }
    return ends();
  }
}
