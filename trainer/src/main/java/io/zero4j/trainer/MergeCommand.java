package io.zero4j.trainer;

import io.zero4j.config.HubCache;
import io.zero4j.models.ModelOptions;
import io.zero4j.models.Models;
import io.zero4j.models.lora.Adapter;
import io.zero4j.models.lora.MergedWeights;
import io.zero4j.runtime.BadInputException;
import io.zero4j.trainer.output.JobInputs;
import java.io.PrintWriter;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Parameters;

/** {@code zero4j merge}. It holds one piece of the weights at a time, and needs no device. */
@Command(
    name = "merge",
    description = "Writes a model with a LoRA adapter added in, as a Hugging Face folder.",
    footer = "  zero4j merge Qwen3-0.6B runs/one/adapter my-model --dtype bf16")
final class MergeCommand extends ConsoleCommand {
  @Parameters(index = "0", paramLabel = "MODEL", description = "The base: a Hugging Face folder.")
  private Path model = Path.of("");

  @Parameters(
      index = "1",
      paramLabel = "ADAPTER",
      description = "A PEFT folder, such as runs/one/adapter.")
  private Path adapter = Path.of("");

  @Parameters(index = "2", paramLabel = "DIR", description = "The folder to write.")
  private Path target = Path.of("");

  @Mixin private ExportOptions options = new ExportOptions();

  @Override
  public Integer call() {
    ModelOptions plain = ModelOptions.of(0);
    ModelFolders folders =
        ModelFolders.find(new HubCache(System.getenv()), model, Optional.of(adapter));
    Path peft = folders.adapter().orElseThrow();
    Adapter.Base base =
        Adapter.Base.of(Models.fromFolder(folders.model(), plain), Optional.of(folders.model()));
    Adapter adapted = Adapter.read(base, peft, plain);
    if (JobInputs.ofFolders(List.of(folders.model(), peft)).liesIn(target)) {
      throw new BadInputException(
          target + " holds the model or the adapter, which would be lost: name another folder");
    }
    MergedWeights.write(adapted, target, options.to(target, folders.tokenizerAssets()));
    PrintWriter err = err();
    err.println("The merged model is in " + target);
    err.flush();
    return 0;
  }
}
