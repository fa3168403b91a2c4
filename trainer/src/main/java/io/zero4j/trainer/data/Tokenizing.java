package io.zero4j.trainer.data;

import io.zero4j.config.Job;
import io.zero4j.runtime.BadInputException;
import io.zero4j.trainer.data.jinja.JinjaTemplate;
import io.zero4j.trainer.output.ByteProgress;
import java.io.IOException;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.io.OutputStream;
import java.io.Reader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.function.Supplier;

/** How text and records become ids. The index gets the end of each record that is a row. */
record Tokenizing(
    Job.Format format, Job.Fields fields, Optional<Chat> chat, TextCodec codec, int vocabulary) {
  /** The field of a document, unless the job names one. */
  static final String TEXT = "text";

  private static final int BLOCK = 1 << 14;
  private static final int MOST_NAMED = 12;
  private static final String BETWEEN_FIELDS = "\n\n";

  /** Records that are conversations, in that field, after the turns in the field {@code prompt}. */
  record Chat(Optional<String> prompt, String field, ChatTemplate template) {}

  /**
   * How these files are tokenized. Unless {@code data.messages} says so, their first record shows
   * whether they hold conversations.
   */
  static Tokenizing of(
      Job.Data data,
      DataFiles files,
      Supplier<ChatTemplate> template,
      TextCodec codec,
      int vocabulary) {
    Job.Fields fields = data.fields();
    boolean open = data.format() != Job.Format.TEXT && fields.text().isEmpty();
    Optional<String> field =
        fields
            .messages()
            .or(
                () ->
                    open
                        ? firstRecord(files, data).flatMap(first -> turnsIn(first, fields))
                        : Optional.empty());
    return new Tokenizing(
        data.format(),
        fields,
        field.map(name -> new Chat(fields.prompt().stream().findFirst(), name, template.get())),
        codec,
        vocabulary);
  }

  /** TRL's data sets may hold a conversation in two fields, as a prompt and a completion. */
  private static Optional<String> turnsIn(DataRecord record, Job.Fields fields) {
    return fields.completion().isEmpty()
        ? Conversation.FIELDS.stream().filter(record::has).findFirst()
        : fields.completion().filter(name -> fields.prompt().size() == 1 && record.hasTurns(name));
  }

  private static Optional<DataRecord> firstRecord(DataFiles files, Job.Data data) {
    for (Path file : files.files()) {
      try (RecordReader records = RecordReader.open(file, data.format(), data.fields(), _ -> {})) {
        Optional<DataRecord> first = records.next();
        if (first.isPresent()) {
          return first;
        }
      } catch (IOException e) {
        throw DataFiles.unreadable(file, e);
      }
    }
    return Optional.empty();
  }

  /** Whether each record is a row. Otherwise all ids form one run. */
  boolean makesRows() {
    return chat.isPresent() || fields.completion().isPresent();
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

  /** The same for these rows. Those of conversations end with what the template has put there. */
  List<Integer> endsOf(Rows rows) {
    if (chat.isEmpty() || !(rows instanceof RecordRows records)) {
      return ends();
    }
    Set<Integer> marks = new HashSet<>(codec.specials().values());
    marks.addAll(ends());
    return records.lastCounted().filter(marks::contains).boxed().toList();
  }

  /** All that decides the ids, beside the files. */
  String fingerprint() {
    return format
        + " "
        + fields
        + " "
        + vocabulary
        + " "
        + codec.fingerprint()
        + chat.map(some -> some.field + some.template.fingerprint()).orElse("");
  }

  /** Writes the ids of all files. */
  void write(DataFiles data, OutputStream ids, OutputStream index) throws IOException {
    IdWriter out = new IdWriter(codec, vocabulary, idBytes(), ids, index);
    Set<String> seen = new LinkedHashSet<>();
    try (ByteProgress progress = new ByteProgress("Tokenizing", data.bytes())) {
      for (Path file : data.files()) {
        try {
          if (format == Job.Format.TEXT) {
            try (InputStream text = CleanText.open(file, progress::add)) {
              writeText(text, file.equals(data.files().getLast()), out);
            }
          } else {
            try (RecordReader records = RecordReader.open(file, format, fields, progress::add)) {
              writeRecords(records, seen, out);
            }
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

  private void writeRecords(RecordReader records, Set<String> seen, IdWriter out)
      throws IOException {
    for (Optional<DataRecord> next = records.next(); next.isPresent(); next = records.next()) {
      DataRecord record = next.get();
      record.names().stream()
          .filter(name -> seen.size() < MOST_NAMED || fields.prompt().contains(name))
          .forEach(seen::add);
      if (chat.isPresent()) {
        writeConversation(chat.get(), record, out);
        continue;
      }
      out.start(codec.marks().start(), !makesRows());
      if (makesRows()) {
        out.append(prompt(record), false);
        out.append(record.text(fields.completion().orElseThrow(), "data.completion"), true);
        out.end(requireEnds());
        out.index();
      } else {
        out.append(record.text(fields.text().orElse(TEXT), "data.text"), true);
        out.end(requireEnds());
      }
    }
  }

  /** The template spells out all marks. Only a last reply that it leaves open gets the EOS. */
  private void writeConversation(Chat how, DataRecord record, IdWriter out) throws IOException {
    ChatTemplate.Replies replies =
        how.template.replies(record, Conversation.in(record, how.prompt, how.field));
    String text = replies.text();
    out.start(List.of(), false);
    int at = 0;
    for (JinjaTemplate.Span reply : replies.spans()) {
      int start = Math.max(at, reply.start());
      out.append(text.substring(at, start), false);
      at = Math.max(start, reply.end());
      out.append(text.substring(start, at), true);
    }
    out.end(how.template.isEnded(text, at) ? List.of() : requireEnds());
    out.index();
  }

  /** One field is taken as it is. Of several, each that holds text is followed by a blank line. */
  private String prompt(DataRecord record) {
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
