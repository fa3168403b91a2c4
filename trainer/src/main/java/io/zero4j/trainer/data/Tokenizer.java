package io.zero4j.trainer.data;

import ai.djl.huggingface.tokenizers.jni.CharSpan;
import ai.djl.huggingface.tokenizers.jni.TokenizersLibrary;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.TextNode;
import io.zero4j.models.file.TokenizerAssets;
import io.zero4j.runtime.BadInputException;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.BitSet;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.function.LongFunction;
import java.util.regex.Pattern;
import java.util.stream.IntStream;

/** A {@code tokenizer.json}, without the truncation and padding that it may ask for. */
public final class Tokenizer implements TextCodec {
  public static final String NAME = TokenizerAssets.TOKENIZER;

  private static final List<String> USUAL_ENDS =
      List.of("<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>", "[EOS]");
  private static final Pattern HALF_CHARACTER = Pattern.compile("\\p{Cs}");

  /** Shows how a tokenizer normalizes and splits text. */
  private static final String PROBE = "It's  Caf\u00e9 cafe\u0301\n\n\t12345.60 (\ufb01n) ";

  private static final int PROBE_TOKENS = 1 << 12;

  private final TokenizersLibrary library = NativeTokenizers.get();
  private final Path file;
  private final TokenizerFiles files;
  private final Marks marks;
  private String digest = "";
  private long handle;

  /**
   * Loads a tokenizer.
   *
   * @param modelConfig the model's {@code config.json}, which may know the EOS
   * @throws BadInputException if the file is no tokenizer
   */
  Tokenizer(Path file, Path settingsFolder, String modelConfig) {
    this.file = file;
    files = new TokenizerFiles(file, settingsFolder);
    try {
      load(files.json());
      List<JsonNode> lacking =
          files.namedTokens().stream().filter(token -> idOf(token).isEmpty()).toList();
      if (!lacking.isEmpty()) {
        load(files.jsonWith(lacking));
      }
      marks = findMarks(TokenizerFiles.parse(modelConfig, "config.json"));
    } catch (RuntimeException e) {
      close();
      throw e;
    }
  }

  private void load(String json) {
    close();
    digest = TokenCache.digest(json);
    try {
      handle = library.createTokenizerFromString(json);
    } catch (RuntimeException e) {
      throw new BadInputException(
          "data.tokenizer: %s is not a %s (%s): name the one that save_pretrained writes in Transformers"
              .formatted(file, NAME, e.getMessage()),
          e);
    }
    library.disableTruncation(handle);
    library.disablePadding(handle);
  }

  private Marks findMarks(JsonNode model) {
    List<Integer> plain = boxed(encode("a"));
    List<Integer> marked = boxed(encode("a", true, this::ids));
    int at =
        plain.isEmpty()
            ? Math.min(1, marked.size())
            : Math.max(0, Collections.indexOfSubList(marked, plain));
    List<Integer> after = marked.subList(at + plain.size(), marked.size());
    JsonNode ofModel = model.path("eos_token_id");
    JsonNode firstOfModel = ofModel.isArray() ? ofModel.path(0) : ofModel;
    Optional<Integer> end =
        files
            .token("eos_token")
            .flatMap(this::idOf)
            .or(() -> after.stream().findFirst())
            .or(() -> USUAL_ENDS.stream().flatMap(token -> idOf(token).stream()).findFirst())
            .or(() -> Optional.of(firstOfModel.asInt(-1)).filter(id -> id >= 0));
    return new Marks(
        orAdded(marked.subList(0, at), "bos_token"),
        orAdded(after, "eos_token"),
        end.map(OptionalInt::of).orElse(OptionalInt.empty()));
  }

  /** The tokenizer's own marks, or else the token that its settings ask to be added. */
  private List<Integer> orAdded(List<Integer> own, String key) {
    return own.isEmpty() && files.flag("add_" + key)
        ? files.token(key).flatMap(this::idOf).stream().toList()
        : own;
  }

  /** How this one would mislead a model that has learnt {@code other}. More tokens do not. */
  public Optional<String> differenceFrom(Path other) {
    try (Tokenizer learnt = new Tokenizer(other, other.resolveSibling(""), "{}")) {
      if (!learnt.marks.start().equals(marks.start())) {
        return Optional.of(
            "a text starts with the ids %s, not %s".formatted(marks.start(), learnt.marks.start()));
      }
      if (learnt.digest.equals(digest)) {
        return Optional.empty();
      }
      Map<String, Integer> vocabulary = learnt.files.vocabulary();
      return differenceFrom(vocabulary)
          .or(
              () ->
                  Optional.of("it splits text into other tokens")
                      .filter(_ -> !splitsAs(learnt, vocabulary.size())));
    }
  }

