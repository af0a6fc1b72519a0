"use strict";
// Draws one sample's pictures of review.html: the 3D pose, the radars and the cameras.

const SIDES = { r: "#7dff6b", l: "#35d6ff", "": "#ffffff" };
const MODEL = "#ff8c1e";
const WINDOW_M = 1.4; // round the people, on a radar's map
let turn = -0.5; // of the 3D view, in radians

// A context in CSS pixels, as sharp as the screen allows.
function contextOf(canvas) {
  const [width, height, sharp] = [canvas.clientWidth, canvas.clientHeight, devicePixelRatio];
  const size = { width: Math.round(width * sharp), height: Math.round(height * sharp) };
  if (canvas.width !== size.width || canvas.height !== size.height) Object.assign(canvas, size);
  const context = canvas.getContext("2d");
  context.reset();
  context.scale(sharp, sharp);
  Object.assign(context, { font: "11px system-ui, sans-serif", lineCap: "round" });
  return [context, width, height];
}

function stroke(context, points, colour, width) {
  context.beginPath();
  for (const [x, y] of points) context.lineTo(x, y);
  context.lineTo(points.at(-1)[0] + 0.01, points.at(-1)[1]); // a line of no length is not drawn
  Object.assign(context, { strokeStyle: colour, lineWidth: width }).stroke();
}

const isKnown = (point) => !point.includes(null);
const knownPoints = (tile) => [...tile.label.flat(), ...tile.model.flat()].filter(isKnown);

// The middle of the points and half their extent, along one axis.
function extent(points, axis) {
  const values = points.map((point) => point[axis]);
  const [low, high] = [Math.min(...values), Math.max(...values)];
  return [(low + high) / 2, (high - low) / 2];
}

function drawPeople(context, tile, { bones, sides }, toScreen, width) {
  const dots = sides.map((_, keypoint) => [keypoint, keypoint]);
  for (const [people, colour] of [[tile.label], [tile.model, MODEL]]) {
    const parts = people.flatMap((person) => [...bones, ...dots].map(([a, b]) => [[person[a], person[b]], sides[b], a === b ? 2 : 1]));
    const drawn = parts.filter(([ends]) => ends.every(isKnown));
    for (const [ends, , bold] of drawn) stroke(context, ends.map(toScreen), "#0008", bold * width + 1.5);
    for (const [ends, side, bold] of drawn) stroke(context, ends.map(toScreen), colour ?? SIDES[side], bold * width);
  }
}

// Seen from a little above, over a floor of half-metre squares. The result maps points to the screen.
function drawRoom(context, tile, width, height) {
  const points = knownPoints(tile);
  if (!points.length) {
    Object.assign(context, { fillStyle: "#aab", textAlign: "center" }).fillText("no pose", width / 2, height / 2);
    return null;
  }
  const [[x0, dx], [y0, dy], [z0, dz]] = [0, 1, 2].map((axis) => extent(points, axis));
  const scale = Math.min(width, height) / 2 / Math.max(1.2, 1.1 * Math.hypot(dx, dy), 1.3 * dz);
  const toScreen = ([x, y, z]) => {
    const right = (x - x0) * Math.cos(turn) - (y - y0) * Math.sin(turn);
    const away = (x - x0) * Math.sin(turn) + (y - y0) * Math.cos(turn);
    return [width / 2 + scale * right, height / 2 - scale * (0.97 * (z - z0) + 0.24 * away)];
  };
  const [gx, gy] = [x0, y0].map((value) => Math.round(2 * value) / 2);
  for (let step = -1; step <= 1; step += 0.5) {
    stroke(context, [[gx + step, gy - 1, 0], [gx + step, gy + 1, 0]].map(toScreen), "#49525f", 1);
    stroke(context, [[gx - 1, gy + step, 0], [gx + 1, gy + step, 0]].map(toScreen), "#49525f", 1);
  }
  return toScreen;
}

// `spans` are the coordinates at the picture's left and right, then its bottom and top.
function drawFlat(context, tile, width, height, zoom) {
  let spans = tile.spans;
  const people = knownPoints(tile);
  if (tile.kind === "radar" && zoom && people.length) {
    const parts = [0, 1].map((axis) => extent(people, axis));
    const half = Math.max(WINDOW_M, ...parts.map(([, own]) => own + 0.3));
    spans = parts.map(([middle]) => [middle - half, middle + half]);
  }
  const sizes = spans.map(([from, to]) => to - from);
  const scale = Math.min(width / sizes[0], height / Math.abs(sizes[1]));
  const middles = spans.map(([from, to]) => (from + to) / 2);
  const toScreen = ([x, y]) => [width / 2 + scale * (x - middles[0]), height / 2 - Math.sign(sizes[1]) * scale * (y - middles[1])];
  const [[left, bottom], [right, top]] = [0, 1].map((end) => toScreen(tile.spans.map((span) => span[end])));
  if (tile.image) context.drawImage(tile.image, left, top, right - left, bottom - top);
  for (const point of tile.points ?? []) stroke(context, [toScreen(point)], "#ff7ad9", 4);
  if (tile.kind === "radar") {
    context.fillStyle = "#dde";
    const step = scale < 30 ? 2 : 1;
    for (let metres = -30; metres <= 30; metres += step) {
      const [x, y] = toScreen([metres, metres]);
      if (x > 18) context.fillText(metres, x - 3, height - 4);
      if (y < height - 18) context.fillText(metres, 3, y + 4);
    }
  }
  return toScreen;
}

function drawTile(canvas, tile, skeleton, zoom) {
  const [context, width, height] = contextOf(canvas);
  const toScreen = tile.kind === "pose" ? drawRoom(context, tile, width, height) : tile.spans && drawFlat(context, tile, width, height, zoom);
  if (toScreen && skeleton) drawPeople(context, tile, skeleton, toScreen, Math.max(1.3, Math.min(width, height) / 200));
}
