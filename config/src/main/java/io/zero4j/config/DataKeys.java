package io.zero4j.config;

import static io.zero4j.config.Key.applied;
import static io.zero4j.config.ValueType.COUNT;
import static io.zero4j.config.ValueType.FLAG;
import static io.zero4j.config.ValueType.PATH;
import static io.zero4j.config.ValueType.POSITIVE;
import static io.zero4j.config.ValueType.TEXT;
import static io.zero4j.config.ValueType.TEXTS;
import static io.zero4j.config.ValueType.number;
import static io.zero4j.config.ValueType.oneOf;
import static io.zero4j.config.ValueType.whole;

import com.fasterxml.jackson.databind.JsonNode;
import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;

/** The keys of a job's data, and of what a run does with it beside training. */
final class DataKeys {
  static final String PROMPT = "data.prompt";
  static final String COMPLETION = "data.completion";
  static final String MESSAGES = "data.messages";
  static final String CHAT_TEMPLATE = "data.chat_template";
  static final String PACK = "data.pack";
  static final String HOLDOUT = "data.holdout";
  static final String EVAL_PATH = "data.eval_path";

  static final String ALLOW_CHANGES = "train.allow_changes";

  private static final String TOKENIZER = "data.tokenizer";
  private static final String REPLACE_TOKENIZER = "data.replace_tokenizer";
  private static final List<String> CHANGES =
      List.of("data", "tokenizer", "seed", "sequence_length", "shuffle");

  private static final KeyCondition FILE =
      new KeyCondition(
          "with data from a file", values -> !values.word("data.format").equals("random"));
  private static final KeyCondition RECORDS =
      new KeyCondition(
          "with data.format jsonl, csv or parquet",
          values -> List.of("jsonl", "csv", "parquet").contains(format(values)));
  private static final KeyCondition NO_COMPLETION =
      new KeyCondition("without " + COMPLETION, values -> !values.has(COMPLETION));
  private static final KeyCondition EXPORT = KeyCondition.on("train.export");

  private DataKeys() {}

  static List<Key> keys() {
    return Stream.concat(dataKeys().stream(), trainKeys().stream())
        .map(key -> key.only(KeyCondition.TRAINER))
        .toList();
  }

  private static List<Key> dataKeys() {
    return List.of(
        applied("data.path", PATH, "The file, folder or glob to train on").only(FILE),
        applied(
            "data.format",
            oneOf("text", "jsonl", "csv", "parquet", "uint16", "uint32", "random"),
            "Text, records, little-endian token ids, or random ids for benchmarks. By default what the files' names say, else jsonl where a field is named, else text"),
        applied(
            "data.sequence_length",
            COUNT,
            "T. Sample i is tokens iT to iT+T: T inputs and their successors"),
        applied(
                "data.shuffle",
                FLAG,
                "When false, step s takes samples sB to sB+B-1 for global batch B")
            .orElse("true")
            .only(FILE),
        applied(
                TOKENIZER,
                PATH,
                "A tokenizer.json, its folder, or the word bytes. By default the one beside the model's config.json, or bytes for a vocabulary of about 256")
            .only(FILE),
        applied(
                REPLACE_TOKENIZER,
                FLAG,
                "Lets data.tokenizer differ from the one that the weights in model.path were trained with")
            .orElse("false")
            .only(FILE),
        applied(PROMPT, TEXTS, "The field of a record's prompt, or a list of fields").only(RECORDS),
        applied(
                COMPLETION,
                TEXT,
                "The field of a record's completion, which alone counts in the loss")
            .only(RECORDS),
        applied("data.text", TEXT, "The field of a record's document")
            .orElse("text")
            .only(RECORDS)
            .only(NO_COMPLETION),
        applied(
                MESSAGES,
                TEXT,
                "The field of a record's conversation. Where no field is named, messages or ShareGPT's conversations")
            .only(RECORDS),
        applied(
                CHAT_TEMPLATE,
                PATH,
                "A Jinja file in place of the tokenizer's own chat template; it is exported too")
            .only(FILE),
        applied(
                DataMix.KEY,
                DataMix.KIND,
                "Several sources in place of data.path, each with a weight: its share of the rows")
            .only(FILE),
        applied(PACK, FLAG, "Fills each row with whole records, which do not see each other")
            .orElse("false")
            .only(FILE),
        applied(
                "data.cache",
                PATH,
                "Where token ids are kept; by default zero4j/tokens in the user's cache")
            .only(FILE),
        applied(EVAL_PATH, PATH, "Held-out data, in the same format").only(FILE),
        applied(
                HOLDOUT,
                number(
                    "a fraction below 1, or a whole number",
                    x -> x > 0 && x < 1e15 && (x < 1 || x == Math.rint(x))),
                "The samples to hold out from the end of the data. With train.eval_every, by default 5% and at most 1000")
            .only(FILE)
            .only(new KeyCondition("without " + EVAL_PATH, values -> !values.has(EVAL_PATH))));
  }

