// Users' text enters the page through textContent alone.
const byId = (id) => document.getElementById(id);
const NO_VALUE = "#eeeeee";
const chooser = byId("map-plane");
let shown = data.hits.indexOf(data.hits.reduce((a, b) => Math.max(a, b)));
let held = false;

function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

const cells = data.cells.map((points, unit) => {
  const cell = document.createElementNS(byId("map").namespaceURI, "polygon");
  cell.setAttribute("points", points);
  cell.addEventListener("pointerenter", () => held || show(unit));
  cell.addEventListener("click", () => {
    held = !(held && unit === shown);
    show(unit);
  });
  return byId("map-cells").appendChild(cell);
});

function paint() {
  const plane = data.planes[chooser.selectedIndex];
  const palette = plane.palette ?? data.ramp;
  cells.forEach((cell, unit) => {
    const colour = palette[plane.codes[unit]] ?? NO_VALUE;
    cell.setAttribute("fill", colour);
    cell.setAttribute("stroke", plane.words ? "#ffffff66" : colour);
  });
  byId("map-key").replaceChildren(...(plane.words ? wordKey(plane) : numberKey(plane)));
  show(shown);
}

function wordKey(plane) {
  return plane.key.map((code) => {
    const entry = element("span", plane.words[code], "word");
    const swatch = element("i");
    swatch.style.background = plane.palette[code];
    entry.prepend(swatch);
    return entry;
  });
}

function numberKey(plane) {
  const ramp = element("div", "", "ramp");
  ramp.style.background = `linear-gradient(to right, ${data.ramp.join(",")})`;
  return [ramp, ...plane.ticks.map((tick) => element("span", tick))];
}

function show(unit) {
  shown = unit;
  byId("map-pointer").setAttribute("points", data.cells[unit]);
  byId("map-title").textContent = `Tile ${unit} and its typical values${held ? " (held)" : ""}`;
  const values = data.planes.flatMap((plane, number) => {
    const style = number === chooser.selectedIndex ? "current" : "";
    const value = plane.words ? plane.words[plane.codes[unit]] : plane.texts[unit];
    return [element("dt", plane.name, style), element("dd", value, style)];
  });
  byId("map-values").replaceChildren(...values);
  showRows(unit);
}

function showRows(unit) {
  const rows = data.examples[unit] ?? [];
  const count = data.hits[unit];
  const note = count ? `${rows.length} of the ${count.toLocaleString("en")} rows on this tile:` : "No row sits on this tile.";
  byId("map-rows-note").textContent = note;
  const table = byId("map-rows");
  table.replaceChildren();
  table.createTHead().insertRow().append(...data.columns.map((name) => element("th", name)));
  const body = table.createTBody();
  for (const row of rows) body.insertRow().append(...row.map((cell) => element("td", cell)));
}

byId("map").addEventListener("keydown", (event) => {
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -data.width, ArrowDown: data.width }[event.key];
  if (step && cells[shown + step]) {
    event.preventDefault();
    show(shown + step);
  }
});
chooser.append(...data.planes.map((plane) => element("option", plane.name)));
chooser.addEventListener("change", paint);
paint();
