// Charts are drawn in fixed colours and sizes, so paper needs them light and scalable.
const root = document.documentElement;
let screenTheme = null;

function setTheme(theme) {
  root.dataset.theme = theme;
  document.dispatchEvent(new Event("themechange"));
}

addEventListener("beforeprint", () => {
  screenTheme ??= root.dataset.theme;
  setTheme("light");
  for (const svg of document.querySelectorAll(".chart .main-svg")) {
    svg.setAttribute("viewBox", `0 0 ${svg.getAttribute("width")} ${svg.getAttribute("height")}`);
  }
});

addEventListener("afterprint", () => {
  for (const svg of document.querySelectorAll(".chart .main-svg")) svg.removeAttribute("viewBox");
  setTheme(screenTheme ?? root.dataset.theme);
  screenTheme = null;
});

document.querySelector("#print")?.addEventListener("click", () => print());
