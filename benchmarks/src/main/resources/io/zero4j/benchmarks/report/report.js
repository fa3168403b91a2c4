// Draws `data`, the tables of a folder of results, with Apache ECharts.
const COLORS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9"];
const GREY = "#8c959f";
const LABEL_PIXELS = 13;
const UNITS = ["B", "KiB", "MiB", "GiB", "TiB"];

const powerOf = (bytes) => Math.max(0, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
const size = (bytes) => `${+(bytes / 1024 ** powerOf(bytes)).toFixed(1)} ${UNITS[powerOf(bytes)]}`;
const count = (number) => number.toLocaleString("en-US");
const distinct = (rows, key) => [...new Set(rows.map(key))];
const axis = (name, gap, more) => ({
  name,
  nameLocation: "middle",
  nameGap: gap,
  nameTextStyle: { fontSize: LABEL_PIXELS },
  splitLine: { lineStyle: { color: "#eef1f4" } },
  ...more,
});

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
  return chart;
}

// Gives each label the side of its point on which it covers least of the plot, in the order given.
// Points that lie on each other share a label, such as "all on host or disk".
function placeLabels(chart, points, frontier) {
  const pen = document.createElement("canvas").getContext("2d");
  pen.font = `bold ${LABEL_PIXELS}px sans-serif`;
  const spots = points.map((point) => chart.convertToPixel("grid", point.value));
  const taken = spots.map(([x, y]) => [x - 7, y - 7, x + 7, y + 7]);
  frontier.map((value) => chart.convertToPixel("grid", value)).forEach(([x, y], index, corners) => {
    const [u, v] = corners[index + 1] ?? [x, y];
    for (let share = 0; share < 1; share += 0.02) {
      const [atX, atY] = [x + share * (u - x), y + share * (v - y)];
      taken.push([atX - 1, atY - 1, atX + 1, atY + 1]);
    }
  });
  const shared = (a, b, low) => Math.max(0, Math.min(a[low + 2], b[low + 2]) - Math.max(a[low], b[low]));
  const covered = (box) => taken.reduce((sum, other) => sum + shared(box, other, 0) * shared(box, other, 1), 0);
  const owners = spots.map(([x, y]) => spots.findIndex(([u, v]) => Math.hypot(x - u, y - v) < 4));
  points.forEach((point, index) => {
    const texts = points.filter((other, at) => owners[at] === index && other.text).map((other) => other.text);
    if (texts.length === 0) {
      return;
    }
    const text = texts.join(" or ").replaceAll(` or ${texts[0].match(/^.* on |$/)[0]}`, " or ");
    const [x, y] = spots[index];
    const [width, height, gap] = [pen.measureText(text).width, LABEL_PIXELS + 2, 11];
    const [left, above] = [-gap - width, -gap - height];
    const [dx, dy] = [
      [gap, -height / 2], [left, -height / 2], [-width / 2, above], [-width / 2, gap],
      [gap - 4, above + 6], [gap - 4, gap - 6], [left + 4, above + 6], [left + 4, gap - 6],
    ].map(([u, v]) => [u, v, covered([x + u, y + v, x + u + width, y + v + height])
        + ([u, u + width].every((end) => chart.containPixel("grid", [x + end, y + v])) ? 0 : Infinity)])
      .reduce((best, next) => (next[2] < best[2] ? next : best));
    taken.push([x + dx, y + dy, x + dx + width, y + dy + height]);
    // A label keeps its end at the point, whatever the width of the viewer's font.
    const [align, along] = dx > 0 ? ["left", 0] : dx + width < 0 ? ["right", 1] : ["center", 0.5];
    point.label = {
      show: true,
      position: "inside",
      offset: [dx + along * width, dy + height / 2],
      align,
      formatter: () => text,
      color: "#1f2328",
      fontSize: LABEL_PIXELS,
      fontWeight: point.best ? "bold" : "normal",
    };
  });
}

