package io.zero4j.runtime.cluster;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.host.CounterRng;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.UnknownHostException;
import java.nio.file.Files;
import java.nio.file.LinkOption;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.nio.file.attribute.PosixFileAttributes;
import java.nio.file.attribute.PosixFilePermission;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.Optional;
import java.util.Set;
import java.util.UUID;
import java.util.regex.Pattern;

/** Where rank 0 listens, and how the others learn of it. */
sealed interface MasterAddress {
  /** What a rank needs in order to be admitted. */
  record Invitation(InetSocketAddress address, String secret) {
    @Override
    public String toString() {
      return address.getHostString() + ":" + address.getPort();
    }
  }

  /** What rank 0 listens on; port 0 stands for any. */
  Invitation propose() throws UnknownHostException;

  /** Tells the others where rank 0 now listens. */
  default void announce(Invitation invitation) throws IOException {}

  /** Empty while rank 0 has not announced itself. */
  Optional<Invitation> find() throws IOException;

  /** Takes the announcement back. */
  default void withdraw() {}

  /** Looks a host name up. */
  interface Resolver {
    InetAddress resolve(String host) throws UnknownHostException;
  }

  /**
   * An address that the user or the launcher gave.
   *
   * @param onOneNode whether the launcher says that no rank is on another node
   */
  record Named(String host, int port, String secret, boolean onOneNode, Resolver resolver)
      implements MasterAddress {
    private static final Pattern LOOPBACK =
        Pattern.compile("(?i)(ip6-)?localhost(\\..*)?|127\\.[\\d.]+|.*:.*");

    /**
     * Debian resolves a node's own name to 127.0.1.1, which is not what the name means to the other
     * nodes. Which of this node's addresses it means to them cannot be known here.
     */
    @Override
    public Invitation propose() throws UnknownHostException {
      InetAddress address = resolver.resolve(host);
      boolean hidden = address.isLoopbackAddress() && !LOOPBACK.matcher(host).matches();
      return new Invitation(
          hidden && !onOneNode ? new InetSocketAddress(port) : new InetSocketAddress(address, port),
          secret);
    }

    @Override
    public Optional<Invitation> find() throws UnknownHostException {
      return Optional.of(
          new Invitation(new InetSocketAddress(resolver.resolve(host), port), secret));
    }

    @Override
    public String toString() {
      return host + ":" + port;
    }
  }

  /**
   * A free port on loopback. Its number and a fresh secret pass through a file that only this user
   * can read, so jobs on one machine neither collide nor admit another user's process.
   */
  record Local(String jobId, String secret) implements MasterAddress {
    private static final Set<PosixFilePermission> PRIVATE =
        PosixFilePermissions.fromString("rwx------");

    @Override
    public Invitation propose() {
      return invitation(0, UUID.randomUUID().toString());
    }

    private Invitation invitation(int port, String fresh) {
      return new Invitation(
          new InetSocketAddress(InetAddress.getLoopbackAddress(), port), fresh + secret);
    }

    @Override
    public void announce(Invitation invitation) throws IOException {
      Path file = file();
      String fresh =
          invitation.secret().substring(0, invitation.secret().length() - secret.length());
      Path temporary = Files.createTempFile(file.getParent(), "draft", "");
      Files.writeString(temporary, invitation.address().getPort() + " " + fresh);
      Files.move(temporary, file, StandardCopyOption.ATOMIC_MOVE);
    }

    @Override
    public Optional<Invitation> find() throws IOException {
      try {
        String[] words = Files.readString(file()).split(" ", 2);
        return Optional.of(invitation(Integer.parseInt(words[0]), words[1]));
      } catch (NoSuchFileException e) {
        return Optional.empty();
      }
    }

    @Override
    public void withdraw() {
      try {
        Files.deleteIfExists(file());
      } catch (IOException e) {
        // It names a port that is closed, and the next job of this id replaces it.
      }
    }

    private Path file() throws IOException {
      Object user = Files.getAttribute(Path.of("/proc/self"), "unix:uid");
      Path folder = Path.of(System.getProperty("java.io.tmpdir"), "zero4j-meetings-" + user);
      Files.createDirectories(folder, PosixFilePermissions.asFileAttribute(PRIVATE));
      PosixFileAttributes found =
          Files.readAttributes(folder, PosixFileAttributes.class, LinkOption.NOFOLLOW_LINKS);
      if (!found.permissions().equals(PRIVATE)
          || !Files.getAttribute(folder, "unix:uid").equals(user)) {
        throw new BadInputException(
            folder
                + " is not this user's private folder: remove it, or choose another place with -Djava.io.tmpdir");
      }
      return folder.resolve(Long.toHexString(CounterRng.key(0, jobId)));
    }

    @Override
    public String toString() {
      return "loopback";
    }
  }
}
