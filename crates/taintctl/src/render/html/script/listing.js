// A table that follows the filters, a page at a time.

import { count, element } from "./dom.js";
import { currentFilter, SHARED_FILTERS } from "./filter.js";
import { choose, chosen, onChange, redraw, withFirstPages } from "./view.js";

/** @import { Content } from "./dom.js" */
/** @import { Filter } from "./filter.js" */

const MOST_ON_PAPER = 500;
let isOnPaper = false;

/** Paper has no buttons, so its tables have no pages. @param {boolean} is */
function setOnPaper(is) {
  isOnPaper = is;
  document.body.style.minHeight = "";
  redraw();
}
addEventListener("beforeprint", () => setOnPaper(true));
addEventListener("afterprint", () => setOnPaper(false));
matchMedia("print").addEventListener("change", (event) => setOnPaper(event.matches));

/**
 * @template T
 * @typedef {object} Listing
 * @property {T[]} items
 * @property {string} noun
 * @property {number} perPage
 * @property {(filter: Filter) => Content[]} headings
 * @property {(item: T, filter: Filter) => boolean} keep
 * @property {(item: T) => string} words What the search looks in.
 * @property {(item: T, filter: Filter) => HTMLElement[]} row
 * @property {(item: T, filter: Filter) => number} [rank] Under a filter, the lowest come first.
 * @property {string[]} [menus] Its own choices, which `keep` reads.
 * @property {(table: HTMLElement) => void} [drawn]
 */

/**
 * An empty table must not be taken for an all-clear.
 * @param {string[]} filters @param {string} hidden @param {HTMLElement} anchor
 */
function noMatch(filters, hidden, anchor) {
  const asked = filters.map(chosen).filter(Boolean);
  const button = element("button", { type: "button" }, "Show all");
  const nothing = Object.fromEntries(filters.map((key) => [key, ""]));
  button.addEventListener("click", () => choose(withFirstPages(nothing), anchor));
  const quoted = asked.map((it) => `“${it}”`).join(" and ");
  return [element("strong", {}, `No match for ${quoted}.`), ` The filter hides ${hidden}. `, button];
}

/** @template T @param {HTMLElement} holder @param {Listing<T>} listing */
export function showListing(holder, { items, noun, perPage, headings, keep, words, row, rank, menus = [], drawn }) {
  const filters = [...SHARED_FILTERS, ...menus];
  const pageKey = `${holder.id}-page`;
  const head = element("thead");
  const body = element("tbody");
  const table = element("table", { "aria-label": `${noun}s` }, head, body);
  const position = element("span", { role: "status" });
  let shown = items;
  let page = 0;
  const pages = () => Math.max(1, Math.ceil(shown.length / perPage));
  const buttons = ["Previous", "Next"].map((name, index) => {
    const button = element("button", { type: "button", "aria-label": `${name} ${noun}s` }, name);
    button.addEventListener("click", () => {
      const next = (page + index * 2 - 1 + pages()) % pages();
      choose({ [pageKey]: next === 0 ? "" : `${next + 1}` }, button);
    });
    return button;
  });
  // Above the table, the buttons stay under the pointer whatever the height of a page.
  const pager = element("div", { class: "pager" }, ...buttons, position);
  holder.append(pager, element("div", { class: "frame" }, table));

  function describe() {
    const all = count(items.length, noun);
    if (items.length === 0) return [`No ${noun}s.`];
    if (shown.length === 0) return noMatch(filters, all, holder);
    const share = shown.length < items.length ? `${shown.length.toLocaleString("en")} of ${all}` : all;
    if (isOnPaper) return [shown.length > MOST_ON_PAPER ? `${share}; the first ${MOST_ON_PAPER} are printed` : share];
    return [pages() > 1 ? `${share}, page ${page + 1} of ${pages()}` : share];
  }

  /** @param {Filter} filter */
  function draw(filter) {
    const titles = headings(filter);
    head.replaceChildren(element("tr", {}, ...titles.map((it) => element("th", { scope: "col" }, it))));
    const part = isOnPaper ? shown.slice(0, MOST_ON_PAPER) : shown.slice(page * perPage, (page + 1) * perPage);
    // A narrow screen has no room for columns, and puts its heading before each cell.
    const labels = titles.map((it) => (typeof it === "string" ? it : (it.firstChild?.textContent ?? "")));
    /** @param {HTMLElement} cell @param {number} column */
    const labelled = (cell, column) => {
      cell.dataset.label = labels[column];
      return cell;
    };
    body.replaceChildren(...part.map((item) => element("tr", {}, ...row(item, filter).map(labelled))));
    table.hidden = shown.length === 0;
    for (const button of buttons) button.hidden = pages() === 1;
    pager.classList.toggle("no-match", shown.length === 0 && items.length > 0);
    position.replaceChildren(...describe());
  }

  let filteredFor = "";
  let drawnFor = "";
  onChange(() => {
    const filter = currentFilter();
    const asked = JSON.stringify(filters.map(chosen));
    if (asked !== filteredFor) {
      const isFiltered = filters.some(chosen);
      shown = isFiltered ? items.filter((item) => keep(item, filter) && filter.finds(() => words(item))) : items;
      if (isFiltered && rank) shown.sort((one, other) => rank(one, filter) - rank(other, filter));
      filteredFor = asked;
    }
    page = Math.min(Math.max(Number.parseInt(chosen(pageKey), 10) || 1, 1), pages()) - 1;
    // Rows that stay are not made again, so that the focus stays in them.
    const wanted = `${asked} ${page} ${isOnPaper}`;
    if (wanted !== drawnFor) draw(filter);
    drawnFor = wanted;
    drawn?.(table);
  });
}
