// Sends forms. A refused form stays as it was typed, with the cause beside it.

import { refresh } from "./live.js";
import { notify, notifyOnNextPage } from "./notices.js";
import { leaveFor } from "./presses.js";
import { post } from "./server.js";

// The forms that wait for an answer, or for the page that it leads to, each with what it sent.
const busy = new Map();
// What was last sent, while it has no sure answer. Sent again, it has the same id and counts once.
let unanswered;

/** Gives true if the browser is on its way to another page. */
async function send(form, fields) {
  const address = form.getAttribute("action");
  const content = JSON.stringify([address, fields]);
  if (unanswered?.content !== content) unanswered = { content, id: crypto.randomUUID() };
  const { id } = unanswered;
  let response, answer;
  try {
    response = await post(address, { ...fields, request_id: id });
    answer = await response.json();
  } catch {
    return refuse(form, "The server did not answer. Send it again: it counts only once.");
  }
  if (response.status < 500 && unanswered?.id === id) unanswered = undefined;
  if (response.status === 401) return refuse(form, "You are signed out. Sign in in another tab, and send this again.");
  if (!response.ok) return refuse(form, answer.message, response.status);
  if (answer.question) return confirm(answer.question) && send(form, { ...fields, agreed: answer.agreed });
  // A listener cancels this event to keep the page, and then tells the sender itself.
  const accepted = new CustomEvent("accepted", { bubbles: true, cancelable: true, detail: { fields, answer } });
  if (!form.dispatchEvent(accepted)) return;
  const destination = answer.go || form.dataset.then;
  if (destination && !isReplaced(form)) {
    notifyOnNextPage(answer.notice);
    leaveFor(destination);
    return true;
  }
  form.closest("dialog")?.close();
  notify([answer.notice, ...answer.problems].join("\n"), answer.problems.length > 0);
  await refresh();
}

/** Whether its dialog has been opened anew, and may hold other text by now. */
function isReplaced(form) {
  return !form.isConnected && document.querySelector("dialog[open]");
}

function refuse(form, message, status = 0) {
  const place = form.checkVisibility() && form.querySelector(".refusal");
  if (!place) return notify(message, true);
  Object.assign(place, { textContent: message, hidden: false });
  place.dataset.status = status;
}

/** With nothing `sent`, the form is free again. */
function setBusy(form, sent) {
  const isBusy = Boolean(sent);
  if (isBusy) busy.set(form, sent);
  else busy.delete(form);
  form.ariaBusy = isBusy ? "true" : null;
  // A dialog closes with its answer, so it must not show more than was sent.
  if (!form.closest("dialog")) return;
  for (const field of form.querySelectorAll("input, textarea, select")) {
    field[field.matches("select, [type=checkbox]") ? "disabled" : "readOnly"] = isBusy;
  }
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.hasAttribute("data-command")) return;
  event.preventDefault();
  if (busy.has(form)) return;
  const fields = Object.fromEntries(new FormData(form));
  form.querySelector(".refusal")?.setAttribute("hidden", "");
  const sent = { action: form.getAttribute("action") };
  setBusy(form, sent);
  if (!(await send(form, fields)) && busy.get(form) === sent) setBusy(form);
});

// An update may turn a form into another command's, as Pause becomes Resume.
document.addEventListener("morphed", () => {
  for (const [form, sent] of busy) setBusy(form, form.getAttribute("action") === sent.action && sent);
});

// Back may bring the page out of the browser's memory, just as it was left.
addEventListener("pageshow", (event) => {
  if (!event.persisted) return;
  for (const form of busy.keys()) {
    setBusy(form);
    form.closest("dialog")?.close();
  }
  for (const form of document.querySelectorAll("main form:not([data-command])")) form.reset();
});
