"use strict";
// Steers review.html: which sample is shown, the list of spans, and the marks.

const byId = (id) => document.getElementById(id);
const make = (tag, properties, ...children) => {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
};
const seconds = (time_s) => time_s.toFixed(take?.period_s < 0.1 ? 2 : 1);

let begun_s; // where [ was pressed
let study, take, span_s; // span_s is null while the span is the sample that is shown
let [index, tiles, large, spans, chosen] = [0, [], "", [], -1];
let [loading, outdated, playing, opening] = [false, false, false, 0];

function say(text, tone = "good") {
  Object.assign(byId("said"), { textContent: text, className: `panel verdict ${tone}` });
}

async function ask(route, values = {}, method = "GET") {
  const post = { method, headers: { "Content-Type": "application/json" }, body: JSON.stringify(values) };
  const request = method === "GET" ? fetch(`${route}?${new URLSearchParams(values)}`) : fetch(route, post);
  const reply = await request.then((response) => response.json()).catch(() => ({
    error: "No contact with the command. Run `rfdataset review` again, and open its new link.",
  }));
  if (reply.error) throw new Error(reply.error);
  return reply;
}

// What the user does: it clears the last message, and its failure becomes the next.
const act = (work) => async (event) => {
  say("");
  try {
    await work(event);
  } catch (error) {
    say(error.message, "fix");
  }
};

function nearest(time_s) {
  const apart = (i) => Math.abs(take.time_s[i] - time_s);
  return take.time_s.reduce((best, _, i) => (apart(i) < apart(best) ? i : best), 0);
}

function showMoment() {
  const time_s = take.time_s[index];
  const measure = (name, values, unit = " cm") => (values?.[index] ?? null) !== null && `${name} ${Math.round(values[index])}${unit}`;
  const within = ([from_s, to_s]) => from_s <= time_s && time_s <= to_s;
  byId("moment").textContent = [
    `${seconds(time_s)} s`,
    take.unlabelled[index] && "no pose",
    measure("error", take.error_cm), measure("jump", take.jump_cm), measure("model", take.model_cm), measure("views", take.views, ""),
    ...Object.entries(take.flag_names).map(([bit, name]) => take.flags[index] & bit && name),
    ...take.gaps.map(([name, ...gap]) => within(gap) && `gap in ${name}`),
    take.dropped_s.some(within) && "labels dropped",
    !within(take.kept_s) && (take.kept_s[1] ? "trimmed away" : "excluded"),
  ].filter(Boolean).join(" · ");
  byId("span").textContent = span_s && span_s[0] < span_s[1] ? `Span ${span_s.map(seconds).join(" to ")} s` : `Sample at ${seconds(span_s?.[0] ?? time_s)} s`;
  byId("slider").value = time_s;
  byId("time").value = seconds(time_s);
  byId("number").value = take.number[index] < 0 ? "" : take.number[index];
  drawTimeline(byId("timeline"), take, time_s, span_s);
}

function drawTiles() {
  const holder = byId("tiles");
  const zoom = byId("zoom").checked;
  holder.classList.toggle("whole", !zoom);
  holder.style.setProperty("--side", tiles.length > 12 && zoom ? "150px" : "220px");
  while (holder.children.length > tiles.length) holder.lastChild.remove();
  tiles.forEach((tile, i) => {
    const figure = holder.children[i] ?? holder.appendChild(make("figure", {}, make("canvas"), make("figcaption", { className: "faint" })));
    figure.className = `${tile.kind} ${tile.name === large ? "large" : ""}`;
    figure.dataset.name = tile.name;
    figure.lastChild.textContent = tile.caption;
  });
  tiles.forEach((tile, i) => drawTile(holder.children[i].firstChild, tile, (byId("bones").checked || tile.kind === "pose") && take, zoom));
}

// One request at a time, always for the latest wish, so that a dragged slider queues nothing up.
async function loadTiles() {
  outdated = true;
  if (loading) return;
  loading = true;
  try {
    while (outdated) {
      outdated = false;
      document.body.className = "waiting";
      const wanted = { take: take.id, index, large, zoom: byId("zoom").checked };
      const reply = await ask("sample", wanted);
      if (reply.version !== study.version) {
        await reload();
        say("The dataset has been built again, and the page follows it.");
        continue;
      }
      await Promise.all(reply.tiles.filter((tile) => tile.picture).map((tile) => (tile.image = make("img", { src: tile.picture })).decode()));
      if (wanted.take !== take.id) continue;
      tiles = reply.tiles;
      drawTiles();
      document.body.className = "";
      byId("tiles").dataset.shown = `${take.id} ${seconds(take.time_s[wanted.index])}`;
    }
  } finally {
    loading = false;
  }
}

