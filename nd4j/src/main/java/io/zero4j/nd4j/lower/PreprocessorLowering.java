package io.zero4j.nd4j.lower;

import org.deeplearning4j.nn.conf.InputPreProcessor;

/** Describes one class of preprocessor. */
@FunctionalInterface
interface PreprocessorLowering<P extends InputPreProcessor> {
  /** Throws {@link NotLowered} if this batch is in the way. */
  Activations lower(P conf, Activations in, Scope at);
}
