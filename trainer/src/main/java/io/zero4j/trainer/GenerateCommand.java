package io.zero4j.trainer;

import com.fasterxml.jackson.databind.node.JsonNodeFactory;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.zero4j.config.HubCache;
import io.zero4j.config.Job;
import io.zero4j.engine.ZeroConfig;
import io.zero4j.models.Generation;
import io.zero4j.models.LanguageModel;
import io.zero4j.models.file.TokenizerAssets;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.device.GpuBackend;
import io.zero4j.trainer.data.ChatTemplate;
import io.zero4j.trainer.data.ModelCodec;
import io.zero4j.trainer.data.TextCodec;
import io.zero4j.trainer.job.ResidentModel;
import io.zero4j.trainer.job.TrainingJob;
import io.zero4j.trainer.launch.Hardware;
import io.zero4j.trainer.output.TerminalText;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.Set;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;

/** {@code zero4j generate}, on one device and with a key-value cache. */
@Command(
    name = "generate",
    description = "Continues a prompt with a model, and perhaps its adapter.",
    footer = {
      "  zero4j generate runs/one/model --prompt \"Once upon a time\"",
      "  zero4j generate base-model --adapter runs/one/adapter --prompt \"Hello\" --temperature 0.7"
    })
final class GenerateCommand extends ConsoleCommand {
  @Parameters(index = "0", paramLabel = "MODEL", description = "A Hugging Face folder.")
  private Path folder = Path.of("");

  @Option(
      names = "--prompt",
      paramLabel = "TEXT",
      required = true,
      description = "What to continue.")
  private String prompt = "";

  @Option(
      names = "--adapter",
      paramLabel = "DIR",
      description = "A PEFT folder to add to the model.")
  private @Nullable Path adapter;

  @Option(
      names = "--max-tokens",
      paramLabel = "N",
      description =
          "The most new tokens; by default 256, or as many as the model has positions for.")
  private @Nullable Integer maxTokens;

  @Option(
      names = "--temperature",
      paramLabel = "T",
      description = "Above 0, tokens are drawn; by default the likeliest is taken.")
  private double temperature;

  @Option(names = "--seed", paramLabel = "N", description = "Of the draws; by default 0.")
  private long seed;

  @Mixin private DeviceOption device = new DeviceOption();

  @Option(
      names = "--dtype",
      paramLabel = "fp32|bf16|fp16",
      description = "By default bf16 on a GPU that has it, and otherwise fp32.")
  private ExportOptions.@Nullable WeightType dtype;

  @Option(
      names = "--chat",
      description = "Makes the prompt a user's turn, in the model's chat template.")
  private boolean chat;

  @Option(names = "--json", description = "Prints the new ids and their text as JSON.")
  private boolean json;

  @Override
  public Integer call() {
    if (!(temperature >= 0 && Double.isFinite(temperature))) {
      throw new BadInputException("--temperature must be 0 or more, not " + temperature);
    }
    ModelFolders folders =
        ModelFolders.find(new HubCache(System.getenv()), folder, Optional.ofNullable(adapter));
    Job job = job(folders);
    LanguageModel model = TrainingJob.modelOf(job);
    try (TextCodec codec = ModelCodec.open(job, model)) {
      TokenizerAssets files = folders.tokenizerAssets();
      int[] opening = chat ? asTurn(files, codec) : codec.prompt(prompt);
      Set<Integer> ends = ModelCodec.stops(codec, files, model);
      int[] ids = generate(model, opening, ends);
      String text =
          codec.textAfter(opening, Arrays.stream(ids).filter(id -> !ends.contains(id)).toArray());
      ObjectNode answer = JsonNodeFactory.instance.objectNode();
      Arrays.stream(ids).forEach(answer.putArray("ids")::add);
      out().println(json ? answer.put("text", text) : TerminalText.inert(text));
      out().flush();
    }
    return 0;
  }

  /** So the model, its adapter and its tokenizer are opened as training opens them. */
  private static Job job(ModelFolders folders) {
    ZeroConfig.Builder keys =
        ZeroConfig.builder()
            .set("model.path", folders.model())
            .set("data.format", "text")
            .set("data.path", ".")
            .set("data.sequence_length", 1)
            .set("train.steps", 1);
    folders.adapter().ifPresent(peft -> keys.set("model.adapter", peft));
    return keys.build().job();
  }

  private int[] asTurn(TokenizerAssets files, TextCodec codec) {
    if (!ChatTemplate.isIn(files)) {
      throw new BadInputException(
          "%s has no chat template, as base models often do not: leave out --chat, or take the model's instruct version"
              .formatted(folder));
    }
    return codec.encode(ChatTemplate.of(folder.toString(), files, codec).prompt(prompt));
  }

  private int[] generate(LanguageModel model, int[] opening, Set<Integer> ends) {
    int most = newTokens(model, opening);
    Hardware hardware =
        Hardware.choose(device.orAuto(), OptionalInt.of(1), GpuBackend.find(), false);
    DataType usual =
        hardware.backend().filter(GpuBackend::hasBf16).isPresent() ? DataType.BF16 : DataType.FP32;
    try (Device open = hardware.openAlone();
        ResidentModel resident =
            new ResidentModel(
                model,
                dtype == null ? usual : DataType.valueOf(dtype.name()),
                opening.length + most - 1,
                open)) {
      return resident
          .generation(
              temperature == 0 ? Generation::greedy : Generation.sampling(temperature, seed))
          .after(opening, most, ends);
    }
  }

  /** The last new token is never an input, so it needs no position. */
  private int newTokens(LanguageModel model, int[] opening) {
    if (opening.length == 0 || Arrays.stream(opening).anyMatch(id -> id >= model.vocabulary())) {
      throw new BadInputException(
          "--prompt gives no tokens, or one that the model lacks: give it some other text");
    }
    int room = model.positions() + 1 - opening.length;
    int most = maxTokens == null ? Math.clamp(room, 1, 256) : maxTokens;
    if (most < 1 || most > room) {
      throw new BadInputException(
          "the prompt has %d tokens and the model %d positions, so it cannot add %d: use a shorter prompt, or --max-tokens from 1 to %d"
              .formatted(opening.length, model.positions(), most, Math.max(1, room)));
    }
    return most;
  }
}
