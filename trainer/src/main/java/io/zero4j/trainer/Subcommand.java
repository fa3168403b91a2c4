package io.zero4j.trainer;

import java.util.ServiceLoader;
import java.util.concurrent.Callable;

/**
 * A command that another module adds to the command line, found through {@link ServiceLoader}. The
 * class carries picocli's {@code @Command}.
 */
public interface Subcommand extends Callable<Integer> {}
