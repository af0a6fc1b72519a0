"use strict";
const { bones, bounds_m: [low, high] } = JSON.parse(document.getElementById("views").dataset.scene);
const COLOURS = ["#d95f02", "#1b78c2", "#1a7f4b", "#9b3fb5", "#c0322b", "#7a6a00", "#008b8b", "#555"];
const AXES = [[0, 2], [0, 1], [1, 2]]; // of each view: to the right, and up
const STALE_S = 1.5;

function draw(canvas, [right, up], people) {
  const pen = canvas.getContext("2d"), { width, height } = canvas;
  const scale = Math.min(width / (high[right] - low[right] + 1), height / (high[up] - low[up] + 0.6));
  const x = (m) => width / 2 + scale * (m - (low[right] + high[right]) / 2);
  const y = (m) => height / 2 - scale * (m - (low[up] + high[up]) / 2);
  const line = (...ends) => { pen.beginPath(); ends.forEach((end) => pen.lineTo(...end)); pen.stroke(); };
  pen.clearRect(0, 0, width, height);
  Object.assign(pen, { strokeStyle: "#dde1e7", fillStyle: "#5d6673", lineWidth: 1, font: "16px system-ui" });
  for (let m = -20; m <= 20; m++) {
    line([x(m), 0], [x(m), height]);
    line([0, y(m)], [width, y(m)]);
    pen.fillText(`${m} m`, x(m) + 3, height - 4);
  }
  for (const { slot, pose_m: pose } of people) {
    Object.assign(pen, { strokeStyle: COLOURS[slot], lineWidth: 5, lineCap: "round" });
    for (const ends of bones.map((bone) => bone.map((keypoint) => pose[keypoint]))) {
      if (ends.every((end) => end[0] !== null)) line(...ends.map((end) => [x(end[right]), y(end[up])]));
    }
  }
}

function tell(tone, text, people = []) {
  document.getElementById("banner").className = `panel verdict ${tone}`;
  document.getElementById("status").textContent = text;
  document.querySelectorAll("canvas").forEach((canvas, view) => draw(canvas, AXES[view], people));
}

async function poll() {
  try {
    const { people, rate_hz: rate, age_s: age } = await (await fetch("state")).json();
    const who = ["Nobody", "1 person"][people.length] ?? `${people.length} people`;
    if (age === null) tell("check", "Starting");
    else if (age > STALE_S) tell("fix", `No frames for ${age.toFixed(0)} s`);
    else tell("good", `${who}, ${rate.toFixed(0)} samples a second`, people);
    setTimeout(poll, 20);
  } catch {
    tell("check", "The command has ended, or cannot be reached");
    setTimeout(poll, 1000);
  }
}
poll();
