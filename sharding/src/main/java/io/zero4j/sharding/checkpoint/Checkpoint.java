package io.zero4j.sharding.checkpoint;

import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.memory.Sizes;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.WeightSink;
import io.zero4j.sharding.checkpoint.Manifest.Part;
import io.zero4j.sharding.checkpoint.Manifest.Piece;
import io.zero4j.sharding.checkpoint.Manifest.Tensor;
import io.zero4j.sharding.mesh.ParameterPart;
import io.zero4j.sharding.store.Quantity;
import java.io.EOFException;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.LinkOption;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.NavigableMap;
import java.util.Objects;
import java.util.Optional;
import java.util.TreeMap;
import java.util.stream.Stream;
import java.util.zip.CRC32C;

/**
 * A checkpoint on disk. Opening it checks the manifest and the files' sizes; each piece is checked
 * when it is read. Whatever is wrong throws {@link DamagedCheckpointException} with the file's
 * name.
 */
public final class Checkpoint {
  /** A piece and its file. */
  record Stored(Part part, Piece piece) {}

  /** Elements that are neighbours both in a piece and among those that were asked for. */
  record PieceRun(long inPiece, long inWanted, long count) {}

  /** What is asked for of one piece. */
  record Located(Stored stored, List<PieceRun> runs) {}

  /** Several pieces, so that few are read twice. */
  private static final long CHUNK_ELEMENTS = 1 << 24;

  private static final String PLAIN_NAME = "\\w[\\w.-]{0,200}";

  private final Path folder;
  private final Manifest manifest;

  /** For each quantity and parameter, the pieces by their first element. */
  private final Map<List<String>, NavigableMap<Long, Stored>> pieces = new HashMap<>();

  private Checkpoint(Path folder) {
    this.folder = folder;
    this.manifest = readManifest();
    manifest.files().forEach(this::index);
    manifest.parameters().forEach(this::requireCovered);
  }

  public static Checkpoint open(Path folder) {
    return new Checkpoint(folder);
  }

  private String whyNoManifest() {
    if (Files.isDirectory(folder)) {
      return "it has no " + Manifest.NAME;
    }
    return Files.exists(folder) ? "it is a file" : "there is no " + folder.toAbsolutePath();
  }

  private Manifest readManifest() {
    if (!Files.isRegularFile(folder.resolve(Manifest.NAME))) {
      throw new DamagedCheckpointException(
          "%s is not a whole checkpoint, since %s: name a folder such as checkpoints/step-100 of a run"
              .formatted(folder, whyNoManifest()));
    }
    byte[] json = readSmall(Manifest.NAME);
    try {
      JsonNode root = Manifest.JSON.readTree(json);
      boolean ours = root.path("format").asText().equals(Manifest.FORMAT);
      // First, since a later version may have another checksum.
      if (ours && root.path("version").asLong() > Manifest.VERSION) {
        throw new DamagedCheckpointException(
            "%s has checkpoint format version %s, and this release reads up to %d: use a newer zero4j"
                .formatted(folder.resolve(Manifest.NAME), root.path("version"), Manifest.VERSION));
      }
      if (!ours || root.path("version").asLong() < 1) {
        throw damaged(Manifest.NAME, "is not a manifest of zero4j's");
      }
      if (!new String(readSmall(Manifest.CHECKSUM_NAME), StandardCharsets.UTF_8)
          .equals(Manifest.checksumLine(json))) {
        throw damaged(Manifest.NAME, "does not match " + Manifest.CHECKSUM_NAME);
      }
      if (!root.has("orders")) {
        ((ObjectNode) root).putObject("orders");
      }
      return Manifest.JSON.treeToValue(root, Manifest.class);
    } catch (IOException e) {
      String why =
          e instanceof JsonProcessingException syntax ? syntax.getOriginalMessage() : e.toString();
      throw damaged(Manifest.NAME, "cannot be parsed (" + why + ")");
    }
  }

  private byte[] readSmall(String name) {
    if (sizeOf(name) > Manifest.MOST_BYTES) {
      throw damaged(name, "is larger than " + Sizes.format(Manifest.MOST_BYTES));
    }
    try {
      return Files.readAllBytes(folder.resolve(name));
    } catch (IOException e) {
      throw damaged(name, "cannot be read (" + e + ")");
    }
  }

  private long sizeOf(String name) {
    if (!name.matches(PLAIN_NAME) || Files.isSymbolicLink(folder.resolve(name))) {
      throw damaged(
          Manifest.NAME, "names \"" + name + "\", which is not a plain file within its folder");
    }
    if (!Files.isRegularFile(folder.resolve(name))) {
      throw damaged(name, "is missing");
    }
    return folder.resolve(name).toFile().length();
  }

