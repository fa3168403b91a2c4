# Each of runtime.nccl's features reaches NCCL on two ranks, or is declined with a reason.
export NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=ENV

with() {
  "$zero4j" train "$job" --device cuda --ranks 2 --output "$1" "${@:2}" >"$1.log" 2>&1 ||
    fail "$(tail -n 20 "$1.log")"
}

said() {
  grep -Ei -m 1 "$2" "$1.log" || fail "$1.log has no line like: $2"
}

with efficient --set runtime.nccl.cta_policy=efficiency --set runtime.nccl.nvls=true &
with gpu --set runtime.nccl.cta_policy=zero --set runtime.nccl.collnet=true --set runtime.nccl.nvls=false
wait $!

said efficient 'Comm config CTA policy flags set to 1'
said efficient 'runtime.nccl.nvls has no effect.*NVSwitch'
said gpu 'Comm config CTA policy flags set to 2'
said gpu 'Comm config Collnet enable set to 1'
said gpu 'NCCL_NVLS_ENABLE set by environment to 0'
said gpu 'runtime.nccl.collnet has no effect.*several nodes'
said gpu 'runtime.nccl.symmetric_memory has no effect.*NCCL made (the|no) window'
follows_cpu 1e-4 2 "$job"
