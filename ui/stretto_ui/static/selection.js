// Choosing runs in a list, for one command to all of them.

const boxes = () => [...document.querySelectorAll("[name=run]")];

function show() {
  const bulk = document.getElementById("bulk");
  const all = document.getElementById("all-runs");
  if (!bulk || !all) return;
  const chosen = boxes().filter((box) => box.checked).map((box) => box.value);
  all.checked = chosen.length === boxes().length;
  all.indeterminate = chosen.length > 0 && !all.checked;
  bulk.hidden = !chosen.length;
  bulk.querySelector("b").textContent = `${chosen.length} selected`;
  for (const field of document.querySelectorAll("[name=runs]")) field.value = chosen.join(" ");
}

function chooseAll(checked) {
  for (const box of boxes()) box.checked = checked;
}

document.addEventListener("change", (event) => {
  if (event.target.id === "all-runs") chooseAll(event.target.checked);
  show();
});
document.addEventListener("accepted", () => chooseAll(false));
document.addEventListener("morphed", show);
addEventListener("pageshow", show);
