package io.zero4j.trainer;

import io.zero4j.runtime.Internal;
import java.util.ServiceLoader;
import java.util.concurrent.Callable;

/**
 * A command that another module adds to the command line, found through {@link ServiceLoader}. The
 * class carries picocli's {@code @Command}.
 */
@Internal
public interface Subcommand extends Callable<Integer> {}