  /** The first of these tokens that has another id here. */
  Optional<String> differenceFrom(Map<String, Integer> learnt) {
    Map<String, Integer> own = files.vocabulary();
    return learnt.entrySet().stream()
        .filter(token -> !token.getValue().equals(own.get(token.getKey())))
        .findFirst()
        .map(
            token ->
                "the id of %s is %s, not %d"
                    .formatted(
                        TextNode.valueOf(token.getKey()),
                        Objects.toString(own.get(token.getKey()), "absent"),
                        token.getValue()));
  }

  /** Files differ from version to version of the library, so the two are judged by what they do. */
  private boolean splitsAs(Tokenizer other, int vocabulary) {
    return IntStream.iterate(0, first -> first < vocabulary, first -> first + PROBE_TOKENS)
        .mapToObj(first -> IntStream.range(first, Math.min(vocabulary, first + PROBE_TOKENS)))
        .map(ids -> PROBE + other.decode(ids.toArray()))
        .allMatch(text -> Arrays.equals(encode(text), other.encode(text)));
  }

  private Optional<Integer> idOf(JsonNode token) {
    return idOf(TokenizerFiles.content(token));
  }

  /** Empty unless the text is one token, and not the one for unknown text. */
  private Optional<Integer> idOf(String token) {
    int[] ids = encode(token);
    return ids.length == 1 && decode(ids).strip().equals(token.strip())
        ? Optional.of(ids[0])
        : Optional.empty();
  }

  private static List<Integer> boxed(int[] ids) {
    return Arrays.stream(ids).boxed().toList();
  }

  @Override
  public int[] encode(String text) {
    return encode(text, false, this::ids);
  }

  @Override
  public int[] encode(String text, BitSet uncounted) {
    if (uncounted.isEmpty()) {
      return encode(text);
    }
    // The library counts code points, and Java's strings count halves of the larger ones.
    int[] offsets = new int[text.codePointCount(0, text.length()) + 1];
    for (int i = 1; i < offsets.length; i++) {
      offsets[i] = text.offsetByCodePoints(offsets[i - 1], 1);
    }
    return encode(
        text,
        false,
        encoding -> {
          int[] ids = ids(encoding);
          CharSpan[] spans = library.getTokenCharSpans(encoding);
          for (int i = 0; i < ids.length; i++) {
            int start = offsets[spans[i].getStart()];
            int end = Math.max(start + 1, offsets[spans[i].getEnd()]);
            ids[i] = uncounted.nextClearBit(start) < end ? ids[i] : Row.uncounted(ids[i]);
          }
          return ids;
        });
  }

  private int[] ids(long encoding) {
    return Arrays.stream(library.getTokenIds(encoding)).mapToInt(Math::toIntExact).toArray();
  }

  private int[] encode(String text, boolean withMarks, LongFunction<int[]> reading) {
    // JSON can spell half of a character, which would garble all others on the way to native code.
    String whole = HALF_CHARACTER.matcher(text).replaceAll("\ufffd");
    long encoding;
    try {
      encoding = library.encode(open(), whole, withMarks);
    } catch (RuntimeException e) {
      throw new BadInputException(
          "data.tokenizer: %s cannot encode the data (%s): use the model's own tokenizer"
              .formatted(file, e.getMessage()),
          e);
    }
    try {
      return reading.apply(encoding);
    } finally {
      library.deleteEncoding(encoding);
    }
  }

  @Override
  public String decode(int[] ids) {
    return library.decode(open(), Arrays.stream(ids).asLongStream().toArray(), false);
  }

  private long open() {
    if (handle == 0) {
      throw new IllegalStateException(file + " is closed");
    }
    return handle;
  }

  @Override
  public Marks marks() {
    return marks;
  }

  @Override
  public Map<String, Integer> specials() {
    Map<String, Integer> ids = new LinkedHashMap<>();
    files.specials().forEach(token -> idOf(token).ifPresent(id -> ids.put(token, id)));
    return ids;
  }

  @Override
  public String fingerprint() {
    return digest + marks;
  }

  @Override
  public void close() {
    if (handle != 0) {
      library.deleteTokenizer(handle);
      handle = 0;
    }
  }

  @Override
  public String toString() {
    return file.toString();
  }
}
