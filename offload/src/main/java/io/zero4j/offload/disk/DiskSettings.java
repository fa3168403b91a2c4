package io.zero4j.offload.disk;

import java.time.Duration;

/**
 * How swap files are read and written.
 *
 * @param blockBytes the size of one request, which is rounded up to whole pages
 * @param requestsInFlight in each direction
 * @param timeout the longest wait for one request
 */
public record DiskSettings(long blockBytes, int requestsInFlight, Duration timeout) {}
