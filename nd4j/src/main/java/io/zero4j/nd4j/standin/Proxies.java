package io.zero4j.nd4j.standin;

import io.zero4j.runtime.RunFailedException;
import java.lang.reflect.InvocationHandler;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Objects;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/** Stands in for DL4J's and ND4J's objects, which their libraries know by their interfaces. */
public final class Proxies {
  private Proxies() {}

  /** Answers the calls of a proxy. */
  @FunctionalInterface
  public interface Handler {
    @Nullable Object handle(Call call);
  }

  /** One call of a proxy. */
  public record Call(Method method, List<@Nullable Object> arguments) {
    public String name() {
      return method.getName();
    }

    /** An argument that is not null. */
    public <T> T argument(int index, Class<T> type) {
      return type.cast(Objects.requireNonNull(arguments.get(index), "an argument of " + name()));
    }

    /** Makes the same call of another object. */
    public @Nullable Object passTo(Object target) {
      try {
        return method.invoke(target, arguments.toArray());
      } catch (ReflectiveOperationException failure) {
        switch (failure.getCause()) {
          case RuntimeException unchecked -> throw unchecked;
          case Error error -> throw error;
          case null, default ->
              throw new RunFailedException(name() + " failed: " + failure, failure);
        }
      }
    }
  }

  /** A proxy with all the interfaces of {@code like}. It equals only itself. */
  public static <T> T of(Class<T> type, T like, Handler handler) {
    Set<Class<?>> interfaces = new LinkedHashSet<>();
    for (Class<?> each = like.getClass(); each != null; each = each.getSuperclass()) {
      interfaces.addAll(List.of(each.getInterfaces()));
    }
    return type.cast(
        Proxy.newProxyInstance(
            like.getClass().getClassLoader(),
            interfaces.toArray(Class<?>[]::new),
            new Dispatch(handler)));
  }

  private record Dispatch(Handler handler) implements InvocationHandler {
    @Override
    @SuppressWarnings("ReferenceEquality")
    public @Nullable Object invoke(
        Object proxy, Method method, @Nullable Object @Nullable [] arguments) {
      Call call =
          new Call(method, arguments == null ? new ArrayList<>() : Arrays.asList(arguments));
      return switch (call.name()) {
        case "hashCode" -> System.identityHashCode(proxy);
        case "equals" -> proxy == call.arguments().getFirst();
        default -> handler.handle(call);
      };
    }
  }
}
