package io.zero4j.trainer;

import io.zero4j.config.ConfigLayer;
import io.zero4j.engine.ZeroConfig;
import io.zero4j.models.file.Safetensors;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Internal;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;

/** The files and assignments that describe a job, which commands share as a picocli mixin. */
@Internal
public class JobFiles {
  @Parameters(
      paramLabel = "FILE",
      arity = "1..*",
      description = "Job and DeepSpeed config files, merged left to right.")
  private List<Path> files = new ArrayList<>();

  @Option(
      names = "--set",
      paramLabel = "KEY=VALUE",
      description = "Sets a dotted key, over the files. The value is JSON or YAML.")
  private List<String> assignments = new ArrayList<>();

  /** These files and then {@code moreFiles}, under these assignments and then the others. */
  public JobFiles and(List<Path> moreFiles, List<String> moreAssignments) {
    JobFiles both = new JobFiles();
    List.of(files, moreFiles).forEach(both.files::addAll);
    List.of(assignments, moreAssignments).forEach(both.assignments::addAll);
    return both;
  }

  /** The merged files and assignments, of which only the syntax is checked. */
  public ZeroConfig read() {
    return ZeroConfig.unchecked(layers());
  }

  /** The same, over and under a command's own assignments. */
  ZeroConfig between(List<String> defaults, List<String> overrides) {
    List<ConfigLayer> layers = layers();
    layers.addFirst(ConfigLayer.assign("the default", defaults));
    layers.add(ConfigLayer.assign("the command", overrides));
    return ZeroConfig.unchecked(layers);
  }

  private List<ConfigLayer> layers() {
    List<ConfigLayer> layers = new ArrayList<>(files.stream().map(JobFiles::layerOf).toList());
    layers.add(ConfigLayer.assign("--set", assignments));
    return layers;
  }

  /** A model or data in place of a config gets its own cure: the parser's would mislead. */
  private static ConfigLayer layerOf(Path file) {
    try {
      return ConfigLayer.read(file);
    } catch (BadInputException fault) {
      if (Files.exists(file.resolve(Safetensors.NAME))
          || Files.exists(file.resolve(Safetensors.INDEX))) {
        throw new BadInputException(
            file + " is a model, not a config: name it in a job file, as model.path", fault);
      }
      if (Files.exists(file) && file.toString().matches("(?s).*\\.(jsonl|ndjson)(\\.gz)?")) {
        throw new BadInputException(
            file + " is data, not a config: name it in a job file, as data.path", fault);
      }
      throw fault;
    }
  }

  public List<Path> files() {
    return files;
  }

  List<String> assignments() {
    return assignments;
  }

  /** The files and assignments, as words for another command. */
  public List<String> words() {
    List<String> words = new ArrayList<>(files.stream().map(Path::toString).toList());
    assignments.forEach(assignment -> words.addAll(List.of("--set", assignment)));
    return words;
  }
}
