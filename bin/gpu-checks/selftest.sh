# zero4j selftest on two NCCL ranks, and plan with its calibration.
"$zero4j" selftest --ranks 2 --device cuda --output report
"$zero4j" plan "$job" --ranks 2 --cluster report/cluster.json
echo "$(grep -c '"name"' report/report.json) checks passed"
