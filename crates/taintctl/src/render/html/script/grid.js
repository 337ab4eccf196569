// Each workload against each pool, and the reason for the chosen cell.

import { data, texts } from "./data.js";
import { byId, count, element, rowHeading, small } from "./dom.js";
import { menu } from "./filter.js";
import { showListing } from "./listing.js";
import { choose, chosen, focusLink, link, remember } from "./view.js";

/** @import { Row } from "./data.js" */
/** @import { Filter } from "./filter.js" */

/** Paper has room for no more columns, and lists the cells of a wider grid. */
const WIDEST_ON_PAPER = 5;

/** @type {WeakMap<Element, [Row, number]>} */
const cellsDrawn = new WeakMap();

/** @param {number} shape */
const cellsOf = (shape) => data.shapes[shape].map((cell) => data.cells[cell]);
/** @param {Row} row */
const isDaemonSet = ([workload]) => texts[workload].startsWith("DaemonSet ");
/** @param {Row} row @param {number} column */
const podsIn = ([, , nodes], column) => nodes.filter((node) => data.nodes[node][1] === column).length;
/** The columns where it may run on some node. @param {Row} row */
const openColumns = (row) =>
  [...data.columns.keys()].filter((column) => data.cells[data.shapes[row[1]][column]][1] > 0);

/** For one workload, those where it may run come first. @param {Filter} filter */
function columnsFor(filter) {
  if (filter.isPlace) return [...data.columns.keys()].filter((it) => it === filter.column);
  const row = filter.workload && data.rows.find(([workload]) => texts[workload] === filter.workload);
  return [...new Set([...(row ? openColumns(row) : []), ...data.columns.keys()])];
}

/** In the chosen place, or else anywhere. @param {Row} row @param {Filter} filter */
export const mayRunIn = (row, filter) => openColumns(row).some((column) => !filter.isPlace || column === filter.column);

/** A wide grid has most of a row's cells out of sight. @param {Row} row */
function inShort(row) {
  const names = openColumns(row).map((column) => data.columns[column][0]);
  if (data.columns.length <= WIDEST_ON_PAPER) return [];
  const more = names.length > 3 ? ` and ${names.length - 3} more` : "";
  return [small(names.length > 0 ? `may run in ${names.slice(0, 3).join(", ")}${more}` : "may run nowhere")];
}

/** @param {Row} row @param {Filter} filter */
export function isInPlace(row, filter) {
  if (!filter.isPlace || row[2].some(filter.hasNode)) return true;
  const [selected] = data.cells[data.shapes[row[1]][filter.column]] ?? [0];
  // The agents that a node lacks matter as much as those that it has.
  return selected > 0 && (!filter.node || isDaemonSet(row));
}

/** @param {Row} row @param {Filter} filter */
function isShown(row, filter) {
  const wanted = chosen("show");
  if (wanted === "open") return mayRunIn(row, filter);
  if (wanted === "off" && filter.isPlace) return !mayRunIn(row, filter);
  if (wanted === "off") return cellsOf(row[1]).some(([selected, open]) => selected > 0 && open === 0);
  if (wanted === "gaps") return isDaemonSet(row) && cellsOf(row[1]).some(([selected, open]) => open < selected);
  if (wanted === "nowhere") return cellsOf(row[1]).every(([, open]) => open === 0);
  return wanted === "" || isDaemonSet(row);
}

/** @param {Row} row @param {number} column */
function look(row, column) {
  const [selected, open] = data.cells[data.shapes[row[1]][column]];
  const nodes = data.columns[column][1];
  if (selected === 0) return ["faint", "–"];
  // Keeping other workloads off is what a taint is for.
  if (open === 0) return [isDaemonSet(row) || podsIn(row, column) > 0 ? "bad" : "", "✕ kept off"];
  if (open === nodes) return ["good", "✓ all"];
  return [open < selected ? "risky" : "good", `◐ ${open} of ${nodes}`];
}

/** @param {Row} row @param {number} column */
function gridCell(row, column) {
  const [tone, label] = look(row, column);
  const running = podsIn(row, column);
  const cell = element("td", { class: tone, tabindex: "-1" }, label, small(running ? count(running, "pod") : ""));
  if (tone === "faint") cell.ariaLabel = "not selected";
  cellsDrawn.set(cell, [row, column]);
  return cell;
}

