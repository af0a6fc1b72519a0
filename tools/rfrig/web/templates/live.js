"use strict";
// Asks the command for the rig's state twice a second, and fills in live.html.

const byId = (id) => document.getElementById(id);

function fill(panel, { name, picture, caption = "", coverage, old_s, figures = [], state = "", bad, blind }) {
  const part = (selector) => panel.querySelector(selector);
  const [frames, rate, drops, clock, disk] = figures;
  panel.className = `panel ${bad ? "fix" : "good"} ${old_s ? "old" : ""}`;
  part("b").textContent = name;
  part(".tone").textContent = state;
  part("img").hidden = !picture;
  if (picture && part("img").src !== picture) part("img").src = picture;
  Object.assign(part("meter"), { hidden: coverage === undefined, value: coverage ?? 0 });
  part(".faint").textContent = old_s ? `${old_s} s old; ${caption}` : caption;
  const counts = blind ? [`${frames} frames expected`, "drops unknown"] : [rate, `${frames} frames`, `${drops} dropped`];
  part(".rates").textContent = frames ? counts.filter(Boolean).join(" · ") : "";
  part(".node").textContent = frames ? `clock ${clock} · ${disk} free` : "";
}

function show({ title, problems, tiles }) {
  byId("title").textContent = title;
  byId("status").className = `panel verdict ${problems.length || tiles.some((tile) => tile.bad) ? "fix" : "good"}`;
  byId("problems").replaceChildren(...problems.map((textContent) => Object.assign(document.createElement("li"), { textContent })));
  tiles.forEach((tile, i) => {
    if (!byId("tiles").children[i]) byId("tiles").append(byId("tile").content.cloneNode(true));
    fill(byId("tiles").children[i], tile);
  });
}

async function poll() {
  const state = await fetch("state", { signal: AbortSignal.timeout(5000) }).then((reply) => reply.json()).catch(() => null);
  document.body.className = state ? "" : "ended";
  if (state) {
    show(state);
  } else {
    byId("title").textContent = "Not live: the command has ended, or cannot be reached";
    byId("status").className = "panel verdict check";
  }
  setTimeout(poll, state ? 500 : 3000);
}

poll();
