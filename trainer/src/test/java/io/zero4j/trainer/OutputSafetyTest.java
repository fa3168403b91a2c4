package io.zero4j.trainer;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.zero4j.runtime.file.OwnedFiles;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Runs and exports delete or replace only their own files, once the replacement is whole. */
class OutputSafetyTest {
  private static final Path FIRST_RELEASE = ResumeTest.JOB.getParent().resolveSibling("first-run");
  private static final String SAVING = "--set train.save_every=1 ";

  @TempDir Path root;
  private Path run;
  private Path model;
  private Path checkpoints;

  @BeforeEach
  void nameFolders() {
    run = root.resolve("run");
    model = run.resolve("model");
    checkpoints = run.resolve("checkpoints");
  }

  private Invocation train(Object... options) {
    Stream<Object> start =
        Stream.of("train", ResumeTest.JOB, "--device cpu --set train.steps=2 --output", run);
    return Invocation.of(Stream.concat(start, Stream.of(options)).toArray());
  }

  private static Path write(Path file, String text) throws IOException {
    Files.createDirectories(file.getParent());
    return Files.writeString(file, text);
  }

  static Map<Path, String> contents(Path folder) throws IOException {
    Map<Path, String> contents = new TreeMap<>();
    try (Stream<Path> all = Files.walk(folder)) {
      for (Path file : all.filter(Files::isRegularFile).toList()) {
        contents.put(folder.relativize(file), Files.readString(file, StandardCharsets.ISO_8859_1));
      }
    }
    return contents;
  }

  private static void copy(Path from, Path to) throws IOException {
    for (Path name : contents(from).keySet()) {
      Files.createDirectories(to.resolve(name).getParent());
      Files.copy(from.resolve(name), to.resolve(name));
    }
  }

  /** The options of a model that has a chat template, which its exports then hold. */
  private Object[] withTemplate(String options) throws IOException {
    Path base = root.resolve("base");
    copy(FIRST_RELEASE.resolve("model"), base);
    write(base.resolve("chat_template.jinja"), "{{ ours }}");
    return new Object[] {"--set model.config=null", Invocation.set("model.path", base), options};
  }

  @Test
  void theUsersFilesUnderOurNamesAreRefusedWhateverTheOptions() throws IOException {
    for (String name :
        List.of("eval.jsonl", "sample.txt", "model/config.json", "model/model.safetensors")) {
      Path mine = write(run.resolve(name), "{\"text\": \"mine\"}\n");
      train("--overwrite").refused(mine + " is in the way");
      train("--set train.resume=true").refused(mine + " is in the way");
      Files.delete(mine);
    }
    Path notes = write(checkpoints.resolve("step-9/notes.txt"), "mine");
    train("--overwrite").refused(notes.getParent() + " is in the way");
  }

  @Test
  void aResumeReplacesNoModelOfAnotherRunAndNoFileThatWasEdited() throws IOException {
    copy(FIRST_RELEASE.resolve("model"), model);
    train("--set train.resume=true").refused("finished run");
    train(SAVING, "--overwrite").succeeded();
    Path config = model.resolve("config.json");
    write(config, Files.readString(config).replace("0.1", "0.2"));
    Map<Path, String> before = contents(run);
    train("--set train.resume=true").refused(config.toString(), "was changed since");
    assertThat(contents(run)).isEqualTo(before);
  }

  @Test
  void overwriteKeepsTheJobsOwnInput() throws IOException {
    copy(FIRST_RELEASE, run);
    train(
            "--overwrite --set train.export=false",
            Invocation.set("model.config", model.resolve("config.json")))
        .refused("config.json, which this job starts from");
    Path text =
        Files.copy(
            ResumeTest.JOB.resolveSibling("text.txt"), checkpoints.resolve("step-1/text.txt"));
    train("--overwrite", Invocation.set("data.path", text)).refused("step-1, which this job");
  }

  @Test
  void overwriteKeepsTheEarlierRunUntilTheNewOneIsWhole() throws IOException {
    train(withTemplate(SAVING)).succeeded();
    assertThat(model.resolve("chat_template.jinja")).exists();
    Map<Path, String> before = contents(model);
    Invocation failed = train("--overwrite", DivergenceTest.explodingAt(1));
    assertThat(failed.status()).as(failed.err()).isEqualTo(1);
    assertThat(contents(model)).isEqualTo(before);
    assertThat(checkpoints.resolve("overwritten-step-2/manifest.json")).exists();

    train("--overwrite").succeeded();
    assertThat(model.toFile().list())
        .containsExactlyInAnyOrder(".zero4j-files", "config.json", "model.safetensors");
    assertThat(checkpoints).isEmptyDirectory();
    assertThat(run.resolve(".zero4j-overwritten")).doesNotExist();
  }

