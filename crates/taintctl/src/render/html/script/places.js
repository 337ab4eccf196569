// The way in from a pool or a node, and the summary of whatever the page is narrowed to.

import { data, evictions, homesOf, nodeIndexes, podOf, texts, timeline } from "./data.js";
import { byId, count, element, rowHeading, td } from "./dom.js";
import { currentFilter } from "./filter.js";
import { concerns } from "./findings.js";
import { isInPlace, mayRunIn } from "./grid.js";
import { showListing } from "./listing.js";
import { hasPod, linksToTrouble } from "./plan.js";
import { addressWith, chosen, focusLink, onChange } from "./view.js";

/** @import { Filter } from "./filter.js" */

/** How many pods each node and pool has, and how many of them are evicted. */
function tally() {
  const ofNodes = data.nodes.map(() => ({ pods: 0, evicted: 0 }));
  for (const [, , nodes] of data.rows) for (const node of nodes) ofNodes[node].pods++;
  /** By the node's place in `texts`, which spares a lookup by name for each pod. */
  const evicted = new Uint32Array(texts.length);
  for (const node of timeline.nodes) evicted[node]++;
  for (const [text, number] of evicted.entries()) {
    const node = number > 0 && ofNodes[nodeIndexes.get(texts[text]) ?? -1];
    if (node) node.evicted = number;
  }
  const ofPools = data.columns.map(() => ({ pods: 0, evicted: 0 }));
  for (const [node, [, column]] of data.nodes.entries()) {
    ofPools[column].pods += ofNodes[node].pods;
    ofPools[column].evicted += ofNodes[node].evicted;
  }
  return { ofNodes, ofPools };
}

export function showPlaces() {
  const { ofNodes, ofPools } = tally();
  const countHeadings = data.plan ? ["Pods", "Evicted"] : ["Pods"];
  /** @param {{pods: number, evicted: number}} it */
  const counts = (it) => [it.pods, it.evicted].slice(0, countHeadings.length).map((n) => td(n.toLocaleString("en")));
  /** The nodes of the chosen workload's pods. @param {Filter} filter */
  const homes = (filter) => homesOf(filter.workload) ?? [];

  showListing(byId("pools"), {
    items: [...data.columns.keys()],
    noun: "pool",
    perPage: 10,
    headings: () => ["Pool", "Taints", "Nodes", ...countHeadings, "Findings"],
    keep: (column, filter) =>
      (!filter.isPlace || column === filter.column) &&
      (!filter.workload || homes(filter).some((node) => data.nodes[node][1] === column)),
    words: (column) => `${data.columns[column][0]} ${data.columns[column][2]}`,
    row: (column) => {
      const [name, nodes, taints, findings] = data.columns[column];
      return [
        rowHeading(focusLink("pool", name)),
        td(taints),
        td(`${nodes}`),
        ...counts(ofPools[column]),
        td(`${findings}`),
      ];
    },
  });
  showListing(byId("nodes"), {
    items: [...data.nodes.keys()],
    noun: "node",
    perPage: 10,
    headings: () => ["Node", "Taints", "Pool", ...countHeadings],
    keep: (node, filter) =>
      (!filter.isPlace || filter.hasNode(node)) && (!filter.workload || homes(filter).includes(node)),
    words: (node) => `${data.nodes[node][0]} ${data.columns[data.nodes[node][1]][0]} ${texts[data.nodes[node][2]]}`,
    row: (node) => {
      const [name, column, taints] = data.nodes[node];
      const pool = focusLink("pool", data.columns[column][0]);
      return [rowHeading(focusLink("node", name)), td(texts[taints]), td(pool), ...counts(ofNodes[node])];
    },
  });
}

/** @param {Filter} filter */
function summaryOf(filter) {
  /** @param {string} at @param {number} number @param {string} noun */
  const jump = (at, number, noun) => element("a", { href: addressWith({ at }) }, count(number, noun));
  const evicted = evictions.filter((it) => hasPod(podOf(it), filter)).length;
  const rows = data.rows.filter((row) => filter.hasWorkload(texts[row[0]]) && isInPlace(row, filter));
  const open = rows.filter((row) => mayRunIn(row, filter)).length;
  /** @param {string} show @param {string} text */
  const inGrid = (show, text) => element("a", { href: addressWith({ show, at: "grid-part" }) }, text);
  return [
    ...(evictions.length > 0 ? [jump("timeline-part", evicted, "eviction")] : []),
    jump("findings-part", data.findings.filter((it) => concerns(it, filter)).length, "finding"),
    ...(filter.isPlace
      ? [inGrid("open", `${count(open, "workload")} may run here`), inGrid("off", `${rows.length - open} kept off`)]
      : [jump("grid-part", rows.length, "workload")]),
    ...linksToTrouble(filter),
  ];
}

export function showFocus() {
  onChange(() => {
    const filter = currentFilter();
    const name = filter.node ? `node ${filter.node}` : filter.isPlace ? `pool ${chosen("pool")}` : filter.workload;
    byId("focus").hidden = byId("narrowed").hidden = name === "";
    if (name === "") return;
    const everything = addressWith({ workload: "", pool: "", node: "" });
    byId("narrowed").replaceChildren(`Only ${name} `, element("a", { href: everything }, "Show all"));
    const taints = filter.node ? texts[data.nodes[filter.nodeIndex]?.[2]] : data.columns[filter.column]?.[2];
    byId("focus").replaceChildren(
      element("h2", {}, `Only ${name}`),
      ...(filter.isPlace ? [element("p", {}, taints ? `Taints: ${taints}` : "No taints.")] : []),
      element("p", { class: "links" }, ...summaryOf(filter)),
    );
  });
}
