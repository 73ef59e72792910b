// The controls of the tissue report. Names are the user's text, so they enter the page only as text nodes.
const tissue = JSON.parse(byId("tissue").textContent);
const geneOfColumn = new Map(tissue.genes.map((gene, place) => [gene.column, Object.assign(gene, { place })]));
const geneNamed = (name) => tissue.genes.find((gene) => gene.name.toLowerCase() === name.trim().toLowerCase());

// Okabe and Ito's colours, and five steps of viridis. Both stay distinct for colour-blind readers.
const PALETTE = ["0072b2", "e69f00", "009e73", "cc79a7", "56b4e9", "d55e00", "f0e442", "000000"].map(rgb);
const STEPS = ["fde725", "5ec962", "21918c", "3b528b", "440154"].map(rgb);
const [FAINT, GREY] = ["e4e4e4", "a6a6a6"].map(rgb);
const MOST_CHART_TYPES = 36;

function rgb(hex) {
  return [0, 2, 4].map((at) => parseInt(hex.slice(at, at + 2), 16));
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

async function unpack(text, Kind) {
  const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Kind(await new Response(stream).arrayBuffer());
}

async function readCells(map) {
  const cells = { all: Int32Array.from({ length: map.cells }, (_, cell) => cell) };
  const kinds = { places: Float32Array, origins: Float64Array, confidence: Uint8Array };
  for (const name of [...Object.keys(kinds), "section", ...Object.keys(map.names)]) {
    cells[name] = await unpack(map[name], kinds[name] ?? Int32Array);
  }
  return cells;
}
const loaded = tissue.map && readCells(tissue.map);

// Sorts cells into layers. `layerOf` gives the place of a cell's layer.
function layered(layers, cells, layerOf) {
  for (const layer of layers) layer.cells = [];
  for (const cell of cells) layers[layerOf(cell)].cells.push(cell);
  return layers.filter((layer) => layer.cells.length);
}

function typeLayers(cells, shown) {
  const coloured = tissue.map.commonest.slice(0, PALETTE.length);
  const layers = [
    { name: "unassigned", colour: FAINT },
    { name: "other types", colour: GREY },
    ...coloured.map((name, place) => ({ name, colour: PALETTE[place] })),
  ];
  const layerOf = tissue.map.names.predicted_label.map((name) =>
    name === "unassigned" ? 0 : 2 + coloured.indexOf(name),
  );
  return layered(layers, shown, (cell) => layerOf[cells.predicted_label[cell]]);
}

function groupLayers(cells, shown, column, name) {
  const code = tissue.map.names[column].indexOf(name);
  const layers = [
    { name: "other cells", colour: FAINT },
    { name, colour: PALETTE[0], radius: 1.5 },
  ];
  return layered(layers, shown, (cell) => Number(cells[column][cell] === code));
}

function confidenceLayers(cells, shown) {
  const layers = STEPS.map((colour, step) => ({ name: `${80 - 20 * step}–${100 - 20 * step}%`, colour }));
  return layered(layers, shown, (cell) => 4 - Math.min(4, Math.floor(cells.confidence[cell] / 20)));
}

async function geneLayers(shown, gene) {
  const counts = await unpack(tissue.map.counts[gene.place], Uint8Array);
  const detected = counts.filter(Boolean).sort();
  const high = Math.max(5, detected[Math.floor(0.98 * detected.length)] ?? 0);
  const starts = [1, 2, 3, 4, 5].map((least, step) => Math.max(least, Math.round(high ** (step / 4))));
  const range = (step) => [...new Set([starts[step], starts[step + 1] - 1])].join("–");
  const layers = [
    { name: "0 counts", colour: FAINT },
    ...STEPS.map((colour, step) => ({ name: step < 4 ? range(step) : `${starts[4]} or more`, colour })),
  ];
  const counted = shown.filter((cell) => cell < counts.length);
  return layered(layers, counted, (cell) => starts.findLastIndex((start) => counts[cell] >= start) + 1);
}

function showKey(key, layers) {
  const swatch = ({ colour }) => element("span", { className: "swatch", style: `background: rgb(${colour})` });
  key.replaceChildren(...layers.map((layer) => element("li", {}, swatch(layer), layer.name)));
}

async function startMap() {
  const cells = await loaded;
  const { names } = tissue.map;
  const map = new TissueMap(byId("map"), cells.places);
  const [view, geneInput, sample] = ["view", "gene", "sample"].map(byId);
  let shown = cells.all;

  const redraw = async () => {
    const asked = geneInput.value.trim();
    const gene = asked && geneNamed(asked);
    const { column, name } = view.selectedOptions[0].dataset;
    let [title, layers] = [view.selectedOptions[0].text, null];
    if (gene) [title, layers] = [`Counts of ${gene.name}`, await geneLayers(shown, gene)];
    else if (column) layers = groupLayers(cells, shown, column, name);
    else layers = view.value === "confidence" ? confidenceLayers(cells, shown) : typeLayers(cells, shown);
    if (asked !== geneInput.value.trim()) return; // the user has typed on
    map.show(layers);
    showKey(byId("key"), layers);
    const place = sample?.value ? `, in ${sample.selectedOptions[0].text}` : "";
    byId("shown").textContent = `${title}${place}.${asked && !gene ? ` This page has no gene named ${asked}.` : ""}`;
  };
  const choose = (option) => {
    option.selected = true;
    geneInput.value = "";
    return redraw();
  };
  view.addEventListener("change", () => choose(view.selectedOptions[0]));
  geneInput.addEventListener("input", redraw);
  sample?.addEventListener("change", () => {
    shown = sample.value ? cells.all.filter((cell) => cells.sample[cell] === Number(sample.value)) : cells.all;
    map.fit(shown.length ? shown : cells.all);
    redraw();
  });
  byId("zoom-in").addEventListener("click", () => map.zoom(2));
  byId("zoom-out").addEventListener("click", () => map.zoom(0.5));
  byId("reset").addEventListener("click", () => map.fit(shown));
  for (const button of document.querySelectorAll("button[data-name]")) {
    button.addEventListener("click", () => {
      choose([...view.options].find((option) => option.dataset.name === button.dataset.name));
      byId("viewer").scrollIntoView();
    });
  }
  byId("gene-names").append(...tissue.genes.map((gene) => new Option(gene.name)));
  map.listen((x, y) => {
    const cell = map.nearest(x, y, shown);
    if (cell < 0) return;
    const [atX, atY] = [0, 1].map((axis) => {
      const value = cells.places[2 * cell + axis] + cells.origins[2 * cells.section[cell] + axis];
      return value.toLocaleString("en", { maximumSignificantDigits: 5 });
    });
    const label = names.population[cells.population[cell]] ?? names.predicted_label[cells.predicted_label[cell]];
    const finest = names.best_label ? `, best fine type ${names.best_label[cells.best_label[cell]]}` : "";
    const from = names.sample.length > 1 ? `, sample ${names.sample[cells.sample[cell]]}` : "";
    byId("pointed").textContent =
      `Nearest cell: x ${atX}, y ${atY}${from}, ${label}, confidence ${cells.confidence[cell]}%${finest}`;
  });
  map.fit(shown);
  await redraw();
}
if (tissue.map) startMap();

// Each side is scaled to its own highest type, because the two platforms differ in efficiency.
function scaled(means) {
  const most = Math.max(...means.map((mean) => mean ?? 0)) || 1;
  return means.map((mean) => (mean === null ? null : mean / most));
}

async function showEvidence(row) {
  const gene = geneOfColumn.get(Number(row.dataset.column));
  byId("evidence-title").textContent = `${row.cells[0].textContent}: ${row.dataset.verdict}`;
  const advice = [...document.querySelectorAll("#advice dt")].find((term) => term.textContent === row.dataset.verdict);
  byId("evidence-advice").textContent = advice.nextElementSibling.textContent;
  const sides = gene?.reference ? [gene.reference, gene.tissue] : [];
  const shares = sides.map(scaled);
  const order = sides.length ? [...tissue.types.keys()] : [];
  order.sort((a, b) => shares[0][b] + shares[1][b] - shares[0][a] - shares[1][a]);
  const bar = (side, type) =>
    element(
      "td",
      { className: "bar", style: `--share: ${100 * shares[side][type]}%` },
      sides[side][type]?.toFixed(2) ?? "too few cells",
    );
  byId("evidence-rows").replaceChildren(
    ...order.map((type) =>
      element("tr", {}, element("th", { scope: "row" }, tissue.types[type]), bar(0, type), bar(1, type)),
    ),
  );
  byId("evidence-counts").hidden = !sides.length;
  byId("evidence-place").hidden = !(gene && tissue.map);
  byId("evidence").showModal();
  if (!gene || !tissue.map) return;
  const cells = await loaded;
  const [map, layers] = [new TissueMap(byId("evidence-map"), cells.places), await geneLayers(cells.all, gene)];
  map.fit(cells.all.subarray(0, tissue.map.counted));
  map.show(layers);
  showKey(byId("evidence-key"), layers);
}
byId("verdicts").tBodies[0].addEventListener("click", ({ target }) => showEvidence(target.closest("tr")));

function showMarkers() {
  const groups = Object.entries(tissue.markers);
  const words = searchTerms(byId("marker-search").value);
  const named = (word) => groups.filter(([type]) => type.toLowerCase() === word);
  const found = words.flatMap((word) => {
    if (named(word).length) return named(word);
    const genes = word.split(/\s+/).map(geneNamed).filter((gene) => gene?.reference);
    if (!genes.length) return groups.filter(([type]) => type.toLowerCase().includes(word));
    return genes.map((gene) => [tissue.types[scaled(gene.reference).indexOf(1)] ?? "no type", [gene.column]]);
  });
  const rows = (words.length ? found : groups).filter(([, columns]) => columns.length).slice(0, MOST_CHART_TYPES);
  const chosen = new Set([...rows, ...groups].map(([type]) => tissue.types.indexOf(type)).filter((type) => type >= 0));
  const types = [...chosen].slice(0, MOST_CHART_TYPES);
  const shade = (share) => (share === null ? "transparent" : `rgb(0 70 130 / ${share})`);
  const geneRow = (gene) => {
    const [reference, measured] = [gene.reference, gene.tissue].map(scaled);
    const square = (type) =>
      element("td", {
        title: `${gene.name} in ${tissue.types[type]}: reference ${gene.reference[type]}, tissue ${gene.tissue[type] ?? "too few cells"}`,
        style: `background: linear-gradient(${shade(reference[type])} 50%, ${shade(measured[type])} 50%)`,
      });
    return element("tr", {}, element("th", { scope: "row" }, gene.name), ...types.map(square));
  };
  const heading = (type) => element("th", { scope: "col" }, element("span", {}, tissue.types[type]));
  const group = ([type, columns]) =>
    element(
      "tbody",
      {},
      element("tr", {}, element("th", { scope: "rowgroup", colSpan: types.length + 1 }, `Markers of ${type}`)),
      ...columns.map((column) => geneRow(geneOfColumn.get(column))),
    );
  const head = element("thead", {}, element("tr", {}, element("th", {}, "gene"), ...types.map(heading)));
  byId("marker-chart").replaceChildren(...(rows.length ? [head, ...rows.map(group)] : []));
  const cut = groups.length > MOST_CHART_TYPES ? `${MOST_CHART_TYPES} types are shown at a time.` : "";
  byId("marker-found").textContent = rows.length ? cut : "No marker or gene matches.";
}
byId("marker-search").addEventListener("input", showMarkers);
showMarkers();
