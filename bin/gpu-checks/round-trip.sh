# Folders from Transformers are fine-tuned, loaded back there, and give our loss.
cat "$root"/docs/*.md >text.txt
ZERO4J=$zero4j python3 "$root/tests/interop/round_trip.py" text.txt --device cuda
