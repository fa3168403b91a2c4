package io.zero4j.sharding.checkpoint;

/**
 * How far an engine has come.
 *
 * @param steps those that ended, skipped or not
 * @param updates those that were applied, which is where the schedule and the bias correction stand
 * @param lossScale that of the next step; 0 unless it is dynamic
 * @param patience the overflows left before the scale is halved
 * @param calm the steps since the last overflow
 */
public record StepCounts(
    long steps, long updates, int skipsInRow, double lossScale, int patience, long calm) {}
