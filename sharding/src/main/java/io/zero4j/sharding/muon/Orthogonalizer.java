package io.zero4j.sharding.muon;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.comm.Collective;
import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.comm.Transfer;
import io.zero4j.runtime.host.CounterRng;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.op.Convert;
import io.zero4j.runtime.op.Copy;
import io.zero4j.runtime.op.Op;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.component.Wiring;
import io.zero4j.sharding.layout.Segment;
import io.zero4j.sharding.optim.MuonMomentum;
import io.zero4j.sharding.optim.OptimizerGroups;
import io.zero4j.sharding.optim.UpdateInputs;
import io.zero4j.sharding.schedule.Lane;
import io.zero4j.sharding.settings.StateTypes;
import io.zero4j.sharding.store.Store;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Optional;
import java.util.stream.Gatherers;
import org.jspecify.annotations.Nullable;

/**
 * Replaces the gradient of each of Muon's matrices by its orthogonalized momentum, at the end of a
 * step. What is left of the update is elementwise, and lags like any other.
 *
 * <p>It works in rounds, in each of which every rank of the world has one {@link MatrixShare}. An
 * all-to-all within the shard group brings it the pieces, another takes the results back, and
 * replicas then broadcast theirs to each other. A rank's momentum stays where it is.
 */
public final class Orthogonalizer {
  /** This rank's shard of a trainable segment. */
  public record Holding(Segment segment, Store.TrainedShard shard) {}

  /**
   * Shares in the order of the ranks that take them.
   *
   * @param message the room for what one rank sends another, in elements
   */
  private record Round(List<MatrixShare> shares, long message) {}

  private final Wiring wiring;
  private final UpdateInputs inputs;
  private final Communicator members;
  private final Communicator replicas;
  private final List<Round> rounds;
  private final NewtonSchulz iteration;
  private final Buffer sendBuffer;
  private final Buffer receiveBuffer;

  /** Where a matrix that lies on several ranks is put together. */
  private final Buffer assembled;

  private Orthogonalizer(Wiring wiring, UpdateInputs inputs, List<MatrixShare> segments) {
    this.wiring = wiring;
    this.inputs = inputs;
    members = wiring.reduce().shard();
    replicas = wiring.reduce().replica();
    int ranks = members.size() * replicas.size();
    rounds =
        segments.stream()
            .flatMap(all -> all.cut(Math.ceilDiv(ranks, segments.size())))
            .sorted(Comparator.comparingLong(share -> -share.elements()))
            .gather(Gatherers.windowFixed(ranks))
            .map(
                shares ->
                    new Round(
                        shares,
                        shares.stream().mapToLong(MatrixShare::longestMessage).max().orElseThrow()))
            .toList();
    List<Parameter> matrices =
        segments.stream()
            .flatMap(all -> all.matrices().stream())
            .map(Segment.Entry::parameter)
            .toList();
    DataType compute = wiring.precision().compute();
    iteration = new NewtonSchulz(wiring.arena(), compute, matrices);
    // Until it is normalized, a direction is too small for fp16.
    DataType type = compute == DataType.FP16 ? DataType.BF16 : compute;
    long room = members.size() * rounds.stream().mapToLong(Round::message).max().orElseThrow();
    long largest = matrices.stream().mapToLong(Parameter::elements).max().orElseThrow();
    sendBuffer = wiring.reserveOnWire(Category.BUFFERS, type, room);
    receiveBuffer = wiring.reserveOnWire(Category.BUFFERS, type, ranks > 1 ? room : 0);
    assembled = wiring.arena().reserve(Category.BUFFERS, type, members.size() > 1 ? largest : 0);
    if (members.size() > 1) {
      members.connectPairs();
    }
  }

  /** Reserves its memory, if the optimizer is Muon. All ranks call this together. */
  public static Optional<Orthogonalizer> of(
      Wiring wiring, UpdateInputs inputs, List<Holding> holdings) {
    OptimizerGroups groups = inputs.groups();
    List<MatrixShare> segments =
        holdings.stream()
            .map(
                holding ->
                    new MatrixShare(
                        holding.segment,
                        holding.shard,
                        holding.segment.entries().stream()
                            .filter(
                                each -> groups.get(groups.of(each.parameter())).orthogonalized())
                            .toList()))
            .filter(share -> !share.matrices().isEmpty())
            .toList();
    return segments.isEmpty()
        ? Optional.empty()
        : Optional.of(new Orthogonalizer(wiring, inputs, segments));
  }

  /** Issues all rounds, after the step's decision. */
  public void issue() {
    rounds.forEach(this::issue);
  }

