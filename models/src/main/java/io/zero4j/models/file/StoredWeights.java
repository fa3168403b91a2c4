package io.zero4j.models.file;

import com.fasterxml.jackson.databind.JsonNode;
import io.zero4j.runtime.BadInputException;
import io.zero4j.sharding.Parameter;
import java.io.IOException;
import java.nio.file.DirectoryStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.function.UnaryOperator;
import java.util.regex.Pattern;
import java.util.stream.Collectors;

/** The tensors of a Hugging Face folder, of which a model must take every one, once. */
public final class StoredWeights {
  private static final String INDEX = Safetensors.INDEX;
  private static final int MOST_NAMED = 5;

  private final Path folder;
  private final Map<String, StoredTensor> left = new TreeMap<>();

  /** The file that says which tensors there are to be, and what to do if they are others. */
  private final String config;

  private final String cure;

  private StoredWeights(Path folder, String config, String cure) {
    this.folder = folder;
    this.config = config;
    this.cure = cure;
  }

  /** Reads the headers of {@code model.safetensors}, or else of the shards that an index names. */
  public static StoredWeights open(Path folder) {
    StoredWeights weights =
        new StoredWeights(
            folder, ConfigFile.NAME, "use the config.json that was saved with these weights");
    for (Path file : files(folder)) {
      Safetensors.read(file).forEach(tensor -> weights.put(tensor.name(), tensor));
    }
    return weights;
  }

  /** Reads the header of a PEFT folder's weights. */
  public static StoredWeights openAdapter(Path folder) {
    Path file = folder.resolve(Safetensors.OF_ADAPTER);
    if (!Files.exists(file)) {
      throw new BadInputException(
          Files.exists(folder.resolve("adapter_model.bin"))
              ? folder
                  + " has only adapter_model.bin, a PyTorch pickle, which is not read because it can run code: load it in PEFT, whose save_pretrained writes safetensors"
              : folder + " has no " + Safetensors.OF_ADAPTER + ": download the adapter's weights");
    }
    StoredWeights weights =
        new StoredWeights(
            folder,
            ConfigFile.OF_ADAPTER,
            "use the base model that the adapter was trained on, and the config that was saved with it");
    Safetensors.read(file).forEach(tensor -> weights.put(tensor.name(), tensor));
    return weights;
  }

  /** Brings the names to the model's spelling. */
  public void rename(UnaryOperator<String> spelling) {
    Map<String, StoredTensor> before = new TreeMap<>(left);
    left.clear();
    before.forEach((name, tensor) -> put(spelling.apply(name), tensor));
  }

  /** Drops tensors that are no weights. */
  public void passOver(Pattern names) {
    left.keySet().removeIf(names.asMatchPredicate());
  }

  /** Lets the tensor {@code name} be stored as {@code alias} instead, or as both. */
  public void tie(String name, String alias) {
    StoredTensor second = left.remove(alias);
    StoredTensor first = second == null ? null : left.putIfAbsent(name, second);
    if (second != null && first != null && !first.hasSameValues(second)) {
      throw second.refuse(
          "differs from "
              + first.name()
              + ", to which config.json ties it: set tie_word_embeddings to false there");
    }
  }

  /** A parameter like {@code fresh} that starts from the stored tensor of its name and shape. */
  public Parameter take(Parameter fresh) {
    String name = fresh.name();
    StoredTensor tensor = left.remove(name);
    if (tensor == null) {
      throw new BadInputException(
          "%s lacks the tensor %s, which its %s asks for: %s"
              .formatted(folder, name, config, cure));
    }
    return fresh.startingFrom(tensor.initializer(fresh.shape(), config, cure));
  }

  /** Refuses tensors that the model has no place for. */
  public void checkAllTaken() {
    if (!left.isEmpty()) {
      String names =
          left.values().stream()
              .limit(MOST_NAMED)
              .map(StoredTensor::name)
              .collect(Collectors.joining(", "));
      String more = left.size() > MOST_NAMED ? " and " + (left.size() - MOST_NAMED) + " more" : "";
      throw new BadInputException(
          "%s holds tensors that its %s has no place for (%s%s): %s"
              .formatted(folder, config, names, more, cure));
    }
  }

  private void put(String name, StoredTensor tensor) {
    StoredTensor other = left.put(name, tensor);
    if (other != null) {
      throw tensor.refuse(
          "is also stored as " + other.name() + " in " + other.file() + ": save the model again");
    }
  }

  private static List<Path> files(Path folder) {
    if (Files.exists(folder.resolve(Safetensors.NAME))) {
      return List.of(folder.resolve(Safetensors.NAME));
    }
    if (Files.exists(folder.resolve(INDEX))) {
      return shards(folder);
    }
    try (DirectoryStream<Path> pickles =
        Files.newDirectoryStream(folder, "{pytorch_model*.bin,*.pt,*.pth}")) {
      Iterator<Path> found = pickles.iterator();
      if (found.hasNext()) {
        throw ForeignFiles.pickle(found.next());
      }
    } catch (IOException e) {
      throw ForeignFiles.unreadable(folder, e);
    }
    throw new BadInputException(
        folder
            + " has neither "
            + Safetensors.NAME
            + " nor "
            + INDEX
            + ": download the weights, or use model.config to start from fresh ones");
  }

  private static List<Path> shards(Path folder) {
    Path index = folder.resolve(INDEX);
    JsonNode map = Json.read(index).path("weight_map");
    if (!map.isObject() || map.isEmpty()) {
      throw new BadInputException(index + " has no weight_map: download it again");
    }
    List<Path> shards = new ArrayList<>();
    for (String name : map.valueStream().map(JsonNode::asText).distinct().toList()) {
      if (!name.matches("[^/\\\\\\p{Cntrl}]+") || !Files.isRegularFile(folder.resolve(name))) {
        throw new BadInputException(
            index
                + " names the shard "
                + name
                + ", which is not a file of that folder: download it");
      }
      shards.add(folder.resolve(name));
    }
    return shards;
  }
}
