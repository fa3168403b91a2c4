package io.zero4j.graph.mesh;

import io.zero4j.graph.NodeContext;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.comm.Collective;
import io.zero4j.runtime.comm.Transfer;
import io.zero4j.sharding.mesh.MeshAxis;
import java.util.List;
import java.util.function.BiFunction;
import java.util.stream.IntStream;

/**
 * Collectives on activations. Each sample is a transfer of its own in one group call, so that what
 * arrives is laid out sample by sample, as every node takes it, without a copy.
 */
final class SampleCollectives {
  private SampleCollectives() {}

  static void allGather(NodeContext context, MeshAxis axis, Buffer part, Buffer whole) {
    launch(context, axis, "gather of tokens", part, whole, Transfer::allGather);
  }

  static void reduceScatter(NodeContext context, MeshAxis axis, Buffer whole, Buffer part) {
    launch(context, axis, "sum of tokens", whole, part, Transfer::reduceScatter);
  }

  static void allToAll(NodeContext context, MeshAxis axis, Buffer send, Buffer receive) {
    launch(context, axis, "exchange of heads", send, receive, Transfer::allToAll);
  }

  private static void launch(
      NodeContext context,
      MeshAxis axis,
      String name,
      Buffer send,
      Buffer receive,
      BiFunction<Buffer, Buffer, Transfer> transfer) {
    long sent = send.elements() / context.batch();
    long received = receive.elements() / context.batch();
    List<Transfer> transfers =
        IntStream.range(0, context.batch())
            .mapToObj(
                sample ->
                    transfer.apply(
                        send.slice(sample * sent, sent),
                        receive.slice(sample * received, received)))
            .toList();
    context.launch(new Collective(context.communicator(axis), name, transfers));
  }
}