  private void index(Part part) {
    long size = sizeOf(part.name());
    if (size != part.bytes()) {
      throw damaged(part.name(), "has " + size + " bytes in place of " + part.bytes());
    }
    long end = part.headerBytes();
    for (Piece piece : part.pieces()) {
      if (piece.offset() != end
          || piece.count() < 1
          || piece.count() > Piece.MOST_BYTES / piece.type().bytes()) {
        throw damaged(Manifest.NAME, "gives an impossible range for " + piece.key());
      }
      end += piece.bytes();
      if (!piece.quantity().equals(Piece.CARRIED)
          && piecesOf(piece.quantity(), piece.name()).put(piece.first(), new Stored(part, piece))
              != null) {
        throw damaged(Manifest.NAME, "lists " + piece.key() + " twice");
      }
    }
    if (end != size || part.headerBytes() < 0 || part.headerBytes() > Manifest.MOST_BYTES) {
      throw damaged(Manifest.NAME, "does not account for the bytes of " + part.name());
    }
  }

  private NavigableMap<Long, Stored> piecesOf(String quantity, String name) {
    return pieces.computeIfAbsent(List.of(quantity, name), _ -> new TreeMap<>());
  }

  private void requireCovered(Tensor tensor) {
    double elements =
        tensor.shape().stream().mapToDouble(size -> Math.max(1, size)).reduce(1, (a, b) -> a * b);
    int moments = manifest.optimizer().moments();
    if (elements > 0x1p60
        || tensor.shape().stream().anyMatch(size -> size < 0)
        || !Optional.ofNullable(manifest.orders().get(tensor.name()))
            .map(order -> order.covers(tensor.elements()))
            .orElse(true)
        || moments < 0
        || moments > Byte.MAX_VALUE) {
      throw damaged(Manifest.NAME, "gives an impossible size for " + tensor.name());
    }
    for (Quantity quantity : Manifest.quantities(tensor.frozen(), moments)) {
      long end = 0;
      for (Stored stored : piecesOf(Piece.nameOf(quantity), tensor.name()).values()) {
        end = stored.piece().first() == end && end >= 0 ? end + stored.piece().count() : -1;
      }
      if (end != tensor.elements()) {
        throw damaged(
            Manifest.NAME,
            "does not hold the "
                + Piece.nameOf(quantity)
                + " of "
                + tensor.name()
                + " exactly once");
      }
    }
  }

  Manifest manifest() {
    return manifest;
  }

  /** The optimizer steps that lie behind it. */
  public long steps() {
    return manifest.progress().steps();
  }

  /** What the caller saved with it. */
  public Map<String, String> state() {
    return Map.copyOf(manifest.state());
  }

  /** The files that were saved, the manifest first. Any others in the folder are the user's. */
  public List<Path> files() {
    return Stream.of(
            Stream.of(Manifest.NAME, Manifest.CHECKSUM_NAME),
            manifest.files().stream().map(Part::name),
            manifest.state().keySet().stream()
                .filter(key -> key.startsWith(Manifest.ATTACHED))
                .map(key -> key.substring(Manifest.ATTACHED.length()))
                .filter(name -> name.matches(PLAIN_NAME)))
        .flatMap(names -> names.map(folder::resolve))
        .toList();
  }

  /** Whether a folder holds any part of a checkpoint, whole or not. */
  public static boolean hasTraces(Path folder) {
    return Stream.of(Manifest.NAME, Manifest.CHECKSUM_NAME, "rank-0.safetensors")
        .anyMatch(name -> Files.exists(folder.resolve(name)));
  }

  /** The file that was attached under {@code name}, if any, once it has passed its checksum. */
  public Optional<Path> attachment(String name) {
    String expected = manifest.state().get(Manifest.ATTACHED + name);
    if (expected == null) {
      return Optional.empty();
    }
    if (!Manifest.sha256(readSmall(name)).equals(expected)) {
      throw damaged(name, "fails its checksum");
    }
    return Optional.of(folder.resolve(name));
  }

  /**
   * Returns if it holds these parameters and no others.
   *
   * @throws BadInputException with the first difference
   */
  public void requireModel(List<Parameter> parameters) {
    Map<String, List<Long>> shapes = new LinkedHashMap<>();
    manifest.parameters().forEach(tensor -> shapes.put(tensor.name(), tensor.shape()));
    for (Parameter parameter : parameters) {
      List<Long> shape = shapes.remove(parameter.name());
      if (!parameter.shape().equals(shape)) {
        throw ofAnotherModel(
            shape == null
                ? "it lacks " + parameter
                : "it has " + parameter.name() + shape + " in place of " + parameter);
      }
    }
    if (!shapes.isEmpty()) {
      throw ofAnotherModel("it also has " + shapes.keySet().iterator().next());
    }
  }