function memoryAgainstTraffic(sweep) {
  const rows = sweep.rows.filter((row) => "best" in row);
  if (rows.length === 0) {
    return;
  }
  const unitOf = (key) => powerOf(Math.max(...rows.map((row) => row[key])));
  const [xUnit, yUnit] = [unitOf("sent_bytes"), unitOf("device_bytes")];
  const place = (row) => [row.sent_bytes / 1024 ** xUnit, row.device_bytes / 1024 ** yUnit];
  const families = [
    { axis: "stage", name: "stages", color: COLORS[0], symbol: "circle", symbolSize: 13 },
    { axis: "offload", name: "offloaded", color: COLORS[1], symbol: "rect", symbolSize: 9 },
    { axis: "zero++", name: "stage 3 with ZeRO++ or hybrid", color: COLORS[2], symbol: "diamond", symbolSize: 15 },
    { axis: "compression", name: "compressed", color: COLORS[3], symbol: "triangle", symbolSize: 13 },
  ];
  const ownFamily = (row) => families.find((family) => family.axis === row.axis);
  const isNamed = (row) => row.best || ownFamily(row) !== undefined;
  // Accumulation multiplies stage 3's traffic, and would squeeze the modes into a corner.
  const mostSent = 1.5 * Math.max(0, ...rows.filter(ownFamily).map((row) => row.sent_bytes));
  const shown = rows.filter((row) => mostSent === 0 || isNamed(row) || row.sent_bytes <= mostSent);
  const beyond = shown.length < rows.length ? ` (${rows.length - shown.length} more off to the right)` : "";
  const others = { name: `other settings${beyond}`, color: GREY, symbolSize: 6 };
  const points = shown.sort((a, b) => b.best - a.best || isNamed(b) - isNamed(a)).map((row) => ({
    name: row.point,
    value: place(row),
    family: (ownFamily(row) ?? others).name,
    best: row.best,
    text: isNamed(row) && (["zero++", "compression"].includes(row.axis) ? row.point.replace("stage 3, ", "") : row.point),
    itemStyle: row.best ? { borderColor: "#1f2328", borderWidth: 2 } : {},
  }));
  const frontier = rows.filter((row) => row.best).map(place).sort((a, b) => a[0] - b[0]);
  const series = () => [
    ...[...families, others].map((family) => ({
      ...family,
      type: "scatter",
      itemStyle: { opacity: 1 },
      z: family === others ? 2 : 3,
      data: points.filter((point) => point.family === family.name),
    })).filter((each) => each.data.length > 0),
    {
      name: "best trade-offs",
      type: "line",
      symbol: "emptyCircle",
      showSymbol: false,
      silent: true,
      z: 1,
      color: "#1f2328",
      lineStyle: { type: "dashed", width: 1.2, color: GREY },
      data: frontier,
    },
  ];
  const job = `${count(sweep.parameters)} parameters in ${sweep.precision}, measured on `
    + `${sweep.ranks} ${sweep.device === "cpu" ? "CPU" : "GPU"} rank${sweep.ranks > 1 ? "s" : ""} `
    + `in nodes of ${sweep.ranks_per_node}. Lower and further left is better.`;
  const parent = section("Memory against traffic",
    "No run beats an outlined one in both. Offloading and quantizing cost time, which the next plot shows.");
  const chart = plot(parent, "memory-traffic", 580, {
    title: {
      text: "What each way of sharding holds and sends",
      subtext: job,
      left: 62,
      top: 10,
      textStyle: { fontSize: 17, color: "#1f2328" },
      subtextStyle: { fontSize: LABEL_PIXELS, color: "#57606a" },
    },
    legend: { bottom: 6, itemGap: 16, itemWidth: 13, itemHeight: 13, textStyle: { fontSize: LABEL_PIXELS } },
    grid: { left: 68, right: 30, top: 76, bottom: 84 },
    xAxis: axis(`sent by each rank in a step (${UNITS[xUnit]})`, 30, { scale: true, boundaryGap: ["0%", "25%"] }),
    yAxis: axis(`device memory of each rank (${UNITS[yUnit]})`, 45,
      { max: (range) => 1.07 * range.max, axisLabel: { showMaxLabel: false } }),
    series: series(),
  });
  const label = () => {
    placeLabels(chart, points, frontier);
    chart.setOption({ series: series() });
  };
  label();
  window.addEventListener("resize", label);
}

