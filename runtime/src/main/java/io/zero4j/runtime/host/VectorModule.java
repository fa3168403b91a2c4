package io.zero4j.runtime.host;

import org.slf4j.LoggerFactory;

/**
 * The module of the Vector API. A JVM that starts with {@code --add-modules jdk.incubator.vector}
 * prints a warning, and has no switch against it. So the launcher exports {@code
 * jdk.internal.module} instead, and the module is loaded here, by the method with which the JVM
 * itself loads {@code java.instrument} late. It is then the same module, with the same intrinsics.
 */
final class VectorModule {
  private static final String NAME = "jdk.incubator.vector";
  private static final String LOADERS = "jdk.internal.module";

  private VectorModule() {}

  /** Whether classes that use the Vector API can be linked from now on. */
  static boolean load() {
    if (ModuleLayer.boot().findModule(NAME).isPresent()) {
      return true;
    }
    Module ours = VectorModule.class.getModule();
    // Named modules would not read it.
    if (ours.isNamed() || !Object.class.getModule().isExported(LOADERS, ours)) {
      return false;
    }
    try {
      Class.forName(LOADERS + ".Modules").getMethod("loadModule", String.class).invoke(null, NAME);
      return true;
    } catch (ReflectiveOperationException e) {
      LoggerFactory.getLogger(VectorModule.class)
          .warn(
              "The Vector API cannot be loaded ({}), so CPU loops are slower: start Java with --add-modules={}",
              String.valueOf(e.getCause() == null ? e : e.getCause()),
              NAME);
      return false;
    }
  }
}