  private static List<Key> trainKeys() {
    return List.of(
        applied(
                "train.epochs",
                POSITIVE,
                "Passes over the data. With train.steps, the run ends at whichever comes first")
            .only(FILE),
        applied(
            ALLOW_CHANGES,
            new ValueType(
                "any of " + String.join(", ", CHANGES),
                value -> CHANGES.containsAll(changes(value)),
                TEXTS.schema()),
            "What is meant to differ from the checkpoint that the run resumes"),
        applied(
                "train.eval_every",
                COUNT,
                "Steps between held-out losses, which are also taken at the start and the end")
            .only(FILE),
        applied(
                "train.sample_tokens",
                whole(0, 1 << 20),
                "The most tokens to generate at the end, where ids can be read as text; 0 for none")
            .orElse("48")
            .only(FILE),
        applied(
                "train.sample_prompt",
                TEXT,
                "What that sample starts from; by default the start of some data")
            .only(FILE),
        applied(
                "train.export_dtype",
                oneOf("fp32", "bf16", "fp16"),
                "The type of the weights in model/")
            .orElse("fp32")
            .only(EXPORT),
        applied(
                "train.export_shard_bytes",
                whole(1, Long.MAX_VALUE),
                "The most bytes of weights in one file there; by default there is one file")
            .only(EXPORT));
  }

  /** The names in a list, or between commas, which a shell leaves alone. */
  static List<String> changes(JsonNode value) {
    return (value.isArray() ? value.valueStream() : Stream.of(value))
        .filter(each -> !each.isMissingNode())
        .flatMap(each -> Stream.of(each.asText().split(",", -1)))
        .map(String::strip)
        .toList();
  }

  static Job.Tokenizer tokenizer(Values values) {
    boolean bytes = values.word(TOKENIZER).equals("bytes");
    return new Job.Tokenizer(
        values.has(TOKENIZER) && !bytes
            ? Optional.of(HubCache.find(values, TOKENIZER, HubCache.Repository.MODEL))
            : Optional.empty(),
        bytes,
        values.flag(REPLACE_TOKENIZER));
  }

  /** {@code data.format}, or what the other keys imply. */
  static String format(Values values) {
    if (values.has("data.format")) {
      return values.word("data.format");
    }
    String name = values.word("data.path").replaceFirst("\\.(gz|xz|zstd?)$", "");
    if (name.matches("(?s).*\\.(csv|tsv|parquet)")) {
      return name.endsWith(".parquet") ? "parquet" : "csv";
    }
    boolean records =
        name.matches("(?s).*\\.(jsonl|ndjson|json)")
            || !values.written(MESSAGES).isMissingNode()
            || !values.written("data.text").isMissingNode()
            || !values.written(PROMPT).isMissingNode()
            || !values.written(COMPLETION).isMissingNode();
    return records ? "jsonl" : "text";
  }

  /** Refuses what the data section lacks. */
  static void check(Values values) {
    if (!values.has("data.format")) {
      values.fill("data.format", format(values));
      // Read as text, a token file would train without complaint, on nonsense.
      if (values.word("data.path").matches("(?s).*\\.(bin|npy)")) {
        values.missing("data.format", "data.path does not look like text, so say uint16 or uint32");
      }
    }
    if (values.has(MESSAGES) && (values.has(COMPLETION) || values.has("data.text"))) {
      values.refuse(
          MESSAGES,
          "a record is a conversation, or a prompt and a completion, or a text; name the fields of one");
    }
    DataMix.check(values);
    if (values.has(PROMPT) && !values.has(COMPLETION)) {
      values.missing(COMPLETION, "name the field that follows the prompt");
    }
  }
}
