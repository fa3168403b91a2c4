# One of two NCCL ranks is killed while they train; the other must name it and end.
MASTER_PORT=$(free_port)
export MASTER_PORT MASTER_ADDR=127.0.0.1 WORLD_SIZE=2
ranks=()
for rank in 0 1; do
  RANK=$rank LOCAL_RANK=$rank "$zero4j" train "$job" --device cuda --output gpu \
    --set train.steps=1000000 >"rank$rank.log" 2>&1 &
  ranks+=($!)
done
until [[ -s gpu/metrics.jsonl ]]; do
  for rank in 0 1; do
    kill -0 "${ranks[rank]}" || fail "$(cat rank?.log)"$'\n'"rank $rank ended before its first step"
  done
  sleep 0.1
done

kill -KILL "${ranks[1]}"
SECONDS=0
status=0
wait "${ranks[0]}" || status=$?
cat rank?.log
((status != 0)) && grep -q 'rank 1 died' rank0.log || fail "rank 0 exited with $status, and did not name rank 1"
((SECONDS < 60)) || fail "rank 0 went on for $SECONDS s"
echo "rank 0 named rank 1, and exited after $SECONDS s"
