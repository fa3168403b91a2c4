package io.zero4j.cuda;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.bytedeco.cuda.global.cudnn.CUDNN_TYPE_BACKEND_DESCRIPTOR;
import static org.bytedeco.cuda.global.cudnn.CUDNN_TYPE_BOOLEAN;
import static org.bytedeco.cuda.global.cudnn.CUDNN_TYPE_CHAR;
import static org.bytedeco.cuda.global.cudnn.CUDNN_TYPE_DOUBLE;
import static org.bytedeco.cuda.global.cudnn.CUDNN_TYPE_HANDLE;
import static org.bytedeco.cuda.global.cudnn.CUDNN_TYPE_INT64;
import static org.bytedeco.cuda.global.cudnn.CUDNN_TYPE_VOID_PTR;
import static org.bytedeco.cuda.global.cudnn.cudnnBackendCreateDescriptor;
import static org.bytedeco.cuda.global.cudnn.cudnnBackendDestroyDescriptor;
import static org.bytedeco.cuda.global.cudnn.cudnnBackendExecute;
import static org.bytedeco.cuda.global.cudnn.cudnnBackendFinalize;
import static org.bytedeco.cuda.global.cudnn.cudnnBackendGetAttribute;
import static org.bytedeco.cuda.global.cudnn.cudnnBackendSetAttribute;
import static org.bytedeco.cuda.global.cudnn.cudnnCreate;
import static org.bytedeco.cuda.global.cudnn.cudnnDestroy;
import static org.bytedeco.cuda.global.cudnn.cudnnSetStream;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.UUID;
import org.bytedeco.cuda.cudart.CUstream_st;
import org.bytedeco.cuda.cudnn.cudnnBackendDescriptor_t;
import org.bytedeco.cuda.cudnn.cudnnContext;
import org.jspecify.annotations.Nullable;

/**
 * A cuDNN handle. Descriptors refer to each other and to host memory, so all live until it closes.
 */
final class Cudnn implements AutoCloseable {
  private final cudnnContext handle = new cudnnContext();
  private final Arena memory = Arena.ofAuto();
  private final List<Descriptor> descriptors = new ArrayList<>();
  private @Nullable CudaStream current;

  Cudnn() {
    Status.cudnn(cudnnCreate(handle), "cudnnCreate");
  }

  Descriptor describe(int type) {
    Descriptor descriptor = new Descriptor(type);
    descriptors.add(descriptor);
    return descriptor;
  }

  /** The host address of a constant, aligned as every tensor is. */
  long constant(int bits) {
    MemorySegment cell = memory.allocate(16, 16);
    cell.set(ValueLayout.JAVA_INT, 0, bits);
    return cell.address();
  }

  void use(CudaStream stream) {
    if (!stream.equals(current)) {
      Status.cudnn(cudnnSetStream(handle, stream.handle()), "cudnnSetStream");
      current = stream;
    }
  }

  /** Turns to the default stream if the last one used is closed, since planning may look at it. */
  void leaveClosedStream() {
    if (current != null && current.isClosed()) {
      Status.cudnn(cudnnSetStream(handle, new CUstream_st()), "cudnnSetStream");
      current = null;
    }
  }

  void execute(Descriptor plan, Descriptor pack, CudaStream stream) {
    use(stream);
    Status.cudnn(cudnnBackendExecute(handle, plan.raw, pack.raw), "cudnnBackendExecute");
  }

  @Override
  public void close() {
    descriptors
        .reversed()
        .forEach(
            each ->
                Status.freed(
                    cudnnBackendDestroyDescriptor(each.raw), "cudnnBackendDestroyDescriptor"));
    Status.freed(cudnnDestroy(handle), "cudnnDestroy");
  }

  /** A backend descriptor: its attributes are set, and then it is finished. */
  final class Descriptor {
    private final cudnnBackendDescriptor_t raw = new cudnnBackendDescriptor_t();
    private final int type;

    /** All that was set, but addresses. */
    private final List<String> attributes = new ArrayList<>();

    private Descriptor(int type) {
      this.type = type;
      Status.cudnn(
          cudnnBackendCreateDescriptor(type, raw), "cudnnBackendCreateDescriptor of type " + type);
    }

