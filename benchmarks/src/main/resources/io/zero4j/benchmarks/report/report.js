// Draws `data`, the tables of a folder of results, with Apache ECharts.
const COLORS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9"];
const UNITS = ["B", "KiB", "MiB", "GiB", "TiB"];

const powerOf = (bytes) => Math.max(0, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
const size = (bytes) => `${+(bytes / 1024 ** powerOf(bytes)).toFixed(1)} ${UNITS[powerOf(bytes)]}`;
const count = (number) => number.toLocaleString("en-US");
const distinct = (rows, key) => [...new Set(rows.map(key))];
const axis = (name, gap, more) => ({ name, nameLocation: "middle", nameGap: gap, ...more });

function add(parent, tag, text) {
  const element = parent.appendChild(document.createElement(tag));
  element.textContent = text ?? "";
  return element;
}

function section(title, caption) {
  const element = add(document.body, "section");
  add(element, "h2", title);
  add(element, "p", caption);
  return element;
}

function plot(parent, id, height, options) {
  const holder = add(parent, "div");
  holder.id = id;
  holder.style.cssText = `height: ${height}px; min-width: 720px`;
  const chart = echarts.init(holder, null, { renderer: "svg" });
  chart.setOption({
    animation: false,
    backgroundColor: "#fff",
    color: COLORS,
    legend: { top: 4 },
    tooltip: { renderMode: "richText" },
    toolbox: { feature: { saveAsImage: { name: id, title: "Save" } } },
    grid: { left: 70, right: 40, top: 60, bottom: 50 },
    ...options,
  });
  window.addEventListener("resize", () => chart.resize());
}

function memoryAgainstTraffic(sweep) {
  const rows = sweep.rows.filter((row) => "best" in row);
  if (rows.length === 0) {
    return;
  }
  const unitOf = (key) => powerOf(Math.max(...rows.map((row) => row[key])));
  const [xUnit, yUnit] = [unitOf("sent_bytes"), unitOf("device_bytes")];
  const place = (row) => [row.sent_bytes / 1024 ** xUnit, row.device_bytes / 1024 ** yUnit];
  const FAMILIES = { stage: "stages", offload: "offload", "zero++": "ZeRO++ and hybrid" };
  const family = (row) => FAMILIES[row.axis] ?? "other settings";
  const isNamed = (row) => row.best || row.axis in FAMILIES;
  const points = distinct(rows, family).map((name) => ({
    name,
    type: "scatter",
    labelLayout: { hideOverlap: true },
    data: rows.filter((row) => family(row) === name).map((row) => ({
      name: row.point,
      value: place(row),
      symbolSize: isNamed(row) ? 11 : 7,
      itemStyle: row.best ? { borderColor: "#000", borderWidth: 2, opacity: 1 } : {},
      label: {
        show: isNamed(row),
        position: row.best ? "left" : "right",
        formatter: () => (row.axis === "zero++" ? row.point.replace("stage 3, ", "") : row.point),
        fontWeight: row.best ? "bold" : "normal",
      },
    })),
  }));
  const frontier = {
    name: "best trade-offs",
    type: "line",
    symbol: "none",
    silent: true,
    z: 1,
    color: "#57606a",
    lineStyle: { type: "dashed", width: 1 },
    data: rows.filter((row) => row.best).map(place).sort((a, b) => a[0] - b[0]),
  };
  const job = `${count(sweep.parameters)} parameters in ${sweep.precision}, `
    + `on ${sweep.ranks} ${sweep.device} rank(s) in nodes of ${sweep.ranks_per_node}`;
  const parent = section("Memory against traffic",
    "Measured. Lower and further left is better: no run beats a ringed one in both.");
  plot(parent, "memory-traffic", 520, {
    title: { text: job, left: "center", textStyle: { fontSize: 14, fontWeight: "normal" } },
    legend: { top: 26 },
    grid: { left: 70, right: 90, top: 70, bottom: 50 },
    xAxis: axis(`sent by each rank in a step (${UNITS[xUnit]})`, 30),
    yAxis: axis(`device memory of each rank (${UNITS[yUnit]})`, 45),
    series: [...points, frontier],
  });
}

function stepByPart(sweep) {
  const rows = sweep.rows.filter((row) => row.status === "ok");
  if (rows.length === 0) {
    return;
  }
  const phase = (name, key) =>
    ({ name, type: "bar", stack: "step", data: rows.map((row) => row[`phase_${key}_ms`]) });
  const parent = section("Step time by part",
    "Measured on rank 0; each part is a median of its own. The update runs inside forward, "
    + "and the waits for collectives lie inside all three.");
  plot(parent, "step-time", 110 + 24 * rows.length, {
    grid: { left: 210, right: 40, top: 40, bottom: 50 },
    xAxis: axis("ms", 30),
    yAxis: { type: "category", inverse: true, data: rows.map((row) => row.point) },
    series: [
      phase("forward", "forward"),
      phase("backward", "backward"),
      phase("end of the step", "step"),
      {
        name: "exposed communication",
        type: "scatter",
        symbol: "diamond",
        color: "#000",
        z: 5,
        data: rows.map((row) => row.exposed_communication_ms),
      },
    ],
  });
}

function bandwidthBySize(table) {
  const sizes = distinct(table.rows, (row) => row.bytes).sort((a, b) => a - b);
  const parent = section("Bandwidth by size",
    `Measured on ${table.ranks} ranks in ${table.type}. Bus bandwidth is what nccl-tests reports.`);
  plot(parent, "bandwidth", 400, {
    xAxis: axis("size of the whole array", 30, { type: "category", data: sizes.map(size) }),
    yAxis: axis("bus bandwidth (GB/s)", 45),
    series: distinct(table.rows, (row) => row.collective).map((name) => ({
      name,
      type: "line",
      data: sizes.map((bytes) => table.rows
        .find((row) => row.collective === name && row.bytes === bytes)?.bus_gb_per_second),
    })),
  });
}

function predictedScaling(table) {
  const ranks = distinct(table.rows, (row) => row.ranks).sort((a, b) => a - b);
  const modes = distinct(table.rows, (row) => row.mode);
  const parent = section("Predicted scaling",
    `Predicted, not measured, for ${count(table.parameters)} parameters and `
    + `${count(table.tokens_per_rank)} tokens on each rank. A cross marks a job that does not fit. `
    + "The model has not been checked against NVLink or InfiniBand.");
  const point = (row) => row && {
    value: Math.round(100 * row.predicted_scaling_efficiency),
    ...(row.fits ? {} : { symbol: "path://M0,1L1,0L3,2L5,0L6,1L4,3L6,5L5,6L3,4L1,6L0,5L2,3Z", symbolSize: 12 }),
  };
  plot(parent, "scaling", 420, {
    legend: { top: 4, width: "85%" },
    grid: { left: 70, right: 40, top: 75, bottom: 50 },
    xAxis: axis("ranks", 30, { type: "category", data: ranks }),
    yAxis: axis("predicted scaling efficiency (%)", 45, { max: 100 }),
    series: distinct(table.rows, (row) => row.cluster).flatMap((cluster, index) =>
      modes.map((mode, shade) => ({
        name: `${cluster}: ${mode}`,
        type: "line",
        color: COLORS[shade],
        lineStyle: { type: ["solid", "dashed", "dotted"][index % 3] },
        data: ranks.map((n) => point(table.rows
          .find((row) => row.cluster === cluster && row.mode === mode && row.ranks === n))),
      }))),
  });
}

function allRows(sweep) {
  const table = add(section("All runs",
    "For each rank, with the best trade-offs in bold. A step is the median, with its quartiles."), "table");
  const heads = ["run", "device", "host", "disk", "sent", "across nodes", "step (ms)", "load"];
  const top = add(table, "tr");
  heads.forEach((head) => add(top, "th", head));
  for (const row of sweep.rows) {
    const line = add(table, "tr");
    line.className = row.best ? "best" : "";
    add(line, "td", row.point);
    if (row.status !== "ok") {
      add(line, "td", `${row.status}: ${row.reason}`).colSpan = heads.length - 1;
      continue;
    }
    for (const key of ["device", "host", "disk", "sent", "cross_node"]) {
      add(line, "td", size(row[`${key}_bytes`]));
    }
    const [middle, low, high] =
      ["", "_lower_quartile", "_upper_quartile"].map((end) => row[`step_ms${end}`].toFixed(1));
    add(line, "td", `${middle} (${low} to ${high})`);
    add(line, "td", row.load);
  }
}

const first = data.tradeoff ?? data.collectives ?? data.scaling;
const device = first.device_name ?? first.rows.find((row) => row.device_name)?.device_name;
document.getElementById("machine").textContent = Object.entries({ device, ...first.machine })
  .filter(([, value]) => value !== undefined)
  .map(([key, value]) => `${key.replaceAll("_", " ")}: ${value}`).join(" · ");
for (const [table, draw] of [
  [data.tradeoff, memoryAgainstTraffic],
  [data.tradeoff, stepByPart],
  [data.collectives, bandwidthBySize],
  [data.scaling, predictedScaling],
  [data.tradeoff, allRows],
]) {
  if (table) {
    draw(table);
  }
}
