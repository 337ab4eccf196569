// The search, and the one workload, pool or node that every table is narrowed to.

import { data, isGuardOf, nodeIndexes } from "./data.js";
import { byId, element } from "./dom.js";
import { choose, chosen, onChange, withFirstPages } from "./view.js";

/** The choices that every table follows. */
export const SHARED_FILTERS = ["q", "workload", "pool", "node"];

/** What is asked for now. A column or a node is -1 if the page does not have it. */
export function currentFilter() {
  const [workload, pool, node] = [chosen("workload"), chosen("pool"), chosen("node")];
  const terms = chosen("q").toLowerCase().split(/\s+/).filter(Boolean);
  const nodeIndex = nodeIndexes.get(node) ?? -1;
  const column = node ? (data.nodes[nodeIndex]?.[1] ?? -1) : data.columns.findIndex(([name]) => name === pool);
  /** @param {number} index */
  const hasNode = (index) => (node ? index === nodeIndex : data.nodes[index]?.[1] === column);
  return {
    workload,
    node,
    nodeIndex,
    column,
    isPlace: Boolean(pool || node),
    hasNode,
    /** Many findings share one set of nodes. @type {Map<number, boolean>} */
    setsWithNode: new Map(),
    /** @param {string} name */
    hasNodeNamed: (name) => !(pool || node) || name === node || (!node && hasNode(nodeIndexes.get(name) ?? -1)),
    /** A workload's PDBs go with it. @param {string} name */
    hasWorkload: (name) => !workload || name === workload || isGuardOf(name, workload),
    /** @param {() => string} words */
    finds(words) {
      const text = terms.length > 0 ? words().toLowerCase() : "";
      return terms.every((term) => text.includes(term));
    },
  };
}

/** @typedef {ReturnType<typeof currentFilter>} Filter */

/** Ties a menu to the choice that has its id. @param {string} id @param {Iterable<string>} values */
export function menu(id, values = []) {
  const select = /** @type {HTMLSelectElement} */ (byId(id));
  select.append(...[...new Set(values)].map((value) => element("option", {}, value)));
  select.addEventListener("input", () => choose(withFirstPages({ [id]: select.value }), select));
  onChange(() => {
    select.value = chosen(id);
  });
}

/** The part of the page that is being read. */
function inView() {
  const bar = byId("bar").offsetHeight;
  /** @param {Element} stop */
  const shows = (stop) =>
    stop.getBoundingClientRect().bottom > bar + 1 && stop.getBoundingClientRect().top < innerHeight;
  const visible = [...document.querySelectorAll("[data-stop]")].filter(shows);
  return visible.find((stop) => stop.id === chosen("at")) ?? visible[0] ?? document.body;
}

export function showSearch() {
  const search = /** @type {HTMLInputElement} */ (byId("search"));
  // One search is one step back, however many keys it took.
  const step = () => (chosen("q") && search.value ? "replace" : "push");
  search.addEventListener("input", () => choose(withFirstPages({ q: search.value }), inView(), step()));
  onChange(() => {
    if (search.value !== chosen("q")) search.value = chosen("q");
  });
  document.addEventListener("keydown", (event) => {
    if (event.key === "/" && event.target !== search) {
      event.preventDefault();
      search.focus({ preventScroll: true });
    }
  });
}
