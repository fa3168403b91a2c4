package io.zero4j.engine;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.zero4j.config.Context;
import io.zero4j.config.ResolvedConfig;
import io.zero4j.graph.Layers;
import io.zero4j.graph.Lora;
import io.zero4j.graph.Model;
import io.zero4j.graph.Value;
import io.zero4j.graph.compile.CompiledModel;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.memory.MemoryArena;
import java.util.List;
import java.util.Map;
import java.util.OptionalLong;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** What a config comes to on a card that this machine does not have. */
class GpuSettingsTest {
  @Test
  void aCardWithoutFp8IsRefused() {
    ZeroConfig config =
        ZeroConfig.builder()
            .optimizer("AdamW", 1e-3)
            .set("train_batch_size", 2)
            .set("bf16.enabled", true)
            .set("fp8.enabled", true)
            .build();
    Context ampere =
        new Context(2, true, OptionalLong.empty(), List.of(), Context.Use.OWN_MODEL, true, false);
    assertThatThrownBy(() -> config.resolve(ampere)).hasMessageContaining("this GPU has no FP8");
  }

  private static ResolvedConfig resolve(boolean hasBf16, Map<String, Object> settings) {
    ZeroConfig.Builder config = ZeroConfig.builder().optimizer("AdamW", 1e-3);
    settings.forEach(config::set);
    return config
        .build()
        .resolve(
            new Context(
                2, true, OptionalLong.empty(), List.of(), Context.Use.LIBRARY, hasBf16, false));
  }

  @Test
  void autoTakesBf16OnlyOnACardThatHasIt() {
    Map<String, Object> auto = Map.of("bf16.enabled", "auto");
    assertThat(resolve(true, auto).sharding().precision().compute()).isEqualTo(DataType.BF16);
    ResolvedConfig turing = resolve(false, auto);
    assertThat(turing.sharding().precision().compute()).isEqualTo(DataType.FP32);
    assertThat(turing.report().notes()).anyMatch(note -> note.contains("set fp16.enabled"));
  }

  /** Their kernel does not compile for an older card. */
  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void adaptersAreFusedOnlyOnACardWithBf16(boolean hasBf16) {
    Layers net = Layers.seeded(1).withLora(Lora.of(8, 8));
    Value y = net.block("block").linear("layer", net.input("x", 16), 16, false);
    Model model = Model.of(y, y.times(y));
    CompiledModel.Options options =
        resolve(hasBf16, Map.of("bf16.enabled", true, "train_batch_size", 2)).graphOptions();
    CompiledModel compiled =
        new CompiledModel(model.loss(), List.of(), model.units(), options, new MemoryArena());
    assertThat(compiled.ops().stream().anyMatch(op -> op.name().equals("LowRankGemm")))
        .isEqualTo(hasBf16);
  }

  @Test
  void fp32ThatNobodyAskedForIsPointedOut() {
    assertThat(resolve(true, Map.of()).report().notes())
        .anyMatch(note -> note.contains("several times slower: set bf16.enabled"));
    assertThat(resolve(true, Map.of("bf16.enabled", false)).report().notes())
        .noneMatch(note -> note.contains("slower"));
  }

  @Test
  void ncclFeaturesAreLeftOpenUnlessTheyAreNamed() {
    assertThat(resolve(true, Map.of()).gpuSettings().ncclFeatures()).isEmpty();
    assertThat(
            resolve(true, Map.of("runtime.nccl.cta_policy", "zero", "runtime.nccl.collnet", false))
                .gpuSettings()
                .ncclFeatures())
        .hasToString(
            "{cta_policy=efficiency=false, cta_policy=zero=true, symmetric_memory=true, collnet=false}");
  }

  @ParameterizedTest
  @CsvSource({"zero, runtime.nccl.symmetric_memory", "efficiency, runtime.nccl.nvls"})
  void aPolicyIsRefusedWithoutWhatItNeeds(String policy, String needed) {
    assertThatThrownBy(
            () -> resolve(true, Map.of("runtime.nccl.cta_policy", policy, needed, false)))
        .isInstanceOf(BadInputException.class)
        .hasMessageContainingAll(needed, policy);
  }
}
