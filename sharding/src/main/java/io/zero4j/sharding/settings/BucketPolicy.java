package io.zero4j.sharding.settings;

/**
 * How units are merged into buckets, and which buckets stay gathered at stage 3. All sizes count
 * elements.
 *
 * @param mergeLimit small units are merged up to this size at most; 0 merges none
 * @param persistenceThreshold a unit stays gathered if none of its tensors is larger
 * @param modelPersistenceThreshold the most that such units may add up to
 * @param reuseDistance a bucket stays gathered if less than this is used between its forward and
 *     backward
 * @param maxLive the most that prefetching and the reuse distance may hold gathered
 */
public record BucketPolicy(
    long mergeLimit,
    long persistenceThreshold,
    long modelPersistenceThreshold,
    long reuseDistance,
    long maxLive) {}
