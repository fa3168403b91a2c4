package io.zero4j.runtime.cluster;

import java.io.BufferedInputStream;
import java.io.BufferedOutputStream;
import java.io.Closeable;
import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.net.ProtocolException;
import java.net.Socket;
import java.nio.charset.StandardCharsets;
import java.util.List;

/**
 * An admitted connection between a rank and the {@link ControlServer}. A message is one byte for
 * its kind, two for its length, and that many bytes of UTF-8.
 */
final class ControlSocket implements AutoCloseable {
  static final int LONGEST_TEXT_BYTES = 0xffff;

  /** The kinds of message. Their order is part of the protocol. */
  enum Kind {
    /**
     * A rank's text for all; from the server, one of the ranks' texts, which come in rank order.
     */
    SHARE,
    /** A rank has failed, with the cause; from the server, the job's first failure. */
    FAILED,
    /** The same, for bad input. */
    REFUSED,
    /** A rank's wait has passed its deadline. */
    TIMED_OUT,
    /** The server asks what a rank waits for; the answer is empty if for nothing. */
    ROLL_CALL,
    /** A rank asks all to stop. */
    STOP,
    /** The server asks for the furthest step that a rank has begun, and the rank answers. */
    PLEDGE,
    /** The furthest step that any rank has begun. */
    LAST_STEP,
    /** A rank is done; from the server, the number of the first that is. */
    LEAVING,
    /** All ranks are done. */
    END
  }

  record Message(Kind kind, String text) {}

  private final Socket socket;
  private final DataInputStream in;
  private final DataOutputStream out;

  ControlSocket(Socket socket) throws IOException {
    this.socket = socket;
    socket.setSoTimeout(0);
    socket.setTcpNoDelay(true);
    socket.setKeepAlive(true);
    in = new DataInputStream(new BufferedInputStream(socket.getInputStream()));
    out = new DataOutputStream(new BufferedOutputStream(socket.getOutputStream()));
  }

  /**
   * Sends a message for each text, cut to the longest. A broken connection shows in {@link
   * #receive}.
   */
  synchronized void send(Kind kind, List<String> texts) {
    try {
      for (String text : texts) {
        byte[] bytes = text.getBytes(StandardCharsets.UTF_8);
        int length = Math.min(bytes.length, LONGEST_TEXT_BYTES);
        out.writeByte(kind.ordinal());
        out.writeShort(length);
        out.write(bytes, 0, length);
      }
      out.flush();
    } catch (IOException e) {
      // The reader meets the same end, after whatever the other side still said.
    }
  }

  void send(Kind kind, String text) {
    send(kind, List.of(text));
  }

  /** Blocks until the next message, or the connection's end. */
  Message receive() throws IOException {
    int kind = in.readUnsignedByte();
    if (kind >= Kind.values().length) {
      throw new ProtocolException("a message of unknown kind " + kind);
    }
    byte[] bytes = new byte[in.readUnsignedShort()];
    in.readFully(bytes);
    return new Message(Kind.values()[kind], new String(bytes, StandardCharsets.UTF_8));
  }

  @Override
  public void close() {
    closeQuietly(socket);
  }

  static void closeQuietly(Closeable socket) {
    try {
      socket.close();
    } catch (IOException e) {
      // Nothing more can be done with it either way.
    }
  }
}