function go(wanted) {
  index = Math.min(Math.max(wanted, 0), take.time_s.length - 1);
  if (span_s?.every((end_s) => end_s === span_s[0] && end_s !== take.time_s[index])) span_s = null; // one sample is no span to keep
  showMoment();
  return loadTiles();
}

async function openTake(name, at_s, span = null) {
  const ticket = ++opening;
  document.body.className = "waiting";
  const reply = await ask("take", { take: name }).finally(() => (byId("take").value = take?.id));
  if (ticket !== opening) return;
  [take, span_s, begun_s] = [reply, span, null];
  byId("take").value = take.id;
  byId("slider").max = take.seconds;
  byId("notes").replaceChildren(...[...take.faults.map(([, line]) => line), ...take.notes].map((note) => make("li", {}, note)));
  byId("cells").replaceChildren(...Object.entries(take.cells).map(([column, cell]) =>
    make("button", { title: "Clear this cell of takes.csv", onclick: act(() => mark("clear", column)) }, `${column}: ${cell} ✕`)));
  await go(nearest(at_s));
}

async function loadStudy() {
  study = await ask("state");
  byId("take").replaceChildren(...study.takes.map(([name, about]) => new Option(`${name} · ${about}`, name)));
  byId("runs").hidden = !study.runs.length;
  byId("run").replaceChildren(new Option("none", ""), ...study.runs.map((name) => new Option(name, name, false, name === study.run)));
  byId("kind").lastElementChild.disabled = !study.run;
  if (!study.run && byId("kind").value === "model") byId("kind").value = "labels";
  Object.assign(byId("undo"), { disabled: !study.undo, title: study.undo ?? "" });
}

async function loadSpans() {
  [spans, chosen] = [await ask("worst", { kind: byId("kind").value }), -1];
  byId("worst").replaceChildren(...spans.map((span, i) => {
    const times = [...new Set([span.start_s, span.end_s].map(seconds))].join(" to ");
    const lines = [make("b", {}, span.why), make("span", { className: "faint" }, `${span.take}, ${times} s`)];
    return make("li", {}, make("button", { onclick: act(() => choose(i).then(() => scrollTo(0, 0))) }, ...lines));
  }));
  byId("empty").textContent = spans.length ? "" : study.built ? "There are none." : "This list needs a dataset. Run: rfdataset build";
}

async function choose(wanted) {
  if (!spans[wanted]) return;
  chosen = wanted;
  byId("worst").querySelectorAll("button").forEach((button, i) => button.classList.toggle("chosen", i === chosen));
  const { take: name, at_s, start_s, end_s } = spans[chosen];
  await openTake(name, at_s, [start_s, end_s]);
}

async function reload() {
  const [place, before] = [chosen, JSON.stringify(spans[chosen])];
  await loadStudy();
  await loadSpans();
  chosen = JSON.stringify(spans[place]) === before ? place : place - 1; // so that N goes on from here
  await openTake(take.id, take.time_s[index], span_s);
}

async function change(route, values) {
  try {
    const { said } = await ask(route, values, "POST");
    say(said ?? "");
  } finally {
    await reload();
  }
}

function mark(action, name = byId("name").value) {
  return change("mark", { take: take.id, action, name, span_s: span_s ?? [take.time_s[index], take.time_s[index]] });
}

async function play() {
  playing = !playing && {}; // a token, so that an earlier loop ends
  const [own, began, from_s] = [playing, performance.now(), index === take.time_s.length - 1 ? take.time_s[0] : take.time_s[index]];
  byId("play").textContent = playing ? "Pause" : "Play";
  try {
    while (own && own === playing) {
      const wanted = nearest(from_s + (performance.now() - began) / 1000);
      await (wanted === index ? new Promise((resume) => setTimeout(resume, 20)) : go(wanted));
      if (index === take.time_s.length - 1) break;
    }
  } finally {
    if (own && own === playing) [playing, byId("play").textContent] = [false, "Play"];
  }
}

function setEnd(end) {
  const time_s = take.time_s[index];
  if (!end) begun_s = time_s;
  span_s = end ? [Math.min(begun_s ?? span_s?.[0] ?? time_s, time_s), time_s] : [time_s, Math.max(span_s?.[1] ?? time_s, time_s)];
  showMoment();
}

// A span that the user has left is forgotten, so that no mark lands out of sight.
function jump(time_s) {
  if (span_s && (time_s < span_s[0] || time_s > span_s[1])) span_s = null;
  return go(nearest(time_s));
}

