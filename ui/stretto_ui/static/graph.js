// Pans and zooms the graph: by dragging, pinching, the wheel, buttons and keys.

const LEAST_SCALE = 0.05;
const MOST_SCALE = 2.5;
// Below this the text is hard to read, so a graph starts no smaller and shows where the work is.
const READABLE_SCALE = 0.6;
const KEY_STEP = 60;
const MOVES = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
const URGENT = ["failed", "retrying", "running", "waiting"];

const view = { x: 0, y: 0, scale: 1, isChosen: false };
const pointers = new Map();
let dragged = 0;

const canvas = () => document.querySelector(".canvas");
const drawing = () => document.querySelector(".drawing");
const clamp = (value, least, most) => Math.min(Math.max(value, least), most);

function place(x, y, scale, isChosen = true) {
  Object.assign(view, { x, y, scale, isChosen });
  drawing().style.transform = `translate(${x}px, ${y}px) scale(${scale})`;
}

function fit(leastScale) {
  const { clientWidth, clientHeight } = canvas();
  const [width, height] = [drawing().width.baseVal.value, drawing().height.baseVal.value];
  const whole = Math.min(clientWidth / width, clientHeight / height, 1);
  // One that must be moved about anyway may as well be large.
  const scale = whole >= leastScale ? whole : clamp(clientWidth / width, leastScale, 0.9);
  const node = URGENT.map((tone) => drawing().querySelector(`.node.tone-${tone}:not(.join, .loop)`)).find(Boolean);
  const { e, f } = (node ?? drawing().querySelector(".node")).transform.baseVal[0].matrix;
  const [spareX, spareY] = [clientWidth - width * scale, clientHeight - height * scale];
  const x = spareX >= 0 ? spareX / 2 : clamp(clientWidth / 2 - (e + 100) * scale, spareX, 0);
  const y = spareY >= 0 ? 0 : clamp(clientHeight / 2 - (f + 26) * scale, spareY, 0);
  place(x, y, scale, leastScale < READABLE_SCALE);
}

function zoom(factor, clientX, clientY) {
  const frame = canvas().getBoundingClientRect();
  const x = clientX === undefined ? frame.width / 2 : clientX - frame.left;
  const y = clientY === undefined ? frame.height / 2 : clientY - frame.top;
  const scale = clamp(view.scale * factor, LEAST_SCALE, MOST_SCALE);
  place(x - ((x - view.x) * scale) / view.scale, y - ((y - view.y) * scale) / view.scale, scale);
}

const pan = (x, y) => place(view.x + x, view.y + y, view.scale);
const ACTIONS = { in: () => zoom(1.25), out: () => zoom(0.8), fit: () => fit(LEAST_SCALE) };
const KEYS = { "+": "in", "=": "in", "-": "out", 0: "fit" };

function settle() {
  if (!drawing()) return;
  if (view.isChosen) pan(0, 0);
  else fit(READABLE_SCALE);
}

function onCanvas(name, listener) {
  if (!document.querySelector(".canvas, #editor")) return;
  document.addEventListener(name, (event) => event.target.closest?.(".canvas") && listener(event), { passive: false, capture: true });
}

onCanvas("pointerdown", (event) => {
  if (event.button === 0) pointers.set(event.pointerId, event);
  dragged = 0;
});
onCanvas("dragstart", (event) => event.preventDefault());
// A drag that ends on a task does not open it.
onCanvas("click", (event) => event.detail && dragged > 4 && event.preventDefault());

onCanvas("wheel", (event) => {
  // A pinch on a trackpad arrives as Ctrl and the wheel. The wheel alone scrolls the page.
  if (!event.ctrlKey && !event.metaKey) return;
  event.preventDefault();
  zoom(Math.exp(-clamp(event.deltaY, -25, 25) / 100), event.clientX, event.clientY);
});

onCanvas("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key in MOVES) pan(...MOVES[event.key].map((each) => each * KEY_STEP));
  else if (event.key in KEYS) ACTIONS[KEYS[event.key]]();
  else return;
  event.preventDefault();
});

onCanvas("focusin", ({ target }) => {
  if (!target.matches("a:focus-visible")) return;
  const [box, frame] = [target, canvas()].map((each) => each.getBoundingClientRect());
  if (box.left < frame.left || box.right > frame.right || box.top < frame.top || box.bottom > frame.bottom) {
    pan((frame.left + frame.right - box.left - box.right) / 2, (frame.top + frame.bottom - box.top - box.bottom) / 2);
  }
});

document.addEventListener("pointermove", (event) => {
  const last = pointers.get(event.pointerId);
  if (!last) return;
  pointers.set(event.pointerId, event);
  const other = [...pointers.values()].find((each) => each !== event);
  const apart = (one, two) => Math.hypot(one.clientX - two.clientX, one.clientY - two.clientY);
  dragged += apart(event, last);
  if (other) zoom(apart(event, other) / (apart(last, other) || 1), other.clientX, other.clientY);
  else pan(event.clientX - last.clientX, event.clientY - last.clientY);
});

for (const name of ["pointerup", "pointercancel"]) {
  document.addEventListener(name, (event) => pointers.delete(event.pointerId));
}
document.addEventListener("click", (event) => ACTIONS[event.target.closest("[data-zoom]")?.dataset.zoom]?.());
document.addEventListener("morphed", settle);
addEventListener("resize", settle);
settle();
