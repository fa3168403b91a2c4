package io.zero4j.config;

import com.fasterxml.jackson.databind.JsonNode;

/** A leaf of a config under its dotted key, as it was written. */
record Entry(String key, JsonNode value, Origin origin) {}
