# DL4J networks in fp32 end where plain DL4J does, on one rank and on 2 NCCL ranks at stage 3.
port=$(free_port)
running=()
for rank in 0 1; do
  RANK=$rank WORLD_SIZE=2 MASTER_ADDR=127.0.0.1 MASTER_PORT=$port run_class io.zero4j.nd4j.Parity cnn lstm &
  running+=($!)
done
run_class io.zero4j.nd4j.Parity cnn lstm
run_class org.example.ImageClassifier
for each in "${running[@]}"; do wait "$each"; done
echo "a CNN with batch norm and an LSTM with masks match on 1 and 2 ranks"