function enlarge(name) {
  large = name === large ? "" : name;
  drawTiles();
  byId("tiles").querySelector(".large")?.scrollIntoView({ block: "nearest" });
  return loadTiles();
}

function otherTake(step) {
  const option = byId("take").options[byId("take").selectedIndex + step];
  return option && openTake(option.value, 0);
}

const KEYS = {
  ArrowLeft: (event) => go(index - (event.shiftKey ? 10 : 1)),
  ArrowRight: (event) => go(index + (event.shiftKey ? 10 : 1)),
  Home: () => go(0),
  End: () => go(Infinity),
  PageUp: () => otherTake(-1),
  PageDown: () => otherTake(1),
  Escape: () => (large ? enlarge("") : ((span_s = null), showMoment())),
  " ": play,
  "[": () => setEnd(0),
  "]": () => setEnd(1),
  n: () => choose(chosen + 1),
  p: () => choose(chosen - 1),
  d: () => mark("drop"),
  u: () => change("undo"),
};

document.addEventListener("keydown", (event) => {
  const work = KEYS[event.key] ?? KEYS[event.key.toLowerCase()];
  const typing = event.target.matches("input:not([type=range], [type=checkbox]), select");
  // Many keyboards need AltGr, which Windows reports as Ctrl and Alt, for a bracket.
  const shortcut = (event.ctrlKey || event.metaKey || event.altKey) && !"[]".includes(event.key);
  if (!work || !take || typing || shortcut) return;
  event.preventDefault();
  act(work)(event);
});

// A control lets go of the keyboard once it has been used, so that the keys above work again.
function on(id, kind, work) {
  byId(id).addEventListener(kind, act((event) => {
    if (kind === "change") event.target.blur();
    return work(event);
  }));
}

on("take", "change", ({ target }) => openTake(target.value, 0));
on("time", "change", ({ target }) => jump(Number(target.value)));
on("slider", "input", ({ target }) => jump(Number(target.value)));
on("number", "change", async ({ target }) => {
  const found = await ask("find", { sample: target.value });
  await openTake(found.take, found.at_s);
});
on("run", "change", async ({ target }) => {
  say(target.value && `Running ${target.value} on the test samples…`, "unknown");
  if (target.value) byId("kind").value = "model";
  await change("run", { run: target.value });
  if (study.run) await choose(0);
});
on("kind", "change", () => loadSpans().then(() => choose(0)));
on("zoom", "change", loadTiles);
on("bones", "change", drawTiles);
on("back", "click", () => go(index - 1));
on("on", "click", () => go(index + 1));
on("play", "click", play);
on("undo", "click", () => change("undo"));
on("said", "click", () => {});
for (const button of document.querySelectorAll("[data-action]")) button.addEventListener("click", act(() => mark(button.dataset.action)));

let pressed = null; // where the pointer went down, and whether it has been dragged since
function follow(id, dragged, clicked) {
  byId(id).addEventListener("pointerdown", (event) => (pressed = { id, x: event.clientX, target: event.target, turn }));
  document.addEventListener("pointermove", (event) => {
    if (pressed?.id === id && (pressed.moved ||= Math.abs(event.clientX - pressed.x) > 4)) act(dragged)(event);
  });
  document.addEventListener("pointerup", (event) => {
    if (pressed?.id !== id) return;
    if (!pressed.moved) act(clicked)(event);
    pressed = null;
  });
}
document.addEventListener("pointercancel", () => (pressed = null));
const pointedAt = (clientX) => nearest(secondsAt(byId("timeline"), take, clientX));
follow("timeline", ({ clientX }) => {
  span_s = [pressed.x, clientX].map((x) => take.time_s[pointedAt(x)]).sort((a, b) => a - b);
  return go(pointedAt(clientX));
}, ({ clientX }) => jump(take.time_s[pointedAt(clientX)]));
follow("tiles", ({ clientX }) => {
  if (!pressed.target.closest(".pose")) return;
  turn = pressed.turn + (clientX - pressed.x) / 80;
  drawTiles();
}, ({ target }) => enlarge(target.closest("figure")?.dataset.name ?? large));
addEventListener("resize", () => take && (showMoment(), drawTiles()));

const start = act(async () => {
  const wish = new URLSearchParams(location.hash.slice(1));
  await loadStudy();
  if (study.run) byId("kind").value = "model";
  await loadSpans();
  if (wish.has("take") || !spans.length) await openTake(wish.get("take") ?? study.takes[0][0], Number(wish.get("at_s")));
  else await choose(0);
});
addEventListener("hashchange", start);
start();
