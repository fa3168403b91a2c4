package io.zero4j.trainer.data;

import io.zero4j.engine.config.Job;
import io.zero4j.runtime.BadInputException;
import java.io.IOException;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.io.Reader;
import java.nio.charset.CodingErrorAction;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.List;

/**
 * How text and records become ids. For each prompt and completion, the index gets where the
 * completion starts and where it ends.
 */
record Tokenizing(Job.Format format, Job.Fields fields, Codec codec) {
  private static final int BLOCK = 1 << 14;
  private static final String BETWEEN_FIELDS = "\n\n";

  boolean makesPairs() {
    return format == Job.Format.JSONL && fields.completion().isPresent();
  }

  boolean takesBytes() {
    return format == Job.Format.TEXT && codec instanceof ByteCodec;
  }

  /** All that decides the ids, beside the files. */
  String fingerprint() {
    return format + " " + fields + " " + codec.fingerprint();
  }

  /** Writes the ids of one file's clean text. */
  void write(Path file, InputStream text, boolean first, IdWriter out) throws IOException {
    if (format == Job.Format.JSONL) {
      try (RecordFile records = new RecordFile(file, text)) {
        while (records.next()) {
          writeRecord(records, out);
        }
      }
    } else if (takesBytes()) {
      for (byte[] block = text.readNBytes(BLOCK);
          block.length > 0;
          block = text.readNBytes(BLOCK)) {
        out.add(ByteCodec.ids(block));
      }
    } else {
      if (!first && codec.marks().after().isEmpty()) {
        out.add(codec.marks().end().stream().toArray());
      }
      out.add(codec.marks().before());
      writeText(file, text, out);
      out.add(codec.marks().after());
    }
  }

  private static void writeText(Path file, InputStream text, IdWriter out) throws IOException {
    // Broken UTF-8 and zero bytes then look alike, and neither is text.
    Reader reader =
        new InputStreamReader(
            text,
            StandardCharsets.UTF_8
                .newDecoder()
                .onMalformedInput(CodingErrorAction.REPLACE)
                .replaceWith("\0"));
    char[] block = new char[BLOCK];
    long line = 1;
    for (int count = reader.read(block); count >= 0; count = reader.read(block)) {
      for (int i = 0; i < count; i++) {
        if (block[i] == 0) {
          throw new BadInputException(
              "%s, line %d: this is not UTF-8 text: save the file as UTF-8, or check data.format"
                  .formatted(file, line));
        }
        line += block[i] == '\n' ? 1 : 0;
      }
      out.append(new String(block, 0, count));
    }
  }

  private void writeRecord(RecordFile record, IdWriter out) throws IOException {
    if (makesPairs()) {
      String prompt = prompt(record);
      out.add(codec.startOf(prompt));
      out.append(prompt);
      out.index();
      out.append(record.text(fields.completion().orElseThrow(), "data.completion"));
      out.add(List.of(end()));
      out.index();
    } else {
      out.add(codec.marks().before());
      out.append(record.text(fields.text(), "data.text"));
      out.add(List.of(end()));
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

  private int end() {
    return codec
        .marks()
        .end()
        .orElseThrow(
            () ->
                new BadInputException(
                    "data.tokenizer: %s has no EOS to end a record with: put a tokenizer_config.json with an eos_token beside it"
                        .formatted(codec)));
  }
}
