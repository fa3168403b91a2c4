package io.zero4j.trainer.data;

import io.zero4j.config.Job;
import io.zero4j.config.LoraKeys;
import io.zero4j.models.LanguageModel;
import io.zero4j.models.file.TokenizerAssets;
import io.zero4j.runtime.BadInputException;
import java.nio.file.Files;
import java.nio.file.LinkOption;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.Function;

/** Which tokenizer a job takes. Ids that would mean nothing to its model are refused. */
final class TokenizerChoice {
  /** A larger vocabulary is more than bytes and some marks. */
  private static final int MOST_BYTE_IDS = 320;

  private static final String SLOW_VOCABULARY = "vocab.json";

  private final Job.Data data;
  private final LanguageModel model;

  /** Of the weights that the job starts from. */
  private final Optional<Path> pretrained;

  /** Of its {@code config.json}. */
  private final Optional<Path> folder;

  /** Of a saved adapter that the job starts from. */
  private final Optional<Path> adapter;

  /** The tokenizer that the weights were last trained with. */
  private final Optional<Path> own;

  private final Optional<Path> chosen;

  TokenizerChoice(Job job, LanguageModel model) {
    this.data = job.data();
    this.model = model;
    Job.Source source = job.model().source();
    pretrained = source instanceof Job.Folder(Path path) ? Optional.of(path) : Optional.empty();
    folder =
        source instanceof Job.ConfigFile(Path path)
            ? Optional.of(Files.isDirectory(path) ? path : path.resolveSibling(""))
            : pretrained;
    adapter =
        job.adapter().orElse(null) instanceof LoraKeys.Saved(Path path)
            ? Optional.of(path)
            : Optional.empty();
    own =
        adapter
            .map(path -> path.resolve(Tokenizer.NAME))
            .filter(Files::isRegularFile)
            .or(() -> besideModel(Tokenizer.NAME));
    chosen =
        data.format() == Job.Format.RANDOM || data.tokenizer().bytes()
            ? Optional.empty()
            : data.tokenizer()
                .path()
                .map(path -> Files.isDirectory(path) ? path.resolve(Tokenizer.NAME) : path)
                .or(() -> own);
  }

  /** A link that leads nowhere is a file that could not be downloaded, not an absent one. */
  private Optional<Path> besideModel(String name) {
    return folder
        .map(path -> path.resolve(name))
        .filter(file -> Files.exists(file, LinkOption.NOFOLLOW_LINKS));
  }

  /** The job's codec, which the caller closes. Ids that come ready made need none. */
  Optional<TextCodec> open() {
    if (chosen.isPresent()) {
      Tokenizer tokenizer =
          new Tokenizer(chosen.get(), settingsFolder(chosen.get()), model.configJson());
      try {
        requireOwn(tokenizer);
        return Optional.of(tokenizer);
      } catch (RuntimeException e) {
        tokenizer.close();
        throw e;
      }
    }
    if (!data.tokenizer().bytes()) {
      if (!Corpus.isText(data.format())) {
        return Optional.empty();
      }
      requireModelOfBytes();
    }
    return Optional.of(new ByteCodec());
  }

  private void requireOwn(Tokenizer tokenizer) {
    if (pretrained.isEmpty() || data.tokenizer().replacesOwn() || chosen.equals(own)) {
      return;
    }
    Optional<String> difference =
        own.isPresent()
            ? tokenizer.differenceFrom(own.get())
            : besideModel(SLOW_VOCABULARY)
                .flatMap(file -> tokenizer.differenceFrom(TokenizerFiles.vocabulary(file)));
    if (difference.isPresent()) {
      throw new BadInputException(
          "data.tokenizer: %s is not the tokenizer that %s was trained with (%s): use the model's own; or, to teach it a new one, set data.replace_tokenizer to true"
              .formatted(
                  tokenizer,
                  own.map(file -> file.resolveSibling("")).orElse(pretrained.get()),
                  difference.get()));
    }
  }

  private void requireModelOfBytes() {
    boolean ofAnotherKind =
        TokenizerAssets.TOKENIZER_FILES.stream()
            .filter(name -> !name.startsWith("chat_template"))
            .anyMatch(name -> besideModel(name).isPresent());
    if (model.vocabulary() > MOST_BYTE_IDS || ofAnotherKind) {
      throw new BadInputException(
          "the model has %d tokens of its own, but %s: set data.tokenizer to the %s that AutoTokenizer.from_pretrained(NAME).save_pretrained(FOLDER) writes; or, to train on bytes, to the word bytes"
              .formatted(
                  model.vocabulary(),
                  folder
                      .map(path -> path.resolve(Tokenizer.NAME) + " does not exist")
                      .orElse("the job names no tokenizer"),
                  Tokenizer.NAME));
    }
  }

  /**
   * What the model is saved with.
   *
   * @param ends the ids that end a text in training
   */
  TokenizerAssets tokenizerAssets(List<Integer> ends) {
    TokenizerAssets files =
        pretrained.map(TokenizerAssets.NONE::withGenerationIn).orElse(TokenizerAssets.NONE);
    files = adapter.map(files::withGenerationIn).orElse(files);
    if (chosen.isPresent()) {
      files =
          files.withTokenizerIn(settingsFolder(chosen.get())).with(Tokenizer.NAME, chosen.get());
    } else if (keepsOwn()) {
      files = files.withTokenizerIn(pretrained.orElseThrow());
    }
    return data.chatTemplate()
        .map(withTemplate(files))
        .orElse(files)
        .stoppingAt(ends, model.configJson(), keepsOwn());
  }

  /** That file takes the place of all the tokenizer's own templates. */
  private static Function<Path, TokenizerAssets> withTemplate(TokenizerAssets files) {
    return template -> {
      if (!Files.isRegularFile(template)) {
        throw new BadInputException(
            "data.chat_template: %s does not exist: name a Jinja file, such as a model's %s"
                .formatted(template, ChatTemplate.FILE));
      }
      Map<String, byte[]> others = new HashMap<>(files.files());
      others.keySet().removeIf(name -> name.contains("chat_template"));
      return new TokenizerAssets(others).with(ChatTemplate.FILE, template);
    };
  }

  /** The template that the model is saved with. */
  ChatTemplate template(TextCodec codec) {
    String origin =
        data.chatTemplate()
            .or(() -> chosen.map(this::settingsFolder))
            .map(Path::toString)
            .orElse("a model of bytes");
    return ChatTemplate.of(origin, tokenizerAssets(List.of()), codec);
  }

  private boolean keepsOwn() {
    return pretrained.isPresent() && !data.tokenizer().replacesOwn() && !data.tokenizer().bytes();
  }

  /** A bare {@code tokenizer.json} takes the model's own marks and chat templates. */
  private Path settingsFolder(Path tokenizer) {
    Path beside = tokenizer.resolveSibling("");
    return keepsOwn() && TokenizerFiles.settingsIn(beside).isEmpty()
        ? pretrained.orElseThrow()
        : beside;
  }
}