function lossAgainstTraffic(table) {
  const points = table.rows.filter((row) => Number.isFinite(row.loss)).map((row) => ({
    name: row.point,
    value: [row.cross_node_bytes / 1024, row.loss],
    text: row.point.replace("stage 3, ", ""),
  }));
  const missing = table.rows.filter((row) => !Number.isFinite(row.loss))
    .map((row) => ` ${row.point} is missing: ${row.reason ?? "its loss is not finite"}.`);
  const parent = section("Loss against traffic",
    `${count(table.parameters)} parameters, trained for ${count(table.steps)} steps of `
    + `${count(table.tokens_per_step)} tokens on ${table.ranks} ranks in nodes of ${table.ranks_per_node}. `
    + `The loss is the mean over the last fifth of the steps. Lower and further left is better.${missing.join("")}`);
  const series = () => [{ type: "scatter", symbolSize: 13, itemStyle: { opacity: 1 }, data: points }];
  const chart = plot(parent, "loss-traffic", 420, {
    xAxis: axis("sent out of a node in a step (KiB)", 30, { type: "log" }),
    yAxis: axis("loss", 50, { scale: true, boundaryGap: ["15%", "15%"] }),
    series: series(),
  });
  const label = () => {
    placeLabels(chart, points, []);
    chart.setOption({ series: series() });
  };
  label();
  window.addEventListener("resize", label);
}

function stepByPart(sweep) {
  const rows = sweep.rows.filter((row) => row.status === "ok");
  if (rows.length === 0) {
    return;
  }
  // A run's own timers also count its warm-up, so they give only the shares of the timed step.
  const scaled = (row, millis) => +(millis * row.step_ms
    / (row.phase_forward_ms + row.phase_backward_ms + row.phase_step_ms)).toFixed(2);
  const phase = (name, key) =>
    ({ name, type: "bar", stack: "step", data: rows.map((row) => scaled(row, row[`phase_${key}_ms`])) });
  const parent = section("Step time by part",
    `The median of ${rows[0].timings} timed steps, divided in the shares that rank 0's timers measured. `
    + "The update runs inside forward, and the waits for collectives lie inside all three.");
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
        data: rows.map((row) => scaled(row, row.exposed_communication_ms)),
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
    legend: { top: 4, width: "85%", itemWidth: 44, itemStyle: { opacity: 0 } },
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
    "For each rank, but for what a whole node sends to the others. The best trade-offs are in bold. "
    + "A step is the median, with its quartiles."), "table");
  const heads = ["run", "device", "host", "disk", "sent", "out of a node", "step (ms)", "load"];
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

const first = data.tradeoff ?? data.loss ?? data.collectives ?? data.scaling;
const device = first.device_name ?? first.rows.find((row) => row.device_name)?.device_name;
document.getElementById("machine").textContent = Object.entries({ device, ...first.machine })
  .filter(([, value]) => value !== undefined)
  .map(([key, value]) => `${key.replaceAll("_", " ")}: ${value}`).join(" · ");
for (const [table, draw] of [
  [data.tradeoff, memoryAgainstTraffic],
  [data.loss, lossAgainstTraffic],
  [data.tradeoff, stepByPart],
  [data.collectives, bandwidthBySize],
  [data.scaling, predictedScaling],
  [data.tradeoff, allRows],
]) {
  if (table) {
    draw(table);
  }
}
