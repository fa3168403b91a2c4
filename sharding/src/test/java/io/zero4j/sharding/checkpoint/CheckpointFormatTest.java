package io.zero4j.sharding.checkpoint;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.zero4j.sharding.Initializer;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.checkpoint.Manifest.Part;
import io.zero4j.sharding.checkpoint.Manifest.Piece;
import io.zero4j.sharding.mesh.ParameterPart;
import io.zero4j.sharding.mesh.Strips;
import io.zero4j.sharding.store.Quantity;
import io.zero4j.sharding.testing.Toy;
import io.zero4j.sharding.testing.Trial;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.zip.CRC32C;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class CheckpointFormatTest {
  private static final int PIECE_ELEMENTS = Piece.MOST_BYTES / Float.BYTES;

  @TempDir Path folder;

  private static Manifest manifest(int version, long elements, Part part) {
    return new Manifest(
        Manifest.FORMAT,
        version,
        new StepCounts(1, 1, 0, 0, 0, 0),
        new Manifest.Rule("sgd", 0),
        Map.of(),
        List.of(new Manifest.Tensor("w", List.of(elements), false)),
        "",
        List.of(part),
        Map.of());
  }

  /** Publishes a manifest beside one file of {@code bytes} zeros. */
  private Path publish(Manifest manifest, long bytes) throws IOException {
    StagingFolder staging = StagingFolder.create(folder.resolve("saved"));
    try (RandomAccessFile file =
        new RandomAccessFile(staging.path().resolve("part").toFile(), "rw")) {
      file.setLength(bytes);
    }
    staging.publish(manifest);
    return staging.target();
  }

  @ParameterizedTest
  @CsvSource({
    "1, ../part, 0, 2, 0, not a plain file within its folder",
    "1, /part, 0, 2, 0, not a plain file within its folder",
    "3, part, 0, 2, 0, format version 3",
    "1, part, 1, 2, 0, exactly once",
    "1, part, 0, -2, 0, impossible range",
    "1, part, 0, 2, 4, impossible range"
  })
  void aManifestWithARightChecksumMustStillMakeSense(
      int version, String file, long first, long count, long offset, String words)
      throws IOException {
    Files.write(folder.resolve("part"), new byte[8]);
    Part part =
        new Part(file, 8, 0, 0, List.of(new Piece(Piece.WEIGHTS, "w", first, count, offset, 0)));
    Path saved = publish(manifest(version, 2, part), 8);
    assertThatThrownBy(() -> Checkpoint.open(saved))
        .isInstanceOf(DamagedCheckpointException.class)
        .hasMessageContainingAll("manifest.json", words);
  }

  @ParameterizedTest
  @CsvSource({
    "2, 4, 2, true",
    "2, 4, 3, false",
    "2, 4, 1, false",
    "3, 4, 2, false",
    "2, 0, 2, false"
  })
  void anOrderMustHoldEachElementOnce(long rows, long width, long secondStart, boolean sound) {
    StoredOrder order =
        new StoredOrder(
            List.of(
                new Strips(rows, width, List.of(secondStart, 4L)),
                new Strips(rows, width, List.of(0L, 2L))));
    assertThat(order.covers(8)).isEqualTo(sound);
  }

  @Test
  void aLinkCannotLeadOutOfTheFolder() throws IOException {
    Path saved =
        publish(
            manifest(
                1,
                2,
                new Part("link", 8, 0, 0, List.of(new Piece(Piece.WEIGHTS, "w", 0, 2, 0, 0)))),
            8);
    Files.createSymbolicLink(
        saved.resolve("link"), Files.write(folder.resolve("outside"), new byte[8]));
    assertThatThrownBy(() -> Checkpoint.open(saved)).hasMessageContaining("not a plain file");
  }

  /** The file has holes, so this takes no room. */
  @Test
  void anElementBeyondTwoToThe31IsWrittenAndFoundByReadingItsPieceAlone() throws IOException {
    long elements = (1L << 31) + 1;
    long lastOffset = (elements - 1) * Float.BYTES;
    List<Piece> pieces = new ArrayList<>();
    try (Arena arena = Arena.ofShared()) {
      MemorySegment page = arena.allocate(4096, 4096);
      page.set(ValueLayout.JAVA_FLOAT, 0, 7.5f);
      CRC32C checksum = new CRC32C();
      checksum.update(page.asSlice(0, Float.BYTES).asByteBuffer());
      for (long first = 0; first < elements; first += PIECE_ELEMENTS) {
        pieces.add(
            new Piece(
                Piece.WEIGHTS,
                "w",
                first,
                Math.min(PIECE_ELEMENTS, elements - first),
                first * Float.BYTES,
                checksum.getValue()));
      }
      StagingFolder staging = StagingFolder.create(folder.resolve("saved"));
      try (DirectFile file =
          new DirectFile(staging.path().resolve("part"), lastOffset + Float.BYTES)) {
        file.write(page, lastOffset, () -> {});
        file.finish();
      }
      staging.publish(
          manifest(1, elements, new Part("part", lastOffset + Float.BYTES, 0, 0, pieces)));
      Checkpoint checkpoint = Checkpoint.open(staging.target());
      page.fill((byte) 0);
      assertThat(
              checkpoint.locate(
                  Quantity.WEIGHTS,
                  ParameterPart.of(Parameter.of("w", Initializer.constant(0), elements)),
                  elements - 1,
                  1))
          .singleElement()
          .satisfies(found -> checkpoint.read(found.stored(), page));
      assertThat(page.get(ValueLayout.JAVA_FLOAT, 0)).isEqualTo(7.5f);
    }
  }

  @Test
  void aSaveThatARankGivesUpOrNeverFinishesDoesNotAppear() throws IOException {
    StagingFolder staging = StagingFolder.create(folder.resolve("saved"));
    staging.leaveReceipt(0, new Part("part", 0, 0, 0, List.of()));
    assertThatThrownBy(() -> staging.collect(2, Duration.ofMillis(10), () -> false))
        .hasMessageContaining("rank 1 did not write");
    staging.giveUp(1, "other");
    assertThat(staging.collect(2, Duration.ofMinutes(1), () -> false)).isEmpty();
    StagingFolder.sweep(folder);
    assertThat(folder).isEmptyDirectory();
  }

  @Test
  void anAttachedFileLiesWithinTheFolderAndIsChecked() throws IOException {
    Path saved = folder.resolve("saved");
    byte[] content = {1, 2, 3};
    new Trial(Toy.chain(8), 3, 2)
        .onEngines(
            (engine, _) -> {
              engine.checkpoints().save(saved, Map.of(), Map.of("vocab.json", content), () -> {});
              return true;
            });
    Checkpoint checkpoint = Checkpoint.open(saved);
    assertThat(checkpoint.attachment("merges.txt")).isEmpty();
    assertThat(checkpoint.attachment("vocab.json").orElseThrow())
        .hasParent(saved)
        .hasBinaryContent(content);
    Files.write(saved.resolve("vocab.json"), new byte[3]);
    assertThatThrownBy(() -> checkpoint.attachment("vocab.json"))
        .hasMessageContaining("vocab.json fails its checksum");
  }

  @Test
  void aSweepLeavesThePartialFilesOfOtherPrograms() throws IOException {
    Path download = Files.createFile(folder.resolve(".saved.partial-download"));
    StagingFolder.create(folder.resolve("saved"));
    StagingFolder.sweep(folder);
    assertThat(StagingFolder.list(folder, "*")).containsExactly(download);
  }

  @Test
  void weightsThatAreNotFiniteAreNeverSaved() throws IOException {
    for (float bad : List.of(Float.NaN, Float.NEGATIVE_INFINITY)) {
      Toy toy = Toy.chain(4096);
      new Trial(toy, 3, 2)
          .onEngines(
              (engine, _) -> {
                engine.checkpoints().reserve(4096);
                Parameter last = toy.units().getLast().parameters().getLast();
                engine.writeWeights(
                    last,
                    (first, values) -> {
                      if (first + values.length == last.elements()) {
                        values[values.length - 1] = bad;
                      }
                    });
                engine.save(folder.resolve("saved"), Map.of());
                assertThatThrownBy(engine::awaitSave)
                    .hasMessageContaining(last.name() + " holds weights that are not finite");
                return true;
              });
      assertThat(folder.resolve("saved")).doesNotExist();
    }
  }

  @Test
  void aCheckpointOfWeightsThatAreNotFiniteCountsAsDamaged() throws IOException {
    byte[] nan = {-1, -1, -1, -1};
    CRC32C sum = new CRC32C();
    sum.update(nan);
    Piece piece = new Piece(Piece.WEIGHTS, "w", 0, 1, 0, sum.getValue());
    Path saved = publish(manifest(1, 1, new Part("part", 4, 0, 0, List.of(piece))), 4);
    Files.write(saved.resolve("part"), nan);
    new Trial(new Toy(List.of(Toy.unit("only", Toy.parameter("w", 1)))), 0, 1)
        .onEngines(
            (engine, _) ->
                assertThatThrownBy(() -> engine.loadWeights(saved))
                    .isInstanceOf(DamagedCheckpointException.class)
                    .hasMessageContaining("had diverged"));
  }

  @Test
  void aLongStateIsReadAgain() {
    Path saved = folder.resolve("saved");
    String text = "x".repeat(21_000_000);
    new Trial(Toy.chain(8), 0, 1)
        .onEngines(
            (engine, _) -> {
              engine.save(saved, Map.of("long", text));
              return true;
            });
    assertThat(Checkpoint.open(saved).state().get("long")).hasSameSizeAs(text);
  }

  @Test
  void aFolderOfTheUsersWithinAnOldCheckpointIsLeftAndStopsNothing() throws IOException {
    Path old = folder.resolve("old");
    Files.createFile(Files.createDirectories(old.resolve("mine")).resolve("notes"));
    Files.createFile(old.resolve("part"));
    StagingFolder.remove(old);
    StagingFolder.sweep(folder);
    Path rest = StagingFolder.list(folder, ".old*").getFirst();
    assertThat(rest.resolve("mine/notes")).exists();
    assertThat(rest.resolve("part")).doesNotExist();
  }

  @Test
  void aRankHoldsOnlyItsOwnShareInMemory() {
    long elements = 1 << 16;
    for (int stage : List.of(0, 3)) {
      assertThat(
              new Trial(Toy.chain(elements), stage, 4)
                  .onEngines((engine, _) -> engine.checkpoints().reserve()))
          .allSatisfy(bytes -> assertThat(bytes).isBetween(elements - 4096, elements + 4096));
    }
  }
}
