"use strict";
// Draws the charts of report.html from the facts embedded in it.

const byId = (id) => document.getElementById(id);
const facts = JSON.parse(byId("facts").textContent);
const [BLUE, RED, AMBER, GREY] = ["#3572b0", "#d1362f", "#e0a030", "#8a93a0"];
const SIDES = { r: "#3fcf4a", l: "#22b8f0", "": "#c9ced6" };
const LINES = { mode: "lines+markers", marker: { size: 4 }, line: { width: 2 }, hoverinfo: "skip" };
const LEGEND = { showlegend: true, legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" } };

// Plotly reads tags in its labels.
const text = (words) => words.replace(/[&<>]/g, (letter) => `&#${letter.charCodeAt(0)};`);
const axis = (title, more) => ({ title: { text: title }, automargin: true, zeroline: false, ...more });
const names = (more) => ({ type: "category", automargin: true, dtick: 1, ...more });
const percent = (share) => `${Math.round(100 * share)} %`;
const xyz = (points) => Object.fromEntries([..."xyz"].map((k, i) => [k, points.map((p) => p[i] ?? null)]));

function add(parent, tag, properties) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

function addChart(parent, heading, note) {
  const panel = add(parent, "section", { className: "panel added" });
  add(panel, "h3", { textContent: heading });
  add(panel, "p", { className: "faint", textContent: note });
  return add(panel, "div");
}

// A chart with nothing to show is hidden. The tool bar is off, since it offers an upload.
function draw(target, traces, layout) {
  const element = typeof target === "string" ? byId(target) : target;
  element.parentElement.hidden = !traces.length;
  if (!traces.length) return;
  const margin = layout.scene ? { l: 0, r: 0, t: 0, b: 0 } : { l: 10, r: 10, t: 24, b: 10 };
  const base = { height: 320, margin, showlegend: false, uirevision: shown.name, font: { size: 11 } };
  element.style.height = `${layout.height ?? base.height}px`;
  Plotly.react(element, traces, { ...base, ...layout }, { displayModeBar: false, responsive: true });
}

function scene(ranges, eye) {
  const lengths = ranges.map(([low, high]) => high - low);
  const longest = Math.max(...lengths);
  const layout = { aspectratio: {}, camera: { eye, center: { x: 0, y: 0, z: -0.13 } } };
  [..."xyz"].forEach((name, i) => {
    layout[`${name}axis`] = { title: { text: `${name} (m)` }, range: ranges[i], nticks: 5 };
    layout.aspectratio[name] = lengths[i] / longest;
  });
  return layout;
}

function bounds(points, margin, count) {
  return Array.from({ length: count }, (_, i) => {
    const values = points.map((point) => point[i]).filter(Number.isFinite);
    const [low, high] = [Math.min, Math.max].map((pick) => values.reduce((a, b) => pick(a, b), values[0]));
    return values.length ? [low - margin, high + margin] : null;
  });
}

function drawStreams({ streams = [], marks = [], kept_s, seconds }) {
  const bars = (key, more) => {
    const parts = streams.flatMap((s) => (key === "span_s" ? [s[key]] : s[key]).map((span) => [s, span]));
    return {
      type: "bar", orientation: "h", width: 0.7, hoverinfo: "text",
      y: parts.map(([s]) => text(s.name)),
      base: parts.map(([, span]) => span[0]),
      x: parts.map(([, span]) => span[1] - span[0]),
      hovertext: parts.map(([s, span]) => `${span.join(" to ")} s; in all ${s.frames} frames, ${s.lost} lost`),
      ...more,
    };
  };
  const crosses = {
    mode: "markers+text", marker: { symbol: "x", size: 10, color: "black" }, hoverinfo: "text", cliponaxis: false,
    x: marks.map((m) => m.at_s), y: marks.map((m) => text(m.source || "labels")), hovertext: marks.map((m) => text(m.found)),
    text: marks.map((m) => `${m.at_s.toFixed(1)} s`), textposition: marks.map((m) => (m.at_s > seconds / 5 ? "middle left" : "middle right")),
  };
  const trimmed = streams.length ? [[0, kept_s[0]], [kept_s[1], seconds]] : [];
  const red = { marker: { color: RED, line: { color: RED, width: 1 } } };
  draw("timeline", streams.length ? [bars("span_s", { marker: { color: "#9cc3e6" } }), bars("gaps_s", red), crosses] : [], {
    height: 80 + 20 * new Set([...streams.map((s) => s.name), ...marks.map((m) => m.source)]).size, barmode: "overlay",
    xaxis: axis("time (s)", { range: [0, seconds] }), yaxis: names({ autorange: "reversed" }),
    shapes: trimmed.map(([x0, x1]) => ({ x0, x1, yref: "paper", y0: 0, y1: 1, fillcolor: GREY, opacity: 0.5, line: { width: 0 } })),
  });
  for (const [id, key] of [["drift", "drift_ms"], ["time-error", "error_ms"]]) {
    const lines = streams.filter((s) => s[key]?.some(Boolean)).map((s) => ({ name: text(s.name), x: s.at_s, y: s[key], mode: "lines" }));
    draw(id, lines, { showlegend: true, legend: { font: { size: 9 } }, height: 360, xaxis: axis("time (s)"), yaxis: axis("ms", { rangemode: "tozero" }) });
  }
}

function drawRig({ cameras = [], radars = [], paths_m = [], calibration }) {
  const ends = (r) => [-0.3, 0.3].map((step) => r.position_m.map((value, i) => value + step * r.axis[i]));
  const line = (points, color, width) => ({ type: "scatter3d", mode: "lines", hoverinfo: "skip", line: { color, width }, ...xyz(points) });
  const marks = (items, points, color, textposition) => ({
    type: "scatter3d", mode: "markers+text", marker: { size: 3, color }, textfont: { size: 10, color }, textposition,
    text: items.map((item) => text(item.name)), hoverinfo: "x+y+z+text", ...xyz(points),
  });
  const places = [...cameras.map((c) => c.sight_m[0]), ...radars.map((r) => r.position_m)];
  const path = paths_m.flatMap((person) => [...person.map(([x, y]) => [x, y, 0]), []]);
  draw("rig", places.length ? [
    line(cameras.flatMap((c) => [...c.sight_m, []]), BLUE, 4),
    marks(cameras, cameras.map((c) => c.sight_m[0]), BLUE, "top center"),
    line(radars.flatMap((r) => [...ends(r), []]), RED, 7),
    marks(radars, radars.map((r) => r.position_m), RED, ["bottom left", "bottom right"]),
    line(path, GREY, 3),
  ] : [], { height: 380, scene: places.length && scene(bounds([...places, ...path, [0, 0, 0]], 0.4, 3), { x: 0.5, y: -1.35, z: 0.72 }) });

  const fitted = facts.calibrations[calibration]?.cameras.filter((c) => c.views) ?? [];
  draw("residuals", fitted.length ? [{
    type: "bar", marker: { color: BLUE }, textposition: "outside", cliponaxis: false,
    x: fitted.map((c) => text(c.name)), y: fitted.map((c) => c.rms_px), text: fitted.map((c) => percent(c.coverage)),
    hovertext: fitted.map((c) => `${c.views} views; position ±${(1000 * c.position_sigma_m).toFixed(1)} mm`),
  }] : [], { height: 360, xaxis: names(), yaxis: axis("pixels") });

  const table = byId("placement");
  const rows = radars.filter((r) => r.source).map((r) => [
    r.name, r.source, r.position_m.map((value) => (Math.round(100 * value) / 100).toFixed(2)).join(", "),
    (100 * r.mapping_error_m).toFixed(1), (r.time_offset_ns / 1e6).toFixed(1),
  ]);
  table.parentElement.hidden = !rows.length;
  table.replaceChildren();
  [["radar", "placed by", "position (m)", "error in the heatmap (cm)", "clock correction (ms)"], ...rows].forEach((cells, i) => {
    const row = add(table, "tr");
    for (const cell of cells) add(row, i ? "td" : "th", { textContent: cell });
  });
}

// One trace for each side of the body; `people` is [person, keypoint, axis].
function skeleton(people, more) {
  const sideOf = (keypoint) => facts.sides[keypoint];
  return Object.entries(SIDES).map(([side, color]) => {
    const bones = facts.bones.filter(([, end]) => sideOf(end) === side);
    const points = people.flatMap((person) => bones.flatMap(([a, b]) => [person[a], person[b], []]));
    const flat = !more;
    const line = { color: flat || side ? color : GREY, width: flat ? 1.5 : 6 };
    return { ...LINES, ...xyz(points), line, marker: { size: 3, color: line.color }, ...more };
  });
}

function picture(source, [across, up]) {
  const place = { x: across[0], y: up[1], sizex: across[1] - across[0], sizey: up[1] - up[0] };
  return { source, xref: "x", yref: "y", sizing: "stretch", layer: "below", ...place };
}

function drawSample() {
  const { clip, maps } = shown;
  const at = Number(byId("slider").value);
  const time_s = clip.time_s[at];
  byId("moment").textContent = [`${time_s.toFixed(1)} s`, ...clip.captions[at]].join(", ");
  const [x, y] = bounds(clip.pose_m[at].flat(), 0, 2).map((span) => {
    const [middle, half] = span ? [(span[0] + span[1]) / 2, Math.max(0.9, (span[1] - span[0]) / 2)] : [0, 0.9];
    return [middle - half, middle + half];
  });
  draw("skeleton", shown.posed ? skeleton(clip.pose_m[at], { type: "scatter3d" }) : [], {
    height: 380, scene: scene([x, y, shown.heights], { x: 1.35, y: -1.85, z: 0.3 }),
  });
  clip.maps.forEach((map, i) => {
    const frame = (k, more) => axis(map.axes[k], { range: [...maps[i].ranges[k]], showgrid: false, constrain: "domain", ...more });
    const bones = skeleton(map.points_m[at]);
    const outline = bones.map((trace) => ({ ...trace, mode: "lines", line: { color: "#000a", width: 3.5 } }));
    draw(maps[i].element, [...outline, ...bones], {
      height: 380, images: map.pictures[at] ? [picture(map.pictures[at], map.spans_m)] : [],
      annotations: map.pictures[at] ? [] : [{ text: "no frame at this time", xref: "paper", yref: "paper", x: 0.5, y: 1, showarrow: false }],
      xaxis: frame(0), yaxis: frame(1, { scaleanchor: "x" }),
    });
  });
  const spans = clip.plane?.spans;
  const middle = spans && clip.time_s.map(() => (spans[1][0] + spans[1][1]) / 2);
  draw("time-doppler", spans ? [
    { x: clip.time_s, y: middle, mode: "markers", opacity: 0, hoverinfo: "none" },
    { x: [time_s, time_s], y: spans[1], mode: "lines", line: { color: SIDES.l }, hoverinfo: "skip" },
  ] : [], spans && {
    height: 220, hovermode: "x", images: [picture(clip.plane.picture, spans)],
    xaxis: axis("time (s)", { range: [...spans[0]], showgrid: false }),
    yaxis: axis("m/s, positive recedes", { range: [...spans[1]], showgrid: false }),
  });
}

function setUpScrubber(clip) {
  byId("scrubber").hidden = !clip;
  for (const panel of byId("maps").querySelectorAll(".added")) {
    Plotly.purge(panel.lastChild);
    panel.remove();
  }
  if (!clip) return;
  const heights = bounds(clip.pose_m.flat(2), 0.05, 3)[2];
  shown.posed = Boolean(heights);
  shown.heights = [Math.min(0, heights?.[0] ?? 0), Math.max(1.9, heights?.[1] ?? 0)];
  byId("skeleton").parentElement.hidden = !shown.posed;
  shown.maps = clip.maps.map((map) => ({
    element: addChart(byId("maps"), `Heatmap, ${map.name}`, "The skeleton should lie on the echo. Drag to zoom."),
    ranges: bounds(map.points_m.flat(2), clip.refused ? 2 : 0.8, 2).map((span, k) => {
      const [low, high] = map.spans_m[k];
      return span && span[0] < high && span[1] > low ? [Math.max(span[0], low), Math.min(span[1], high)] : [low, high];
    }),
  }));
  Object.assign(byId("slider"), { max: clip.time_s.length - 1, value: clip.time_s.length >> 1 });
  drawSample();
  const plane = byId("time-doppler");
  plane.removeAllListeners?.("plotly_click");
  plane.on?.("plotly_click", ({ points }) => {
    byId("slider").value = points[0].pointIndex;
    drawSample();
  });
}

function whatIsShown({ clip, review }) {
  const more = review ? " To see every sample with the cameras, and to trim or mark the take:" : "";
  if (!clip) return byId("take") ? `This report has no viewer for this take.${more}` : "";
  const [count, first, last] = [clip.time_s.length, clip.time_s[0], clip.time_s.at(-1)];
  const part = `The viewer holds ${count} of the take's ${clip.of} samples, from ${first.toFixed(1)} to ${last.toFixed(1)} s.`;
  return `${clip.note} ${count < clip.of ? part : ""}${more}`.trim();
}

function showTake([name, take]) {
  byId("shown").firstChild.textContent = whatIsShown(take);
  Object.assign(byId("shown").lastChild, { textContent: take.review, hidden: !take.review });
  byId("shown").hidden = !whatIsShown(take);
  shown = { name, clip: take.clip };
  drawStreams(take);
  drawRig(take);
  setUpScrubber(take.clip);
  byId("stills").replaceChildren();
  for (const still of take.stills ?? []) {
    const figure = add(byId("stills"), "figure", { className: "panel" });
    if (still.picture) add(figure, "img", { src: still.picture, alt: still.caption });
    add(figure, "figcaption", { className: "faint", textContent: still.caption });
  }
}

function drawWhole({ keypoints, dropped, flagged, samples, floor, balance = {} }) {
  draw("keypoints", ["median", "95th percentile"].slice(0, keypoints ? 2 : 0).map((name, i) => ({
    type: "bar", name, marker: { color: [BLUE, "#9cc3e6"][i] }, y: keypoints.error_cm[i],
    x: keypoints.names.map((keypoint, k) => `${keypoint} (${percent(keypoints.known[k])})`),
  })), { ...LEGEND, xaxis: names(), yaxis: axis("cm", { rangemode: "tozero" }) });

  const counts = (name, table, color) => ({
    type: "bar", orientation: "h", name, marker: { color }, textposition: "outside", cliponaxis: false,
    y: Object.keys(table).map((why) => text(name === "flagged" ? why.replaceAll("_", " ") : why)),
    x: Object.values(table), text: Object.values(table).map((count) => count.toLocaleString("en")),
  });
  draw("dropped", samples ? [counts("dropped", dropped, RED), counts("flagged", flagged, AMBER)] : [], {
    ...LEGEND, barmode: "overlay", margin: { t: 24, r: 50, b: 10 }, yaxis: names({ autorange: "reversed" }),
    xaxis: axis(`samples, beside ${samples?.toLocaleString("en")} kept`, { rangemode: "nonnegative" }),
  });

  for (const { name, seconds } of floor?.splits ?? []) {
    const heading = byId("take") ? `Floor coverage, ${name}` : "Floor coverage";
    draw(addChart(byId("floors"), heading, "Seconds spent in each cell. The triangle is the first radar."), [
      { type: "heatmap", z: seconds, zmin: 0, colorscale: "Viridis", colorbar: { thickness: 10, title: { text: "s" } }, hoverongaps: false,
        x0: floor.first_m[0], y0: floor.first_m[1], dx: floor.cell_m, dy: floor.cell_m },
      { x: [0], y: [0], mode: "markers", marker: { symbol: "triangle-up", size: 12, color: RED }, hoverinfo: "skip" },
    ], { xaxis: axis("x (m)", { constrain: "domain" }), yaxis: axis("y (m)", { scaleanchor: "x", constrain: "domain" }) });
  }
  for (const [kind, splits] of Object.entries(balance)) {
    draw(`by-${kind}`, Object.entries(splits).map(([split, table]) => ({
      type: "bar", name: text(split), width: 0.6, x: Object.keys(table).map(text), y: Object.values(table),
    })), { ...LEGEND, barmode: "stack", xaxis: { type: "category", categoryorder: "category ascending", automargin: true }, yaxis: axis("samples") });
  }
}

let shown = {};
let playing = null;
byId("slider").addEventListener("input", drawSample);
byId("play").addEventListener("click", () => {
  const step = () => {
    if (!shown.clip) return;
    byId("slider").value = (Number(byId("slider").value) + 1) % shown.clip.time_s.length;
    drawSample();
  };
  playing = playing ? clearInterval(playing) : setInterval(step, 100);
  byId("play").textContent = playing ? "Pause" : "Play";
});
const chooser = byId("take");
if (chooser) {
  for (const [name, take] of facts.takes) {
    add(chooser, "option", { textContent: [name, take.level, take.clip && "with a clip"].filter(Boolean).join(" · ") });
  }
  chooser.addEventListener("change", () => showTake(facts.takes[chooser.selectedIndex]));
}
showTake(facts.takes[0]);
drawWhole(facts.whole);
// Each chart that appears narrows its neighbours in the grid.
const resizer = new ResizeObserver((changes) => {
  for (const { target } of changes) {
    if (target.offsetWidth && target.offsetWidth !== target._fullLayout?.width && target.data) Plotly.Plots.resize(target);
  }
});
for (const element of document.querySelectorAll("section.panel > div")) resizer.observe(element);
