// Highlights a definition as it is typed, and has the server check and draw it.

import { post } from "./commands.js";
import { morph, parse } from "./morph.js";

const PAUSE_MS = 300;
const TOKEN = /("(?:[^"\\]|\\.)*"?)(\s*:)?|[^\s"{}[\]:,]+|[\s{}[\]:,]+/g;

const form = document.getElementById("editor");
const field = form.querySelector("textarea");
const mirror = form.querySelector(".sheet pre");
const checked = document.getElementById("checked");

let painted = [];
let saved = field.value;
let timer;

/** Repaints only the lines that changed. */
function paint() {
  const lines = field.value.split("\n");
  const shared = Math.min(lines.length, painted.length);
  let head = 0;
  let tail = 0;
  while (head < shared && lines[head] === painted[head]) head++;
  while (head + tail < shared && lines.at(-1 - tail) === painted.at(-1 - tail)) tail++;
  const rows = [...mirror.children];
  for (const row of rows.slice(head, rows.length - tail)) row.remove();
  const after = rows[rows.length - tail] ?? null;
  for (const line of lines.slice(head, lines.length - tail)) mirror.insertBefore(highlighted(line), after);
  painted = lines;
  field.scrollTop = 0;
}

function highlighted(line) {
  const row = document.createElement("div");
  for (const [token, quoted, colon = ""] of line.matchAll(TOKEN)) {
    const className = quoted ? (colon ? "key" : "text") : /^[\s{}[\]:,]/.test(token) ? "" : "literal";
    row.append(Object.assign(document.createElement("span"), { className, textContent: quoted ?? token }), colon);
  }
  return row;
}

async function check() {
  const text = field.value;
  let fresh, problem;
  try {
    const response = await post(form.dataset.check, { text });
    if (response.ok) fresh = parse(await response.text()).getElementById("checked");
    else problem = (await response.json()).message;
  } catch {
    problem = "The server does not answer.";
  }
  if (text !== field.value) return;
  Object.assign(form.querySelector(".refusal"), { hidden: !problem, textContent: `Not checked. ${problem}` });
  if (!fresh) return;
  // Half-typed JSON has no graph, so the last one stays.
  const graph = checked.querySelector(".graph");
  if (graph && !fresh.querySelector(".graph")) fresh.append(graph.cloneNode(true));
  morph(checked, fresh);
  for (const row of mirror.querySelectorAll(".flagged")) row.className = "";
  for (const button of checked.querySelectorAll("[data-line]")) {
    mirror.children[button.dataset.line - 1]?.classList.add("flagged");
  }
}

field.addEventListener("input", () => {
  paint();
  clearTimeout(timer);
  timer = setTimeout(check, PAUSE_MS);
});

// Tab is left alone, since it is the keyboard's way out.
field.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.isComposing) return;
  event.preventDefault();
  const line = field.value.slice(0, field.selectionStart).split("\n").at(-1);
  // Unlike setting the value, this can be undone.
  document.execCommand("insertText", false, `\n${line.match(/^\s*/)[0]}${/[{[]\s*$/.test(line) ? "  " : ""}`);
});

checked.addEventListener("click", (event) => {
  const index = event.target.closest("[data-line]")?.dataset.line - 1;
  if (!(index < painted.length)) return;
  const start = painted.slice(0, index).reduce((sum, line) => sum + line.length + 1, 0);
  field.focus({ preventScroll: true });
  field.setSelectionRange(start + Math.max(painted[index].search(/\S/), 0), start + painted[index].length);
  mirror.children[index].scrollIntoView({ block: "center" });
});

form.addEventListener("accepted", () => (saved = field.value));
addEventListener("beforeunload", (event) => field.value !== saved && event.preventDefault());

paint();
check();
