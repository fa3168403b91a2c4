package io.zero4j.trainer.data;

import io.zero4j.runtime.BadInputException;
import io.zero4j.trainer.output.ByteProgress;
import java.io.BufferedOutputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.channels.FileChannel;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.nio.file.attribute.BasicFileAttributes;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.HexFormat;
import java.util.List;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * The ids of text and records, made once. An entry is named after all that decides its ids, and
 * counts only once a last file vouches for the sizes of the others.
 */
final class TokenCache {
  private static final Logger LOG = LoggerFactory.getLogger(TokenCache.class);

  /** Changes whenever the same files would give other ids. */
  private static final int VERSION = 1;

  /** An entry's files. The index holds big-endian 64-bit positions. */
  record Entry(Path ids, Path index, Path sizes) {
    private String measure() {
      return ids.toFile().length() + " " + index.toFile().length() + "\n";
    }

    private boolean isWhole() throws IOException {
      return Files.exists(sizes)
          && Files.exists(ids)
          && Files.exists(index)
          && Files.readString(sizes, StandardCharsets.ISO_8859_1).equals(measure());
    }
  }

  private final Path folder;
  private final Tokenizing tokenizing;
  private final int vocabulary;

  TokenCache(Path folder, Tokenizing tokenizing, int vocabulary) {
    this.folder = folder;
    this.tokenizing = tokenizing;
    this.vocabulary = vocabulary;
  }

  /** Finds or makes the entry of some files. */
  Entry of(DataFiles data) {
    String name =
        digest(
            VERSION
                + " "
                + vocabulary
                + " "
                + tokenizing.fingerprint()
                + data.files().stream().map(TokenCache::identity).toList());
    Entry entry =
        new Entry(
            folder.resolve(name + ".ids"),
            folder.resolve(name + ".index"),
            folder.resolve(name + ".sizes"));
    try {
      if (!entry.isWhole()) {
        Files.createDirectories(folder);
        makeAlone(data, entry, folder.resolve(name + ".lock"));
      }
      return entry;
    } catch (IOException e) {
      throw new BadInputException(
          "the token ids cannot be written to %s (%s): set data.cache to a folder that has room"
              .formatted(folder, e),
          e);
    }
  }

  /** Processes of one job leave the work to the first. Its lock ends with it, however it ends. */
  private void makeAlone(DataFiles data, Entry entry, Path lock) throws IOException {
    synchronized (TokenCache.class) {
      try (FileChannel channel =
          FileChannel.open(lock, StandardOpenOption.CREATE, StandardOpenOption.WRITE)) {
        if (channel.tryLock() == null) {
          LOG.info("Waiting for another process, which is tokenizing {}", data.path());
          channel.lock();
        }
        if (!entry.isWhole()) {
          make(data, entry);
        }
      }
    }
  }

  private void make(DataFiles data, Entry entry) throws IOException {
    discard(entry);
    try (FileOutputStream idFile = new FileOutputStream(entry.ids.toFile());
        FileOutputStream indexFile = new FileOutputStream(entry.index.toFile());
        ByteProgress progress = new ByteProgress("Tokenizing", data.bytes())) {
      OutputStream ids = new BufferedOutputStream(idFile);
      OutputStream index = new BufferedOutputStream(indexFile);
      IdWriter out = new IdWriter(tokenizing.codec(), vocabulary, ids, index);
      for (Path file : data.files()) {
        try (InputStream text = CleanText.open(file, progress::add)) {
          tokenizing.write(file, text, file.equals(data.files().getFirst()), out);
        } catch (IOException e) {
          throw new BadInputException(
              "%s cannot be tokenized (%s): check that it is readable and complete, and that %s has room"
                  .formatted(file, e, folder),
              e);
        }
      }
      out.finish();
      ids.flush();
      index.flush();
      idFile.getFD().sync();
      indexFile.getFD().sync();
    } catch (IOException | RuntimeException e) {
      discard(entry);
      throw e;
    }
    Files.writeString(entry.sizes, entry.measure());
  }

  private static void discard(Entry entry) throws IOException {
    for (Path file : List.of(entry.sizes, entry.ids, entry.index)) {
      Files.deleteIfExists(file);
    }
  }

  private static String identity(Path file) {
    try {
      BasicFileAttributes attributes = Files.readAttributes(file, BasicFileAttributes.class);
      // The time of the last change, unlike that of the last write, cannot be set back by a copy.
      Object changed =
          file.getFileSystem().supportedFileAttributeViews().contains("unix")
              ? Files.getAttribute(file, "unix:ctime")
              : "";
      return file.toRealPath()
          + " "
          + attributes.size()
          + " "
          + attributes.lastModifiedTime()
          + " "
          + changed;
    } catch (IOException e) {
      throw DataFiles.unreadable(file, e);
    }
  }

  static String digest(String text) {
    try {
      return HexFormat.of()
          .formatHex(
              MessageDigest.getInstance("SHA-256").digest(text.getBytes(StandardCharsets.UTF_8)),
              0,
              16);
    } catch (NoSuchAlgorithmException e) {
      throw new IllegalStateException("every JDK has SHA-256", e);
    }
  }
}
