package io.zero4j.runtime.cluster;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.RunFailedException;
import java.io.IOException;
import java.net.Inet4Address;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.Proxy;
import java.net.ServerSocket;
import java.net.Socket;
import java.net.StandardProtocolFamily;
import java.net.UnknownHostException;
import java.nio.channels.ServerSocketChannel;
import java.time.Duration;
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Function;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Rank 0's listening socket, which admits each rank once and closes when all have come. */
final class Rendezvous implements AutoCloseable {
  private static final Logger LOG = LoggerFactory.getLogger(Rendezvous.class);
  private static final Duration RETRY = Duration.ofMillis(50);
  private static final int CONNECT_MILLIS = 5000;

  /** The most connections that are not ranks and may be open at once. */
  private static final int MOST_STRAYS = 256;

  private final MasterAddress masterAddress;
  private final ServerSocket server;
  private final String secret;
  private final int size;
  private final ControlServer controlServer;
  private final Set<Integer> admitted = new HashSet<>();

  /** Oldest first. */
  private final Set<Socket> greeting = new LinkedHashSet<>();

  private Rendezvous(
      MasterAddress masterAddress,
      ServerSocket server,
      String secret,
      int size,
      ControlServer controlServer) {
    this.masterAddress = masterAddress;
    this.server = server;
    this.secret = secret;
    this.size = size;
    this.controlServer = controlServer;
  }

  /** Starts to listen, and hands each admitted rank to {@code controlServer}. */
  static Rendezvous open(
      MasterAddress masterAddress, int size, ControlServer controlServer, Duration timeout) {
    MasterAddress.Invitation proposed =
        retry(
            masterAddress,
            timeout,
            () -> Optional.of(masterAddress.propose()),
            obstacle ->
                new RunFailedException(
                    "rank 0 was interrupted before it could listen (" + obstacle + ")"));
    try {
      ServerSocket server = bind(proposed.address(), size + MOST_STRAYS);
      Rendezvous rendezvous =
          new Rendezvous(masterAddress, server, proposed.secret(), size, controlServer);
      try {
        masterAddress.announce(
            new MasterAddress.Invitation(
                (InetSocketAddress) server.getLocalSocketAddress(), proposed.secret()));
      } catch (IOException | RuntimeException e) {
        server.close();
        throw e;
      }
      Thread.ofVirtual().name("zero4j-rendezvous").start(rendezvous::accept);
      return rendezvous;
    } catch (IOException e) {
      throw new BadInputException(
          "rank 0 cannot listen on %s (%s): set MASTER_ADDR to an address of rank 0's node, and MASTER_PORT to a free port"
              .formatted(masterAddress, e.getMessage()),
          e);
    }
  }

  private static ServerSocket bind(InetSocketAddress address, int backlog) throws IOException {
    InetAddress host = address.getAddress();
    boolean four = host instanceof Inet4Address && !host.isAnyLocalAddress();
    ServerSocket server =
        (four ? ServerSocketChannel.open(StandardProtocolFamily.INET) : ServerSocketChannel.open())
            .socket();
    try {
      server.setReuseAddress(true);
      server.bind(address, backlog);
      return server;
    } catch (IOException e) {
      server.close();
      throw e;
    }
  }

  private void accept() {
    while (!server.isClosed()) {
      try {
        Socket socket = server.accept();
        makeRoomFor(socket);
        Thread.ofVirtual().start(() -> greet(socket));
      } catch (IOException e) {
        LockSupport.parkNanos(RETRY.toNanos());
      }
    }
  }

  /** A rank that is pushed out by strays comes again. */
  private synchronized void makeRoomFor(Socket socket) {
    greeting.add(socket);
    if (server.isClosed()) {
      drop(socket);
    } else if (greeting.size() > size + MOST_STRAYS) {
      drop(greeting.iterator().next());
    }
  }

  private void greet(Socket socket) {
    try {
      Handshake handshake = new Handshake(socket, secret);
      settle(socket, handshake, handshake.challenge());
    } catch (IOException e) {
      LOG.debug("Dropped a connection from {}", socket.getRemoteSocketAddress(), e);
      drop(socket);
    }
  }

  private synchronized void settle(Socket socket, Handshake handshake, Handshake.Claim claim)
      throws IOException {
    Handshake.Answer answer = judge(claim);
    handshake.answer(answer);
    if (answer != Handshake.Answer.ADMITTED) {
      LOG.warn(
          "Turned away a process at {}: {}",
          socket.getRemoteSocketAddress(),
          refusal(answer, claim.size()));
      drop(socket);
      return;
    }
    ControlSocket connection = new ControlSocket(socket);
    greeting.remove(socket);
    admitted.add(claim.rank());
    if (admitted.size() == size) {
      close();
    }
    controlServer.add(claim.rank(), connection);
  }

