/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} type
 * @returns {T}
 */
function control(id, type) {
  const found = document.getElementById(id);
  if (found instanceof type) return found;
  throw new Error(`the page has no #${id}`);
}

const names = control("filter", HTMLInputElement);
const state = control("state", HTMLSelectElement);

/** Shows the rows and charts that have every word typed, and the state chosen. */
function filter() {
  const words = names.value.toLowerCase().split(/\s+/);
  for (const section of document.querySelectorAll("section")) {
    section.hidden = true;
    for (const item of section.querySelectorAll("[data-name]")) {
      const name = item.getAttribute("data-name")?.toLowerCase();
      const states = ["", ...(item.getAttribute("data-states")?.split(" ") ?? [])];
      const isShown = words.every((word) => name?.includes(word)) && states.includes(state.value);
      item.toggleAttribute("hidden", !isShown);
      section.hidden &&= !isShown;
    }
  }
  const isEmpty = document.querySelector("section") && !document.querySelector("section:not([hidden])");
  control("count", HTMLOutputElement).value = isEmpty ? "Nothing matches." : "";
}

const collator = new Intl.Collator("en", { numeric: true });

/**
 * Sorts a table by one column, the other way if it is sorted by that already. Empty cells come last.
 * @param {HTMLTableElement} table
 * @param {HTMLTableCellElement} title
 */
function sort(table, title) {
  const sign = title.ariaSort === "ascending" ? -1 : 1;
  for (const other of table.querySelectorAll("th")) other.ariaSort = null;
  title.ariaSort = sign > 0 ? "ascending" : "descending";
  const rows = [...table.tBodies[0].rows].map((row) => {
    const cell = row.cells[title.cellIndex];
    return { row, key: Number(cell.dataset.key), text: cell.textContent ?? "" };
  });
  const isEmpty = (/** @type {{key: number, text: string}} */ it) => Number(Number.isNaN(it.key) && !it.text);
  rows.sort((a, b) => {
    const order = Number.isNaN(a.key - b.key) ? collator.compare(a.text, b.text) : a.key - b.key;
    return isEmpty(a) - isEmpty(b) || sign * order;
  });
  table.tBodies[0].append(...rows.map(({ row }) => row));
}

function switchTheme() {
  const root = document.documentElement.dataset;
  const isDark = root.theme ? root.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.theme = isDark ? "light" : "dark";
}

for (const table of document.querySelectorAll("table")) {
  for (const title of table.querySelectorAll("th")) title.addEventListener("click", () => sort(table, title));
}
names.addEventListener("input", filter);
state.addEventListener("change", filter);
control("theme", HTMLButtonElement).addEventListener("click", switchTheme);
control("controls", HTMLElement).hidden = false;
// A browser refills the controls when the page is loaded again.
filter();