    Descriptor code(int name, int valueType, int value) {
      attributes.add(name + "=" + value);
      return set(name, valueType, 1, memory.allocateFrom(JAVA_INT, value));
    }

    Descriptor flag(int name, boolean on) {
      attributes.add(name + "=" + on);
      return set(name, CUDNN_TYPE_BOOLEAN, 1, memory.allocateFrom(JAVA_LONG, on ? 1L : 0L));
    }

    Descriptor longs(int name, long... values) {
      attributes.add(name + "=" + Arrays.toString(values));
      return words(name, CUDNN_TYPE_INT64, values);
    }

    Descriptor number(int name, double value) {
      attributes.add(name + "=" + value);
      return words(name, CUDNN_TYPE_DOUBLE, Double.doubleToRawLongBits(value));
    }

    Descriptor pointers(int name, long... addresses) {
      return words(name, CUDNN_TYPE_VOID_PTR, addresses);
    }

    Descriptor refer(int name, Descriptor... others) {
      attributes.add(name + "=" + Arrays.stream(others).map(Descriptor::fingerprint).toList());
      return words(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, addresses(others));
    }

    Descriptor text(int name, byte[] characters) {
      return set(
          name, CUDNN_TYPE_CHAR, characters.length, memory.allocateFrom(JAVA_BYTE, characters));
    }

    Descriptor handle(int name) {
      return words(name, CUDNN_TYPE_HANDLE, handle.address());
    }

    Descriptor finish() {
      Status.cudnn(cudnnBackendFinalize(raw), "cudnnBackendFinalize of type " + type);
      return this;
    }

    /** Equal, in any process, for descriptors that were described alike. */
    String fingerprint() {
      return UUID.nameUUIDFromBytes(
              (type + " " + attributes.stream().sorted().toList()).getBytes(UTF_8))
          .toString();
    }

    long getLong(int name) {
      MemorySegment value = memory.allocate(JAVA_LONG);
      get(name, CUDNN_TYPE_INT64, 1, value);
      return value.get(JAVA_LONG, 0);
    }

    byte[] getText(int name) {
      int length = Math.toIntExact(get(name, CUDNN_TYPE_CHAR, 0, MemorySegment.NULL));
      try (Arena arena = Arena.ofConfined()) {
        MemorySegment characters = arena.allocate(length);
        get(name, CUDNN_TYPE_CHAR, length, characters);
        return characters.toArray(JAVA_BYTE);
      }
    }

    /** The values of an attribute that lists at most {@code most} constants of an enum. */
    List<Integer> getCodes(int name, int valueType, int most) {
      MemorySegment values = memory.allocate(JAVA_INT, most);
      long count = get(name, valueType, most, values);
      return Arrays.stream(values.toArray(JAVA_INT)).limit(count).boxed().toList();
    }

    List<Descriptor> getDescriptors(int name, int descriptorType, int most) {
      Descriptor[] results = new Descriptor[most];
      Arrays.setAll(results, _ -> describe(descriptorType));
      long count =
          get(
              name,
              CUDNN_TYPE_BACKEND_DESCRIPTOR,
              most,
              memory.allocateFrom(JAVA_LONG, addresses(results)));
      return List.of(results).subList(0, (int) Math.min(count, most));
    }

    private long get(int name, int valueType, int most, MemorySegment into) {
      long[] count = {0};
      Status.cudnn(
          cudnnBackendGetAttribute(raw, name, valueType, most, count, Pointers.at(into)),
          "cudnnBackendGetAttribute " + name);
      return count[0];
    }

    private Descriptor words(int name, int valueType, long... values) {
      return set(name, valueType, values.length, memory.allocateFrom(JAVA_LONG, values));
    }

    private Descriptor set(int name, int valueType, int count, MemorySegment values) {
      Status.cudnn(
          cudnnBackendSetAttribute(raw, name, valueType, count, Pointers.at(values)),
          "cudnnBackendSetAttribute " + name);
      return this;
    }

    private static long[] addresses(Descriptor[] all) {
      return Arrays.stream(all).mapToLong(each -> each.raw.address()).toArray();
    }
  }
}
