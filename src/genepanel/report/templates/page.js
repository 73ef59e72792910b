"use strict";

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

for (const input of document.querySelectorAll("input[data-filters]")) {
  const rows = [...document.getElementById(input.dataset.filters).tBodies[0].rows];
  input.addEventListener("input", () => {
    const query = input.value.trim().toLowerCase();
    for (const row of rows) row.hidden = !row.textContent.toLowerCase().includes(query);
    const shown = rows.filter((row) => !row.hidden).length;
    input.closest("p").lastElementChild.textContent = query ? `${shown} of ${rows.length} shown` : "";
  });
}

// Paper cannot be tapped.
const folded = [...document.querySelectorAll("details")];
addEventListener("beforeprint", () => folded.forEach((one) => (one.open = true)));
addEventListener("afterprint", () => folded.forEach((one) => (one.open = false)));

const search = document.getElementById("search");
if (search) {
  const SHOWN = 12;
  const genes = JSON.parse(document.getElementById("accuracies").textContent)
    .map(([name, id, r, measured]) => ({ name, id, r, measured, key: `${name} ${id}`.toLowerCase() }))
    .sort((a, b) => (b.r ?? -2) - (a.r ?? -2));
  const verdict = ({ r, measured }) => {
    if (measured) return "measured by the panel";
    if (r === null) return "unknown: it does not vary, or every fold measured it";
    if (r >= 0.7) return "well imputed";
    return r >= 0.4 ? "only roughly: trust averages over many cells" : "not imputed: measure it if it matters";
  };
  const show = () => {
    const query = search.value.trim().toLowerCase();
    const exact = (gene) => gene.name.toLowerCase() === query;
    const matches = genes.filter((gene) => (query ? gene.key.includes(query) : !gene.measured));
    matches.sort((a, b) => exact(b) - exact(a));
    const body = document.getElementById("matches");
    body.replaceChildren();
    for (const gene of matches.slice(0, SHOWN)) {
      const row = body.insertRow();
      for (const text of [gene.name, gene.r === null || gene.measured ? "" : gene.r.toFixed(2), verdict(gene)]) {
        row.insertCell().textContent = text;
      }
      row.cells[1].className = "number";
    }
    const more = matches.length > SHOWN ? ` The first ${SHOWN} are shown; type more to narrow them.` : "";
    document.getElementById("found").textContent = query
      ? `Matching genes: ${matches.length}.${more}`
      : `The ${Math.min(SHOWN, matches.length)} best imputed genes. Type to find any other.`;
  };
  search.addEventListener("input", show);
  show();
}
