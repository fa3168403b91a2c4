# Each family is tuned with LoRA on chat data; PEFT loads the adapter, and finds our loss and greedy text.
cat "$root"/docs/*.md >text.txt
ZERO4J=$zero4j python3 "$root/tests/interop/lora_round_trip.py" text.txt --device cuda
