// Saving a card's table as CSV, or its plot as SVG.
const SVG = "http://www.w3.org/2000/svg";
const PAINT = [
  "fill", "fill-opacity", "stroke", "stroke-width", "stroke-opacity", "stroke-linecap",
  "font-family", "font-size", "font-weight",
];

function save(card, extension, type, text) {
  const title = card.querySelector("h3").textContent.toLowerCase();
  const link = document.createElement("a");
  link.download = `${title.match(/[a-z0-9]+/g)?.slice(0, 8).join("-") ?? "table"}.${extension}`;
  link.href = URL.createObjectURL(new Blob([text], { type }));
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
}

function csvField(cell) {
  let text = cell.textContent.trim().replace(/\s+/g, " ");
  if (cell.matches("td.n")) {
    text = text.replaceAll("−", "-").replace(/^–$/, "");
    if (/^[+-]?[\d,.]+%?$/.test(text)) return text.replace(/[+,]/g, "");
  }
  // A spreadsheet would run these as formulas. Where it splits at semicolons, a cell can also start after one.
  text = text.replace(/(^|;\s*)(?=["=+\-@＝＋－＠])/g, "$1'");
  return `"${text.replaceAll('"', '""')}"`;
}

function saveTable(button) {
  const card = button.closest(".card");
  const lines = [...card.querySelectorAll("tr:not([hidden])")].map((row) => [...row.cells].map(csvField).join(","));
  save(card, "csv", "text/csv", `\ufeff${lines.join("\r\n")}\r\n`); // by the mark, Excel knows that it is UTF-8
}

function savePlot(button) {
  const card = button.closest(".card");
  const plot = card.querySelector(".plot > svg");
  const copy = plot.cloneNode(true);
  const copies = copy.querySelectorAll("*");
  plot.querySelectorAll("*").forEach((element, position) => {
    const style = getComputedStyle(element);
    for (const name of PAINT) copies[position].setAttribute(name, style.getPropertyValue(name));
  });
  const set = (element, attributes) => {
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    return element;
  };
  const [width, height, margin] = [600, plot.height.baseVal.value, 20];
  const size = { width: width + 2 * margin, height: height + 2 * margin };
  const sheet = set(document.createElementNS(SVG, "svg"), { ...size, viewBox: `0 0 ${size.width} ${size.height}` });
  sheet.append(
    set(document.createElementNS(SVG, "rect"), { ...size, fill: getComputedStyle(card).backgroundColor }),
    set(copy, { x: margin, y: margin, width, overflow: "visible" }),
  );
  save(card, "svg", "image/svg+xml", new XMLSerializer().serializeToString(sheet));
}
