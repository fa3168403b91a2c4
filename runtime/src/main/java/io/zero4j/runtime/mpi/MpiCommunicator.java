package io.zero4j.runtime.mpi;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.comm.Collective;
import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.comm.Group;
import io.zero4j.runtime.comm.SilentCommunicator;
import io.zero4j.runtime.comm.Transfer;
import io.zero4j.runtime.device.ControlChannel;
import io.zero4j.runtime.host.CounterRng;
import io.zero4j.runtime.host.OrderedSum;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;

/**
 * Collectives among CPU processes. MPI moves the bytes, and the sums are made here, in fp32 and in
 * rank order: MPI has no bf16, and its order of adding depends on the machine. So processes give
 * the same bits as threads.
 */
public final class MpiCommunicator implements Communicator {
  private static final String ALL_GATHER = "MPI_Iallgather";
  private static final String ALL_TO_ALL = "MPI_Ialltoall";
  private static final int SIGNATURE_BYTES = 512;

  private final Mpi mpi;
  private final ControlChannel controlChannel;
  private final MpiChannel channel;
  private final Group group;
  private final OrderedSum sum = new OrderedSum();
  private boolean closed;

  private MpiCommunicator(
      Mpi mpi, ControlChannel controlChannel, MemorySegment handle, Group group) {
    this.mpi = mpi;
    this.controlChannel = controlChannel;
    this.channel = MpiChannel.of(handle, group.size());
    this.group = group;
  }

  /** Starts MPI in a process that its launcher has placed in {@code world}. Closing ends MPI. */
  public static Communicator world(Group world, ControlChannel controlChannel) {
    Mpi mpi = Mpi.start(controlChannel);
    Group seen = Group.world(mpi.ask("MPI_Comm_rank"), mpi.ask("MPI_Comm_size"));
    if (!seen.equals(world)) {
      throw new BadInputException(
          "the launcher made this process rank %d of %d, but Open MPI sees rank %d of %d: use the mpirun of the same Open MPI, or srun --mpi=pmix"
              .formatted(world.index(), world.size(), seen.index(), seen.size()));
    }
    return new MpiCommunicator(mpi, controlChannel, mpi.world(), world);
  }

  @Override
  public Group group() {
    return group;
  }

  @Override
  public Communicator split(int partSize, int partStride, int maxMultiprocessors) {
    Group part = group.part(partSize, partStride);
    if (partSize == 1) {
      return new SilentCommunicator(part);
    }
    try (ControlChannel.Wait wait = controlChannel.begin("a new communicator")) {
      checkSame("a split into parts of " + partSize + " with stride " + partStride, wait);
    }
    return new MpiCommunicator(
        mpi, controlChannel, mpi.split(channel.handle(), part.first(), part.index()), part);
  }

  @Override
  public void perform(Collective collective, long nativeStream) {
    try (ControlChannel.Wait wait = controlChannel.begin("the " + collective.name())) {
      checkSame(collective.signature(), wait);
      collective.transfers().forEach(transfer -> transfer(transfer, wait));
    }
  }

  /** MPI would match collectives of one size whatever they mean, and hang on others. */
  private void checkSame(String signature, ControlChannel.Wait wait) {
    controlChannel.check();
    long key = CounterRng.key(0, signature);
    channel.out().set(ValueLayout.JAVA_LONG, 0, key);
    mpi.exchange(ALL_GATHER, channel, Long.BYTES, wait);
    for (int member = 1; member < size(); member++) {
      if (channel.in().getAtIndex(ValueLayout.JAVA_LONG, member)
          != channel.in().get(ValueLayout.JAVA_LONG, 0)) {
        byte[] text = Arrays.copyOf(signature.getBytes(StandardCharsets.UTF_8), SIGNATURE_BYTES);
        text[SIGNATURE_BYTES - 1] = 0;
        channel.out().copyFrom(MemorySegment.ofArray(text));
        mpi.exchange(ALL_GATHER, channel, SIGNATURE_BYTES, wait);
        throw controlChannel.fail(
            Collective.outOfStep(signatureOf(0) + " where " + signatureOf(member)));
      }
    }
  }

