package io.zero4j.trainer.output;

import java.io.IOException;
import java.util.Map;

/** Takes figures under DeepSpeed's tags, against the samples seen. */
interface Monitor {
  void write(long samples, Map<String, Double> byTag) throws IOException;
}