  private void issue(Round round) {
    Buffer sent = sendBuffer.slice(0, members.size() * round.message);
    Buffer received = members.size() > 1 ? receiveBuffer.slice(0, sent.elements()) : sent;
    for (int owner = 0; owner < round.shares.size(); owner++) {
      boolean here = owner / members.size() == replicas.rank();
      moveMomentum(round.shares.get(owner), here ? message(sent, owner) : null);
    }
    exchange("momentum for Muon", sent, received);
    int own = replicas.rank() * members.size() + members.rank();
    if (own < round.shares.size()) {
      MatrixShare share = round.shares.get(own);
      for (int matrix = 0; matrix < share.matrices().size(); matrix++) {
        orthogonalize(share, matrix, received);
      }
    }
    exchange("updates of Muon", received, sent);
    Buffer results = replicas.size() > 1 ? receiveBuffer.slice(0, sent.elements()) : sent;
    for (int owner = 0; owner < round.shares.size(); owner++) {
      if (replicas.size() > 1 && owner % members.size() == 0) {
        int root = owner / members.size();
        if (root == replicas.rank()) {
          onWire(new Copy(sent, results));
        }
        onWire(new Collective(replicas, "updates of Muon", Transfer.broadcast(results, root)));
      }
      deliver(round.shares.get(owner), message(results, owner).as(wiring.precision().compute()));
    }
  }

  /** The part of a box that belongs to a rank of the world. */
  private Buffer message(Buffer box, int rank) {
    long length = box.elements() / members.size();
    return box.slice(rank % members.size() * length, length);
  }

  private void exchange(String name, Buffer from, Buffer to) {
    if (members.size() > 1) {
      onWire(new Collective(members, name, Transfer.allToAll(from, to)));
    }
  }

  private void onWire(Op op) {
    wiring.lanes().issue(Lane.REDUCE, op);
  }

  /** Work on this rank's piece of a matrix, which starts at {@code offset} in its message. */
  private interface PieceWork {
    void run(Parameter matrix, Segment.Piece piece, Buffer gradients, long offset);
  }

  private void forOwnPieces(MatrixShare share, PieceWork work) {
    if (share.offset(share.matrices().size(), members.rank()) == 0) {
      return;
    }
    share
        .shard()
        .withGradients(
            true,
            gradients -> {
              for (int matrix = 0; matrix < share.matrices().size(); matrix++) {
                Segment.Entry entry = share.matrices().get(matrix);
                Segment.Piece piece = share.segment().piece(entry, members.rank());
                if (piece.count() > 0) {
                  work.run(
                      entry.parameter(),
                      piece,
                      gradients.slice(piece.inShard(), piece.count()),
                      share.offset(matrix, members.rank()));
                }
              }
            });
  }

  private void moveMomentum(MatrixShare share, @Nullable Buffer message) {
    StateTypes types = wiring.precision().state();
    float decay = (float) wiring.settings().optimizer().muon().orElseThrow().momentum();
    forOwnPieces(
        share,
        (matrix, piece, gradients, offset) ->
            share
                .shard()
                .withMomentum(
                    piece.inShard(),
                    piece.count(),
                    (momentum, at) ->
                        onWire(
                            new MuonMomentum(
                                decay,
                                inputs.stepFactor(),
                                gradients.slice(at, momentum.elements()),
                                momentum,
                                message == null
                                    ? null
                                    : message.slice(offset + at, momentum.elements()),
                                types.moments() == DataType.FP32
                                    ? null
                                    : inputs.rounding(
                                        CounterRng.key(types.seed(), matrix.name()),
                                        piece.inParameter() + at)))));
  }

  private void deliver(MatrixShare share, Buffer message) {
    forOwnPieces(
        share,
        (_, piece, gradients, offset) ->
            onWire(new Convert(message.slice(offset, piece.count()), gradients, false)));
  }

  /** Overwrites the pieces of one matrix in the members' messages. */
  private void orthogonalize(MatrixShare share, int matrix, Buffer messages) {
    Segment.Entry entry = share.matrices().get(matrix);
    long elements = entry.parameter().elements();
    List<Copy> pieces = new ArrayList<>();
    Buffer whole = null;
    for (int member = 0; member < members.size(); member++) {
      Segment.Piece piece = share.segment().piece(entry, member);
      if (piece.count() > 0) {
        Buffer place = message(messages, member).slice(share.offset(matrix, member), piece.count());
        if (piece.count() == elements) {
          whole = place;
        } else {
          pieces.add(new Copy(place, assembled.slice(piece.inParameter(), piece.count())));
        }
      }
    }
    List<Op> ops = new ArrayList<>(pieces);
    ops.addAll(
        iteration.ops(entry.parameter(), whole != null ? whole : assembled.slice(0, elements)));
    pieces.forEach(piece -> ops.add(new Copy(piece.to(), piece.from())));
    ops.forEach(op -> wiring.lanes().issue(Lane.COMPUTE, op));
  }
}