  private String signatureOf(int member) {
    return "rank "
        + group.worldRank(member)
        + " has "
        + channel.in().getString((long) member * SIGNATURE_BYTES);
  }

  private void transfer(Transfer transfer, ControlChannel.Wait wait) {
    Buffer send = transfer.send();
    Buffer receive = transfer.receive();
    long slice =
        switch (transfer.kind()) {
          case ALL_GATHER, BROADCAST -> send.elements();
          case REDUCE_SCATTER, ALL_TO_ALL, ALL_REDUCE -> Math.ceilDiv(send.elements(), size());
        };
    long most = channel.roundBytes(size()) / send.type().bytes();
    for (long at = 0; at < slice; at += most) {
      Round round = new Round(send.type(), slice, at, Math.min(most, slice - at), wait);
      switch (transfer.kind()) {
        case ALL_GATHER -> {
          round.staged(channel.out(), 0).segment().copyFrom(send.slice(at, round.count).segment());
          round.gatherInto(receive);
        }
        case ALL_TO_ALL -> {
          round.scatter(send);
          round.unpack(receive);
        }
        case REDUCE_SCATTER -> round.reduce(send, receive.slice(at, round.count));
        case ALL_REDUCE -> {
          round.reduce(send, round.staged(channel.out(), 0));
          round.gatherInto(receive);
        }
        case BROADCAST -> round.broadcast(transfer);
      }
    }
  }

  /** The elements from {@code at} to {@code at + count} of every member's slice. */
  private final class Round {
    private final DataType type;
    private final long slice;
    private final long at;
    private final long count;
    private final ControlChannel.Wait wait;

    Round(DataType type, long slice, long at, long count, ControlChannel.Wait wait) {
      this.type = type;
      this.slice = slice;
      this.at = at;
      this.count = count;
      this.wait = wait;
    }

    private int bytes() {
      return Math.toIntExact(count * type.bytes());
    }

    Buffer staged(MemorySegment memory, int member) {
      return Buffer.wrap(memory.asSlice((long) member * bytes(), bytes()), type);
    }

    /** Short or empty where an all-reduce does not divide evenly. */
    private MemorySegment part(Buffer whole, int member) {
      long first = Math.min(whole.elements(), member * slice + at);
      return whole.slice(first, Math.min(count, whole.elements() - first)).segment();
    }

    void scatter(Buffer whole) {
      for (int member = 0; member < size(); member++) {
        staged(channel.out(), member).segment().copyFrom(part(whole, member));
      }
      mpi.exchange(ALL_TO_ALL, channel, bytes(), wait);
    }

    void reduce(Buffer whole, Buffer result) {
      scatter(whole);
      sum.add(
          IntStream.range(0, size()).mapToObj(member -> staged(channel.in(), member)).toList(),
          List.of(result));
    }

    void gatherInto(Buffer whole) {
      mpi.exchange(ALL_GATHER, channel, bytes(), wait);
      unpack(whole);
    }

    void unpack(Buffer whole) {
      for (int member = 0; member < size(); member++) {
        MemorySegment part = part(whole, member);
        part.copyFrom(channel.in().asSlice((long) member * bytes(), part.byteSize()));
      }
    }

    void broadcast(Transfer transfer) {
      MemorySegment passing = staged(channel.in(), 0).segment();
      if (rank() == transfer.root()) {
        passing.copyFrom(part(transfer.send(), 0));
      }
      mpi.broadcast(channel, bytes(), transfer.root(), wait);
      part(transfer.receive(), 0).copyFrom(passing);
    }
  }

  @Override
  public void check() {
    controlChannel.check();
  }

  @Override
  public void abort(Throwable cause) {
    controlChannel.fail(cause);
  }

  @Override
  public void close() {
    if (closed) {
      return;
    }
    closed = true;
    try {
      controlChannel.check();
    } catch (RunFailedException failed) {
      return; // MPI may still write to the channel, and would wait for ranks that are gone.
    }
    if (channel.handle().equals(mpi.world())) {
      mpi.finish();
    } else {
      mpi.free(channel.handle());
    }
    channel.arena().close();
  }
}
