// Draws each .chart from the plotly JSON beside it, in the colours of the style sheet.
// This is a module, so it runs once however many charts name it.
const charts = [...document.querySelectorAll(".chart")];

// A variable holds light-dark(...), which only a real property resolves.
function resolveColour(variable) {
  const probe = document.body.appendChild(document.createElement("i"));
  probe.style.color = variable;
  const colour = getComputedStyle(probe).color;
  probe.remove();
  return colour;
}

// "var(--name)" is a palette colour, and "var(--name)/0.1" the same with an opacity.
function withPalette(_key, value) {
  const match = typeof value === "string" && /^(var\(--[\w-]+\))(?:\/([\d.]+))?$/.exec(value);
  if (!match) return value;
  const colour = resolveColour(match[1]);
  return match[2] ? colour.replace("rgb(", "rgba(").replace(")", `, ${match[2]})`) : colour;
}

async function draw(chart) {
  const { data, layout } = JSON.parse(chart.nextElementSibling.textContent, withPalette);
  layout.font = { ...layout.font, family: getComputedStyle(chart).fontFamily };
  const isFirstDrawing = !("drawn" in chart.dataset);
  if (isFirstDrawing) chart.replaceChildren();
  const { heightPixels, linkPrefix } = layout.meta ?? {};
  if (heightPixels) chart.style.height = `${heightPixels}px`;
  // The placeholder's layout must be gone before plotly measures its box.
  chart.classList.remove("waiting");
  await Plotly.react(chart, data, layout, { displayModeBar: false, responsive: true });
  chart.dataset.drawn = "";
  if (isFirstDrawing && linkPrefix) {
    chart.on("plotly_click", ({ points: [point] }) => {
      location.assign(`${linkPrefix}${encodeURIComponent(point.text ?? point.y)}/`);
    });
  }
}

// The content security policy forbids the <style> elements that plotly would add. It looks each
// up by id first, so it is handed a sheet made by script for its own rules, and none for maps.
function standInForStyle(id) {
  const standIn = document.head.appendChild(document.createElement("meta"));
  return Object.assign(standIn, { id, sheet: new CSSStyleSheet() }).sheet;
}
document.adoptedStyleSheets.push(standInForStyle("plotly.js-style-global"));
standInForStyle("17ae9e42e4fa3e7c06fe95ec91b1119e5a4c05dc79afabe050bbaba88da47580");

// plotly sets a style attribute on heat maps, which the policy allows only through the CSSOM.
const { setAttribute } = Element.prototype;
SVGElement.prototype.setAttribute = function (name, value) {
  if (name === "style") this.style.cssText = value;
  else setAttribute.call(this, name, value);
};

const script = document.createElement("script");
script.src = charts[0].dataset.plotly;
script.onerror = () => {
  for (const chart of charts) chart.textContent = "The chart could not be loaded. Reload the page.";
};
script.onload = () => {
  const drawAll = () => charts.forEach(draw);
  drawAll();
  document.addEventListener("themechange", drawAll);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawAll);
};
document.head.append(script);
