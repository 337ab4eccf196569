// All that the reader has chosen is in the address, so that a reload, Back and a colleague get the same view.

import { byId, element } from "./dom.js";

/** @typedef {Record<string, string>} Choices An empty value takes a choice back. */

let choices = new URLSearchParams();
/** @type {(() => void)[]} */
const drawers = [];

/** @param {string} key */
export const chosen = (key) => choices.get(key) ?? "";

/** @param {() => void} draw */
export const onChange = (draw) => drawers.push(draw);

export function redraw() {
  for (const draw of drawers) draw();
}

/** @param {Choices} wanted @param {URLSearchParams} others */
function address(wanted, others) {
  const all = new URLSearchParams(others);
  for (const [key, value] of Object.entries(wanted)) value === "" ? all.delete(key) : all.set(key, value);
  return `#${all}`;
}

/** This view, with some choices changed. @param {Choices} wanted */
export const addressWith = (wanted) => address(wanted, choices);

/** A link to a view with only these choices. @param {Choices} wanted @param {string} text */
export const link = (wanted, text) => element("a", { href: address(wanted, new URLSearchParams()) }, text);

/** The link to all that concerns one thing. @param {"workload" | "pool" | "node"} what @param {string} name */
export const focusLink = (what, name, text = name) => link({ [what]: name, at: "focus" }, text);

/** Changes choices without drawing. @param {Choices} wanted @param {"push" | "replace"} how */
export function remember(wanted, how) {
  const next = addressWith(wanted);
  if (next !== `#${choices}`) history[`${how}State`](null, "", next);
  choices = new URLSearchParams(next.slice(1));
}

/**
 * Changes choices, and keeps `anchor` where it is on the screen while the tables around it grow and shrink.
 * @param {Choices} wanted @param {Element} anchor @param {"push" | "replace"} how
 */
export function choose(wanted, anchor, how = "push") {
  const { style } = document.body;
  const before = anchor.getBoundingClientRect().top;
  style.minHeight = `${document.body.offsetHeight}px`;
  remember({ ...wanted, at: anchor.closest("main [data-stop]")?.id ?? "" }, how);
  redraw();
  const top = scrollY + anchor.getBoundingClientRect().top - before;
  style.minHeight = `${top + innerHeight}px`;
  scrollTo({ top });
}

/** A new filter starts each table at its first page. @param {Choices} wanted */
export function withFirstPages(wanted) {
  const pages = [...choices.keys()].filter((key) => key.endsWith("-page"));
  return { ...Object.fromEntries(pages.map((key) => [key, ""])), ...wanted };
}

/** So that Back and a reload find the reader's place again. */
export function rememberScroll() {
  const { scrollLeft, scrollTop } = gridFrame();
  history.replaceState({ top: scrollY, grid: [scrollLeft, scrollTop] }, "");
}

const gridFrame = () => /** @type {Element} */ (byId("grid").querySelector(".frame"));

/** With `takesFocus`, the keyboard goes on from the part that a link has led to. */
export function followAddress(takesFocus = false) {
  choices = new URLSearchParams(location.hash.slice(1));
  document.body.style.minHeight = "";
  redraw();
  const stop = byId(chosen("at"));
  if (history.state) {
    document.body.style.minHeight = `${history.state.top + innerHeight}px`;
    gridFrame().scrollTo(...history.state.grid);
    scrollTo({ top: history.state.top });
    return;
  }
  gridFrame().querySelector("[aria-selected=true]")?.scrollIntoView({ block: "center", inline: "center" });
  stop ? stop.scrollIntoView() : scrollTo({ top: 0 });
  if (stop && takesFocus) {
    stop.tabIndex = -1;
    stop.focus({ preventScroll: true });
  }
}