  /** The refusal for a difference, given in words. */
  public BadInputException ofAnotherModel(String difference) {
    return new BadInputException(
        "the checkpoint %s is of another model: %s. Use the model that it was saved from, or another checkpoint"
            .formatted(folder, difference));
  }

  /** Hands a parameter's weights to {@code sink} in order, a chunk at a time. */
  public void readWeights(Parameter parameter, WeightSink sink) {
    for (long first = 0; first < parameter.elements(); first += CHUNK_ELEMENTS) {
      float[] chunk = new float[(int) Math.min(CHUNK_ELEMENTS, parameter.elements() - first)];
      for (Located piece :
          locate(Quantity.WEIGHTS, ParameterPart.of(parameter), first, chunk.length)) {
        try (Arena arena = Arena.ofConfined()) {
          MemorySegment values = arena.allocate(piece.stored.piece().bytes(), Float.BYTES);
          read(piece.stored, values);
          for (PieceRun run : piece.runs) {
            Buffer.wrap(values, DataType.FP32)
                .read(run.inPiece, chunk, (int) (run.inWanted - first), (int) run.count);
          }
        }
      }
      sink.accept(first, chunk);
    }
  }

  /** The pieces that hold a range of a part of a parameter, whatever mesh saved them. */
  List<Located> locate(Quantity quantity, ParameterPart part, long first, long count) {
    Parameter whole = part.whole();
    NavigableMap<Long, Stored> all = piecesOf(Piece.nameOf(quantity), whole.name());
    StoredOrder order =
        manifest.orders().getOrDefault(whole.name(), StoredOrder.rowMajor(whole.elements()));
    NavigableMap<Long, List<PieceRun>> runs = new TreeMap<>();
    part.strips()
        .forEachRun(
            first,
            count,
            (inPart, start, length) ->
                order.forEachRun(
                    start,
                    length,
                    (stored, inWhole, some) ->
                        addRuns(all, runs, stored, inPart + inWhole - start, some)));
    return runs.entrySet().stream()
        .map(each -> new Located(Objects.requireNonNull(all.get(each.getKey())), each.getValue()))
        .toList();
  }

  /** Cuts a run where pieces end, and joins it to the one before where that goes on. */
  private static void addRuns(
      NavigableMap<Long, Stored> all,
      Map<Long, List<PieceRun>> runs,
      long first,
      long inWanted,
      long count) {
    for (long done = 0; done < count; ) {
      Piece piece = Objects.requireNonNull(all.floorEntry(first + done)).getValue().piece();
      long inPiece = first + done - piece.first();
      PieceRun run =
          new PieceRun(inPiece, inWanted + done, Math.min(count - done, piece.count() - inPiece));
      done += run.count;
      List<PieceRun> earlier = runs.computeIfAbsent(piece.first(), _ -> new ArrayList<>());
      PieceRun last = earlier.isEmpty() ? null : earlier.getLast();
      if (last != null
          && last.inPiece + last.count == run.inPiece
          && last.inWanted + last.count == run.inWanted) {
        earlier.set(
            earlier.size() - 1, new PieceRun(last.inPiece, last.inWanted, last.count + run.count));
      } else {
        earlier.add(run);
      }
    }
  }

  /** Reads a whole piece into the start of {@code room}, and checks it. */
  void read(Stored stored, MemorySegment room) {
    Piece piece = stored.piece();
    read(
        stored.part(),
        piece.offset(),
        room.asSlice(0, piece.bytes()).asByteBuffer(),
        piece.crc32c(),
        piece.key());
  }

  /** We do not use the headers, but other readers do. */
  void checkHeader(Part part) {
    read(part, 0, ByteBuffer.allocate(part.headerBytes()), part.headerCrc32c(), "its header");
  }

  private void read(Part part, long offset, ByteBuffer bytes, long expected, String what) {
    try (FileChannel in =
        FileChannel.open(
            folder.resolve(part.name()), StandardOpenOption.READ, LinkOption.NOFOLLOW_LINKS)) {
      while (bytes.hasRemaining()) {
        if (in.read(bytes, offset + bytes.position()) < 0) {
          throw new EOFException("it ends too soon");
        }
      }
    } catch (IOException e) {
      throw damaged(part.name(), "cannot be read (" + e + ")");
    }
    CRC32C checksum = new CRC32C();
    checksum.update(bytes.flip());
    if (checksum.getValue() != expected) {
      throw damaged(part.name(), "fails its checksum in " + what);
    }
  }

  private DamagedCheckpointException damaged(String file, String fault) {
    return new DamagedCheckpointException(
        "the checkpoint %s is damaged: %s %s. Use an earlier checkpoint, or copy this one again"
            .formatted(folder, file, fault));
  }

  @Override
  public String toString() {
    return folder.toString();
  }
}
