"use strict";
// Draws the time line of review.html: one lane for each measure of a take.

const LANES_LEFT = 96; // pixels of lane names; the slider's thumb is centred on the same scale
const LANES_RIGHT = 8;

function secondsAt(canvas, take, clientX) {
  const { left, width } = canvas.getBoundingClientRect();
  return (take.seconds * (clientX - left - LANES_LEFT)) / (width - LANES_LEFT - LANES_RIGHT);
}

function lanesOf(take) {
  const around = (time_s) => [time_s - take.period_s / 2, time_s + take.period_s / 2];
  const curve = (name, values, colour, unit, least) => {
    const top = (values ?? []).reduce((a, b) => Math.max(a, b ?? 0), 0);
    const full = Math.ceil(Math.max(top, least));
    const bars = take.time_s.map((time_s, i) => [...around(time_s), (values?.[i] ?? 0) / full]);
    return top > 0 && { name: `${name}, ${full}${unit}`, height: 22, colour, bars };
  };
  const band = (name, spans, colour, always) => (always || spans.length > 0) && { name, height: 13, colour, bars: spans.map(([a, b, text]) => [a, b, 0.85, text]) };
  const where = (test) => take.time_s.filter((_, i) => test(i)).map(around);
  return [
    curve("error", take.error_cm, "#3572b0", " cm", 20),
    curve("jump", take.jump_cm, "#7a5fc0", " cm", 20),
    curve("model", take.model_cm, MODEL, " cm", 20),
    curve("views", take.views, "#7fae8e", "", 2),
    band("no pose", where((i) => take.unlabelled[i]), "#c0322b"),
    band("flags", where((i) => take.flags[i]), "#e0a030", true),
    band("gaps", take.gaps.map(([, a, b]) => [a, b]), "#c0322b", true),
    band("faults", take.faults.filter(([at_s]) => at_s !== null).map(([at_s]) => around(at_s)), "#1c2430"),
    band("activity", take.activities.map(([name, a, b]) => [a, b, name]), "#cfd9e6"),
  ].filter(Boolean);
}

function drawTimeline(canvas, take, at_s, span_s) {
  take.lanes ??= lanesOf(take);
  const bottom = take.lanes.reduce((sum, lane) => sum + lane.height + 1, 0);
  canvas.style.height = `${bottom + 14}px`;
  const [context, width] = contextOf(canvas);
  const x = (time_s) => LANES_LEFT + ((width - LANES_LEFT - LANES_RIGHT) * Math.min(Math.max(time_s, 0), take.seconds)) / take.seconds;
  const box = (colour, from_s, to_s, y = 0, height = bottom) => {
    if (to_s > from_s) Object.assign(context, { fillStyle: colour }).fillRect(x(from_s), y, Math.max(x(to_s) - x(from_s), 1), height);
  };
  const write = (text, ...place) => Object.assign(context, { fillStyle: "#39424f" }).fillText(text, ...place);
  let y = 0;
  for (const { name, height, colour, bars } of take.lanes) {
    y += height;
    box("#f1f3f6", 0, take.seconds, y - height, height);
    write(name, 0, y - height / 2 + 4);
    for (const [from_s, to_s, share, text] of bars) {
      box(colour, from_s, to_s, y - share * height, share * height);
      if (text) write(text, x(from_s) + 2, y - 2, Math.max(x(to_s) - x(from_s) - 4, 1));
    }
    y += 1;
  }
  const step = [0.5, 1, 2, 5, 10, 20, 60, 120, 300, 600].find((s) => x(s) - x(0) > 45) ?? 1800;
  for (let time_s = 0; x(time_s) < width - 30 && time_s < take.seconds; time_s += step) write(`${time_s} s`, x(time_s), bottom + 11);
  box("#5d6673aa", 0, take.kept_s[0]);
  box("#5d6673aa", take.kept_s[1], take.seconds);
  for (const [from_s, to_s] of take.dropped_s) box("#c0322b55", from_s, to_s);
  if (span_s) box("#2f80ed44", span_s[0] - take.period_s / 2, span_s[1] + take.period_s / 2);
  stroke(context, [[x(at_s), 0], [x(at_s), bottom]], "#1c2430", 1.5);
}
