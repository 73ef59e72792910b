"use strict";

const byId = (id) => document.getElementById(id);

for (const table of document.querySelectorAll("table.sortable")) {
  const headings = [...table.tHead.rows[0].cells];
  for (const [column, heading] of headings.entries()) {
    heading.tabIndex = 0;
    heading.addEventListener("keydown", ({ key }) => key === "Enter" && heading.click());
    heading.addEventListener("click", () => {
      const sign = heading.ariaSort === "ascending" ? -1 : 1;
      headings.forEach((other) => other.removeAttribute("aria-sort"));
      heading.ariaSort = sign > 0 ? "ascending" : "descending";
      const numeric = heading.classList.contains("number");
      const key = (row) => row.cells[column].dataset.value ?? row.cells[column].textContent.trim();
      const compare = (a, b) =>
        !a || !b ? !a - !b : sign * (numeric ? a - b : a.localeCompare(b, undefined, { numeric: true }));
      table.tBodies[0].append(...[...table.tBodies[0].rows].sort((a, b) => compare(key(a), key(b))));
    });
  }
}

const searchTerms = (text) => text.toLowerCase().split(/[,;]/).map((term) => term.trim()).filter(Boolean);

// A row's terms are its gene and the types that it marks. The first rule that finds a row is used.
const MATCH_RULES = [
  (query, terms) => terms.includes(query),
  (query, [gene]) => query.split(/\s+/).includes(gene),
  (query, terms) => terms.slice(1).some((term) => ` ${term} `.includes(` ${query} `)),
  (query, terms) => terms.some((term) => term.startsWith(query)),
];

for (const input of document.querySelectorAll("input[data-filters]")) {
  const rows = [...byId(input.dataset.filters).tBodies[0].rows];
  const terms = new Map(rows.map((row) => [row, JSON.parse(row.dataset.terms).map((term) => term.toLowerCase())]));
  const matching = (query) =>
    MATCH_RULES.map((rule) => rows.filter((row) => rule(query, terms.get(row)))).find((found) => found.length) ?? [];
  input.addEventListener("input", () => {
    const whole = input.value.trim().toLowerCase(); // a type's name may contain a comma
    const queries = rows.some((row) => terms.get(row).includes(whole)) ? [whole] : searchTerms(whole);
    const shown = new Set(queries.flatMap(matching));
    for (const row of rows) row.hidden = queries.length > 0 && !shown.has(row);
    input.closest("p").lastElementChild.textContent = queries.length ? `${shown.size} of ${rows.length} shown` : "";
  });
}

for (const box of document.querySelectorAll(".scroll")) {
  const hint = Object.assign(document.createElement("p"), { className: "sideways screen", hidden: true });
  hint.textContent = "Scroll sideways to see more →";
  box.before(hint);
  const update = () => (hint.hidden = box.scrollWidth <= box.clientWidth + 1);
  new ResizeObserver(() => requestAnimationFrame(update)).observe(box);
}

// Print everything that is folded.
const folded = [...document.querySelectorAll("details")];
addEventListener("beforeprint", () => folded.forEach((one) => (one.open = true)));
addEventListener("afterprint", () => folded.forEach((one) => (one.open = false)));

const search = byId("search");
if (search) {
  const SHOWN = 12;
  const genes = JSON.parse(byId("accuracies").textContent)
    .map(([name, id, r, measured]) => ({ name, id, r, measured, key: `${name} ${id}`.toLowerCase() }))
    .sort((a, b) => (b.r ?? -2) - (a.r ?? -2));
  const verdict = ({ r, measured }) => {
    if (measured) return "measured by the panel";
    if (r === null) return "unknown: it does not vary, or was always in the tested panels";
    if (r >= 0.7) return "well imputed";
    return r >= 0.4 ? "roughly imputed: use only averages over many cells" : "poorly imputed: measure it if you need it";
  };
  const show = () => {
    const query = search.value.trim().toLowerCase();
    const exact = (gene) => gene.name.toLowerCase() === query;
    const matches = genes.filter((gene) => (query ? gene.key.includes(query) : !gene.measured));
    matches.sort((a, b) => exact(b) - exact(a));
    const body = byId("matches");
    body.replaceChildren();
    for (const gene of matches.slice(0, SHOWN)) {
      const row = body.insertRow();
      for (const text of [gene.name, gene.r === null || gene.measured ? "" : gene.r.toFixed(2), verdict(gene)]) {
        row.insertCell().textContent = text;
      }
      row.cells[1].className = "number";
    }
    const more = matches.length > SHOWN ? ` The first ${SHOWN} are shown; type more to narrow them.` : "";
    byId("found").textContent = query
      ? `Matching genes: ${matches.length}.${more}`
      : `The ${Math.min(SHOWN, matches.length)} best imputed genes. Type to find any other.`;
  };
  search.addEventListener("input", show);
  show();
}
