"use strict";
// Asks the command for the rig's state twice a second, and fills in live.html.

const byId = (id) => document.getElementById(id);
let large = "";

function fill(panel, { name, picture, caption = "", coverage, old_s, text = "", tone = "unknown", frames, rate, drops, clock, disk }) {
  const part = (selector) => panel.querySelector(selector);
  const listed = (...words) => words.filter(Boolean).join(" · ");
  panel.className = `panel ${tone} ${old_s ? "old" : ""} ${name === large ? "large" : ""}`;
  panel.dataset.name = part("b").textContent = name;
  part(".tone").textContent = text;
  part("img").hidden = !picture;
  if (picture && part("img").src !== picture) part("img").src = picture;
  Object.assign(part("meter"), { hidden: coverage === undefined, value: coverage ?? 0 });
  part(".faint").textContent = old_s ? `${old_s} s old; ${caption}` : caption;
  part(".rates").textContent = listed(rate, frames && `frames: ${frames}`, drops && `dropped: ${drops}`);
  part(".node").textContent = listed(clock && `clock ${clock}`, disk && `${disk} free`);
}

function banner(title, tone, step) {
  byId("title").textContent = title;
  byId("status").className = `panel verdict ${tone}`;
  byId("step").textContent = step;
}

function show({ title, tone, step, problems, tiles }) {
  banner(title, tone, step);
  byId("problems").replaceChildren(...problems.map((textContent) => Object.assign(document.createElement("li"), { textContent })));
  tiles.forEach((tile, i) => {
    if (!byId("tiles").children[i]) byId("tiles").append(byId("tile").content.cloneNode(true));
    fill(byId("tiles").children[i], tile);
  });
}

function enlarge(panel) {
  large = panel && panel.dataset.name !== large ? panel.dataset.name : "";
  for (const each of byId("tiles").children) each.classList.toggle("large", each.dataset.name === large);
  panel?.scrollIntoView({ block: "nearest" });
}

// The command does the waiting: a hidden tab's timers are too slow to catch the verdict.
async function poll() {
  for (let route = "state"; ; route = "next") {
    const address = `${route}?${new URLSearchParams({ large })}`;
    const state = await fetch(address, { signal: AbortSignal.timeout(5000) }).then((reply) => reply.json()).catch(() => null);
    document.body.className = !state?.tiles ? "lost" : state.over ? "ended" : "";
    if (state?.tiles) {
      show(state);
      if (state.over) return;
    } else {
      banner("Not live: no contact with the command", "check", "A take may still be running. See the terminal, or run: rfcapture list");
      await new Promise((resume) => setTimeout(resume, 1000));
    }
  }
}

byId("tiles").addEventListener("click", ({ target }) => enlarge(target.closest(".panel")));
document.addEventListener("keydown", ({ key, target }) => {
  if (key === "Enter" || key === "Escape") enlarge(key === "Enter" ? target.closest(".tiles > .panel") : null);
});
poll();
