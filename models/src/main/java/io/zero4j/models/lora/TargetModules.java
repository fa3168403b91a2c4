package io.zero4j.models.lora;

import io.zero4j.runtime.BadInputException;
import java.util.List;
import java.util.regex.Pattern;
import java.util.regex.PatternSyntaxException;

/** PEFT's {@code target_modules}: which modules get an adapter, by their full names. */
public sealed interface TargetModules {
  /** As PEFT reads one string. */
  static TargetModules of(String text, String source) {
    try {
      return text.equalsIgnoreCase("all-linear")
          ? new AllLinear()
          : new Expression(Pattern.compile(text));
    } catch (PatternSyntaxException e) {
      throw new BadInputException(
          "%s: target_modules \"%s\" is no regular expression (%s): write a list of names, such as [\"q_proj\", \"v_proj\"]"
              .formatted(source, text, e.getDescription()),
          e);
    }
  }

  /** As PEFT reads a list: a name is that of a module, or its last dotted parts. */
  static TargetModules of(List<String> names) {
    return new NameList(List.copyOf(names));
  }

  /** Whether it names that module. {@link AllLinear} names none. */
  boolean names(String module);

  /** Every linear layer but the head. */
  record AllLinear() implements TargetModules {
    @Override
    public boolean names(String module) {
      return false;
    }
  }

  /** A list. */
  record NameList(List<String> names) implements TargetModules {
    @Override
    public boolean names(String module) {
      return names.stream().anyMatch(name -> ("." + module).endsWith("." + name));
    }
  }

  /** A regular expression for the whole name. */
  record Expression(Pattern pattern) implements TargetModules {
    @Override
    public boolean names(String module) {
      return pattern.matcher(new Rationed(module, pattern)).matches();
    }

    /** Ends a match that backtracks without end, since an adapter may come from anyone. */
    private static final class Rationed implements CharSequence {
      private final String text;
      private final Pattern reader;
      private int readsLeft = 1_000_000;

      Rationed(String text, Pattern reader) {
        this.text = text;
        this.reader = reader;
      }

      @Override
      public char charAt(int index) {
        if (--readsLeft < 0) {
          throw new BadInputException(
              "target_modules \"%s\" takes too long to match: write a list of names"
                  .formatted(reader));
        }
        return text.charAt(index);
      }

      @Override
      public int length() {
        return text.length();
      }

      @Override
      public CharSequence subSequence(int start, int end) {
        return text.subSequence(start, end);
      }

      @Override
      public String toString() {
        return text;
      }
    }
  }
}
