package io.zero4j.runtime.cluster;

import java.io.EOFException;
import java.io.IOException;
import java.net.ProtocolException;
import java.net.Socket;
import java.net.SocketTimeoutException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.security.GeneralSecurityException;
import java.security.MessageDigest;
import java.security.SecureRandom;
import java.time.Duration;
import java.util.Arrays;
import javax.crypto.Mac;
import javax.crypto.spec.SecretKeySpec;

/**
 * Three messages of fixed size, in which rank 0 and a newcomer each prove that they know the job's
 * identity and secret without sending them. Rank 0 speaks first, so a rank says nothing to any
 * other service.
 *
 * <pre>
 * rank 0:    magic (8)  nonce (16)
 * newcomer:  rank (4)  ranks (4)  nonce (16)  HMAC-SHA256 of all the above (32)
 * rank 0:    answer (1)  HMAC-SHA256 of all the above (32)
 * </pre>
 */
final class Handshake {
  private static final byte[] MAGIC = "zero4j/1".getBytes(StandardCharsets.US_ASCII);
  private static final int NONCE_BYTES = 16;
  private static final int PROOF_BYTES = 32;
  private static final Duration PATIENCE = Duration.ofSeconds(20);
  private static final SecureRandom RANDOM = new SecureRandom();

  /** What rank 0 says to a newcomer. Their order is part of the protocol. */
  enum Answer {
    ADMITTED,
    OTHER_JOB,
    WRONG_SIZE,
    RANK_TAKEN
  }

  /** Who a newcomer says it is, and whether it knows the secret. */
  record Claim(int rank, int size, boolean proven) {}

  private final Socket socket;
  private final SecretKeySpec key;
  private final ByteBuffer transcript = ByteBuffer.allocate(256);
  private final long deadline = System.nanoTime() + PATIENCE.toNanos();

  Handshake(Socket socket, String secret) {
    this.socket = socket;
    this.key = new SecretKeySpec(("job " + secret).getBytes(StandardCharsets.UTF_8), "HmacSHA256");
  }

  /** Rank 0's first half. */
  Claim challenge() throws IOException {
    write(MAGIC);
    write(nonce());
    ByteBuffer hello = ByteBuffer.wrap(read(2 * Integer.BYTES + NONCE_BYTES));
    return new Claim(hello.getInt(), hello.getInt(), readProof());
  }

  /** Rank 0's second half. */
  void answer(Answer answer) throws IOException {
    write(new byte[] {(byte) answer.ordinal()});
    // A stranger gets nothing that depends on the secret.
    write(answer == Answer.OTHER_JOB ? new byte[PROOF_BYTES] : proof());
  }

  /** The newcomer's side. */
  Answer ask(int rank, int size) throws IOException {
    if (!Arrays.equals(read(MAGIC.length), MAGIC)) {
      throw new ProtocolException("what listens there is not this release of zero4j");
    }
    read(NONCE_BYTES);
    write(
        ByteBuffer.allocate(2 * Integer.BYTES + NONCE_BYTES)
            .putInt(rank)
            .putInt(size)
            .put(nonce())
            .array());
    write(proof());
    int answer = Byte.toUnsignedInt(read(1)[0]);
    return readProof() && answer < Answer.values().length
        ? Answer.values()[answer]
        : Answer.OTHER_JOB;
  }

  private boolean readProof() throws IOException {
    byte[] expected = proof();
    return MessageDigest.isEqual(expected, read(PROOF_BYTES));
  }

  private byte[] proof() {
    try {
      Mac mac = Mac.getInstance(key.getAlgorithm());
      mac.init(key);
      mac.update(transcript.array(), 0, transcript.position());
      return mac.doFinal();
    } catch (GeneralSecurityException e) {
      throw new IllegalStateException("every JDK has " + key.getAlgorithm(), e);
    }
  }

  private static byte[] nonce() {
    byte[] nonce = new byte[NONCE_BYTES];
    RANDOM.nextBytes(nonce);
    return nonce;
  }

  private void write(byte[] bytes) throws IOException {
    transcript.put(bytes);
    socket.getOutputStream().write(bytes);
  }

  private byte[] read(int count) throws IOException {
    byte[] bytes = new byte[count];
    for (int at = 0; at < count; ) {
      long millisLeft = Duration.ofNanos(deadline - System.nanoTime()).toMillis();
      if (millisLeft <= 0) {
        throw new SocketTimeoutException("the greeting took too long");
      }
      socket.setSoTimeout((int) millisLeft);
      int got = socket.getInputStream().read(bytes, at, count - at);
      if (got < 0) {
        throw new EOFException("the connection closed during the greeting");
      }
      at += got;
    }
    transcript.put(bytes);
    return bytes;
  }
}