  private Handshake.Answer judge(Handshake.Claim claim) {
    if (!claim.proven()) {
      return Handshake.Answer.OTHER_JOB;
    }
    if (claim.size() != size || claim.rank() < 0 || claim.rank() >= size) {
      return Handshake.Answer.WRONG_SIZE;
    }
    return admitted.contains(claim.rank())
        ? Handshake.Answer.RANK_TAKEN
        : Handshake.Answer.ADMITTED;
  }

  private synchronized void drop(Socket socket) {
    greeting.remove(socket);
    ControlSocket.closeQuietly(socket);
  }

  @Override
  public synchronized void close() {
    if (!server.isClosed()) {
      masterAddress.withdraw();
      ControlSocket.closeQuietly(server);
      List.copyOf(greeting).forEach(this::drop);
    }
  }

  /** Connects a rank, and tries again until rank 0 is there or {@code timeout} has passed. */
  static ControlSocket join(MasterAddress masterAddress, int rank, int size, Duration timeout) {
    return retry(
        masterAddress,
        timeout,
        () -> {
          Optional<MasterAddress.Invitation> invitation = masterAddress.find();
          return invitation.isEmpty()
              ? Optional.empty()
              : Optional.of(requestEntry(invitation.get(), rank, size));
        },
        obstacle ->
            new RunFailedException(
                "rank %d did not reach rank 0 on %s within %s (%s): see that rank 0 runs, and that MASTER_ADDR means the same address on every node"
                    .formatted(rank, masterAddress, ControlClient.seconds(timeout), obstacle)));
  }

  private interface Attempt<T> {
    Optional<T> make() throws IOException;
  }

  /** A name that is unknown is tried again too: Kubernetes enters a pod only once it is ready. */
  private static <T> T retry(
      MasterAddress masterAddress,
      Duration timeout,
      Attempt<T> attempt,
      Function<String, RunFailedException> failure) {
    long start = System.nanoTime();
    IOException obstacle = null;
    do {
      try {
        Optional<T> result = attempt.make();
        if (result.isPresent()) {
          return result.get();
        }
      } catch (IOException e) {
        if (e instanceof UnknownHostException && obstacle == null) {
          LOG.warn(
              "The host of {} is unknown so far: waiting up to {} for its name. If it is misspelt, stop, and correct MASTER_ADDR",
              masterAddress,
              ControlClient.seconds(timeout));
        }
        obstacle = e;
      }
      LockSupport.parkNanos(RETRY.toNanos());
    } while (System.nanoTime() - start < timeout.toNanos()
        && !Thread.currentThread().isInterrupted());
    if (obstacle instanceof UnknownHostException && !Thread.currentThread().isInterrupted()) {
      throw new BadInputException(
          "the host of %s is still unknown after %s: set MASTER_ADDR to an address of rank 0's node"
              .formatted(masterAddress, ControlClient.seconds(timeout)),
          obstacle);
    }
    throw failure.apply(
        obstacle == null ? "it has not started" : String.valueOf(obstacle.getMessage()));
  }

  private static ControlSocket requestEntry(MasterAddress.Invitation invitation, int rank, int size)
      throws IOException {
    Socket socket = new Socket(Proxy.NO_PROXY);
    try {
      socket.connect(invitation.address(), CONNECT_MILLIS);
      Handshake.Answer answer = new Handshake(socket, invitation.secret()).ask(rank, size);
      if (answer != Handshake.Answer.ADMITTED) {
        throw new BadInputException(
            "rank 0 on %s turned rank %d away: %s"
                .formatted(invitation, rank, refusal(answer, size)));
      }
      return new ControlSocket(socket);
    } catch (IOException | RuntimeException e) {
      socket.close();
      throw e;
    }
  }

  /** The cause and the cure, for a newcomer whose job has {@code size} ranks. */
  private static String refusal(Handshake.Answer answer, int size) {
    return switch (answer) {
      case ADMITTED -> throw new IllegalArgumentException("it was admitted");
      case OTHER_JOB ->
          "they belong to different jobs; give each job its own MASTER_PORT. If they are one job, its ranks differ in %1$s, or else in their user, working folder, command line or Slurm job, which tell jobs apart where the launcher gives no id: give them all the same %1$s"
              .formatted(LaunchEnvironment.SECRET);
      case WRONG_SIZE ->
          "rank 0's job does not have "
              + size
              + " ranks; give each job its own MASTER_PORT, and its ranks one WORLD_SIZE";
      case RANK_TAKEN ->
          "another process is that rank; give each job its own MASTER_PORT, and each process its own RANK";
    };
  }
}
