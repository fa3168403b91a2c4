package io.zero4j.sharding.settings;

import io.zero4j.sharding.optim.Optimizer;

/**
 * Everything that decides an engine's memory and results.
 *
 * @param stage 0 shards nothing, 1 optimizer state, 2 also gradients, 3 also weights
 * @param accumulation the micro-batches in a step
 * @param clipNorm the largest global gradient norm; 0 for no clipping
 */
public record ShardingSettings(
    int stage,
    Precision precision,
    int accumulation,
    double clipNorm,
    Optimizer optimizer,
    BucketPolicy buckets) {}