/** @param {Row} row @param {number} column */
function reasonFor(row, column) {
  const [, open, reasons] = data.cells[data.shapes[row[1]][column]];
  const [pool, nodes] = data.columns[column];
  const workload = texts[row[0]];
  const running = count(podsIn(row, column), "pod");
  const links = [
    link({ workload, at: "findings-part" }, "Its findings"),
    ...(byId("timeline-part") ? [link({ workload, at: "timeline-part" }, "Its evictions")] : []),
    focusLink("pool", pool, `All about ${pool}`),
  ];
  return [
    element(
      "strong",
      {},
      `${workload} may run on ${open} of ${count(nodes, "node")} in ${pool}, and has ${running} there.`,
    ),
    element("ul", {}, ...reasons.map(([why, nodes]) => element("li", {}, `${count(nodes, "node")}: ${texts[why]}`))),
    element("p", { class: "links" }, ...links),
  ];
}

/** A choice that is filtered or paged out of sight is dropped, so that the reason is never stale. @param {Element} table */
function markChoice(table) {
  table.role = "grid";
  table.classList.toggle("wide", table.querySelectorAll("thead th").length > WIDEST_ON_PAPER + 1);
  const cells = [...table.querySelectorAll("td")];
  const choice = cells.find((cell) => {
    const [row, column] = cellsDrawn.get(cell) ?? [];
    return row && texts[row[0]] === chosen("row") && data.columns[column ?? 0][0] === chosen("column");
  });
  for (const cell of cells) {
    cell.tabIndex = cell === (choice ?? cells[0]) ? 0 : -1;
    cell.ariaSelected = cell === choice ? "true" : null;
  }
  const drawn = choice && cellsDrawn.get(choice);
  const prompt = element("span", { class: "faint" }, "Choose a cell to see why. Arrow keys move in the grid.");
  byId("why").replaceChildren(...(drawn ? reasonFor(...drawn) : [prompt]));
  if (!drawn && chosen("row")) remember({ row: "", column: "" }, "replace");
}

/** @param {FocusEvent} event */
function chooseCell({ target, relatedTarget }) {
  const drawn = target instanceof Element && cellsDrawn.get(target);
  if (!drawn) return;
  const [row, column] = drawn;
  const isMove = relatedTarget instanceof Element && cellsDrawn.has(relatedTarget);
  choose({ row: texts[row[0]], column: data.columns[column][0] }, byId("grid"), isMove ? "replace" : "push");
}

/** @param {KeyboardEvent} event */
function moveInGrid(event) {
  const cell = event.target;
  if (!(cell instanceof HTMLTableCellElement && cell.parentElement instanceof HTMLTableRowElement)) return;
  const row = cell.parentElement.rowIndex;
  const column = cell.cellIndex;
  const target = {
    ArrowUp: [row - 1, column],
    ArrowDown: [row + 1, column],
    ArrowLeft: [row, column - 1],
    ArrowRight: [row, column + 1],
    Home: [row, 1],
    End: [row, cell.parentElement.cells.length - 1],
  }[event.key];
  if (!target || event.altKey) return;
  event.preventDefault();
  const next = cell.closest("table")?.rows[target[0]]?.cells[target[1]];
  if (next?.tagName !== "TD") return;
  next.focus();
  // Focus alone takes a cell under the sticky headings to be in view.
  next.scrollIntoView({ block: "nearest", inline: "nearest" });
}

export function showGrid() {
  /** @type {string[]} */
  const wordsOfShapes = [];
  /** @param {number} shape */
  const wordsOf = (shape) => {
    const cells = cellsOf(shape);
    const reasons = new Set(cells.flatMap((cell) => cell[2].map(([why]) => texts[why])));
    return [...reasons, ...data.columns.filter((_, column) => cells[column][1] > 0).map(([name]) => name)].join(" ");
  };
  /** @param {number} column */
  const heading = (column) => {
    const [name, nodes, taints] = data.columns[column];
    return element(
      "span",
      {},
      focusLink("pool", name),
      small([count(nodes, "node"), taints].filter(Boolean).join(", ")),
    );
  };
  menu("show");
  showListing(byId("grid"), {
    items: data.rows,
    noun: "workload",
    perPage: 25,
    menus: ["show"],
    headings: (filter) => ["Workload", ...columnsFor(filter).map(heading)],
    keep: (row, filter) => filter.hasWorkload(texts[row[0]]) && isInPlace(row, filter) && isShown(row, filter),
    rank: (row, filter) => Number(filter.isPlace && !mayRunIn(row, filter)),
    words: ([workload, shape]) => {
      wordsOfShapes[shape] ??= wordsOf(shape);
      return `${texts[workload]} ${wordsOfShapes[shape]}`;
    },
    row: (row, filter) => [
      rowHeading(focusLink("workload", texts[row[0]]), ...(filter.isPlace ? [] : inShort(row))),
      ...columnsFor(filter).map((column) => gridCell(row, column)),
    ],
    drawn: markChoice,
  });
  byId("grid").addEventListener("focusin", chooseCell);
  byId("grid").addEventListener("keydown", moveInGrid);
}
