// Not a module, so that it runs before the page is first painted.
document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";

document.addEventListener("click", (event) => {
  if (!event.target.closest("#theme")) return;
  const settings = document.documentElement.dataset;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (settings.theme || system) === "dark" ? "light" : "dark";
  // Back at the system's choice, it follows the system again.
  settings.theme = next === system ? "" : next;
  localStorage.setItem("theme", settings.theme);
});