  @Test
  void overwriteWithRestartsWaitsUntilTheJobFits() throws IOException {
    copy(FIRST_RELEASE, run);
    train(
            "--overwrite --max-restarts 1 --set train_batch_size=4194304 --set train_micro_batch_size_per_gpu=4194304")
        .refused("fit");
    assertThat(contents(run)).isEqualTo(contents(FIRST_RELEASE));
  }

  @Test
  void aRunOfTheFirstReleaseIsOursButWhatMayBeTheUsersIsSetAside() throws IOException {
    copy(FIRST_RELEASE, run);
    train("--set train.resume=true --set train.keep=1", SAVING).succeeded();
    assertThat(ResumeTest.losses(run)).hasSize(2);
    assertThat(checkpoints.toFile().list()).containsExactly("step-2");

    OwnedFiles.deleteScratch(run);
    copy(FIRST_RELEASE, run);
    write(model.resolve("tokenizer.json"), "whose?");
    train("--overwrite").succeeded();
    assertThat(model.resolve("tokenizer.json")).doesNotExist();
    assertThat(model.resolve("aside/tokenizer.json")).hasContent("whose?");
    assertThat(checkpoints).isEmptyDirectory();
  }

  @Test
  void keepSparesTheNamedCheckpointLinksAndTheUsersFiles() throws IOException {
    train(SAVING, "--set train.steps=3").succeeded();
    Path notes = write(checkpoints.resolve("step-1/notes.txt"), "mine");
    Path linked = checkpoints.resolve("step-2");
    Files.createSymbolicLink(linked, Files.move(linked, root.resolve("archived")));
    train(
            SAVING,
            "--set train.steps=5 --set train.keep=1",
            Invocation.set("train.resume", checkpoints.resolve("step-3")))
        .succeeded();
    assertThat(checkpoints.toFile().list())
        .containsExactlyInAnyOrder("step-1", "step-2", "step-3", "step-5");
    assertThat(OwnedFiles.entries(notes.getParent())).containsExactly(notes);
  }

  @Test
  void exportKeepsTheTargetsFilesAndRefusesThoseInItsWay() throws IOException {
    train(withTemplate(SAVING)).succeeded();
    Path last = checkpoints.resolve("step-2");
    Path target = root.resolve("target");
    Path vocabulary = write(target.resolve("vocab.json"), "mine");
    for (String name : List.of("chat_template.jinja", "model-00001-of-00002.safetensors")) {
      Path mine = write(target.resolve(name), "mine");
      Invocation.of("export --overwrite", last, target).refused(mine + " is in the way");
      Files.delete(mine);
    }
    Invocation.of("export --shard-bytes 3000", last, target).succeeded();
    Invocation.of("export --overwrite", FIRST_RELEASE.resolve("checkpoints/step-1"), target)
        .succeeded();
    assertThat(target.toFile().list())
        .containsExactlyInAnyOrder(
            ".zero4j-files", "config.json", "model.safetensors", "vocab.json");
    assertThat(vocabulary).hasContent("mine");
  }

  @Test
  void theModelMayBeALinkToAnotherFileSystem() throws IOException {
    Path memory = Path.of("/dev/shm");
    assumeTrue(Files.isWritable(memory));
    Path elsewhere = Files.createTempDirectory(memory, "zero4j-test-");
    try {
      Files.createSymbolicLink(Files.createDirectory(run).resolve("model"), elsewhere);
      train().succeeded();
      assertThat(elsewhere.resolve("model.safetensors")).exists();
    } finally {
      OwnedFiles.deleteScratch(elsewhere);
    }
  }

  @Test
  void whatWouldStopTheEndIsRefusedAtTheStart() throws IOException {
    write(checkpoints, "a file");
    train().refused("checkpoints", "is not a folder");
    Files.createSymbolicLink(model, root.resolve("unmounted"));
    train().refused("model", "is a link to nothing");
    assertThat(run.resolve("metrics.jsonl")).doesNotExist();
  }

  @Test
  void aMonitorsFileOfAnotherRunIsSetAside() throws IOException {
    Path theirs = write(root.resolve("csv/job/Train_Samples_lr.csv"), "step,lr\n4,0.5\n");
    train(
            "--set csv_monitor.enabled=true --set csv_monitor.job_name=job",
            Invocation.set("csv_monitor.output_path", root.resolve("csv")))
        .succeeded();
    assertThat(theirs.resolveSibling("Train_Samples_lr.csv.aside")).hasContent("step,lr\n4,0.5");
  }
}
