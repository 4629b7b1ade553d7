// Opens dialogs and sends forms. A refused form stays as it was typed, with the cause beside it.

import { refresh } from "./live.js";
import { notify, notifyOnNextPage } from "./notices.js";

// What each form last sent with no sure answer. Sent again, it has the same id and counts once.
const unanswered = new WeakMap();

export function post(address, fields) {
  return fetch(address, { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(fields) });
}

function open(button) {
  const dialog = document.getElementById(button.dataset.open);
  for (const { name, value } of button.attributes) {
    if (!name.startsWith("data-set-")) continue;
    const field = name.slice("data-set-".length);
    for (const input of dialog.querySelectorAll(`[name="${field}"]`)) input.value = value;
    for (const text of dialog.querySelectorAll(`[data-show="${field}"]`)) text.textContent = value;
  }
  dialog.querySelector(".refusal").hidden = true;
  dialog.showModal();
}

async function send(form) {
  const fields = Object.fromEntries(new FormData(form));
  if (fields[form.dataset.askIf] && !confirm(form.dataset.ask)) return;
  const address = form.getAttribute("action");
  const content = JSON.stringify([address, fields]);
  if (unanswered.get(form)?.content !== content) unanswered.set(form, { content, id: crypto.randomUUID() });
  let response, answer;
  try {
    response = await post(address, { ...fields, request_id: unanswered.get(form).id });
    answer = await response.json();
  } catch {
    return refuse(form, "The server did not answer. Send it again: it counts only once.");
  }
  if (response.status < 500) unanswered.delete(form);
  if (response.status === 401) return refuse(form, "You are signed out. Sign in in another tab, and send this again.");
  if (!response.ok) return refuse(form, answer.message);
  form.dispatchEvent(new Event("accepted", { bubbles: true }));
  const destination = answer.go || form.dataset.then;
  if (destination) {
    notifyOnNextPage(answer.notice);
    return location.assign(destination);
  }
  form.closest("dialog")?.close();
  form.reset();
  notify([answer.notice, ...answer.problems].join("\n"), answer.problems.length > 0);
  await refresh();
}

function refuse(form, message) {
  const place = form.querySelector(".refusal");
  if (place) Object.assign(place, { textContent: message, hidden: false });
  else notify(message, true);
}

document.addEventListener("click", (event) => {
  const opener = event.target.closest("[data-open]");
  if (opener) open(opener);
  event.target.closest("[data-close]")?.closest("dialog").close();
});

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.hasAttribute("data-command")) return;
  event.preventDefault();
  if (form.ariaBusy === "true") return;
  form.ariaBusy = "true";
  await send(form);
  form.ariaBusy = null;
});
