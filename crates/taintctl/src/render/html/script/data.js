/**
 * The page's data. A number in place of a text is its place in `texts`.
 * @typedef {[name: string, nodes: number, taints: string, findings: number]} Column
 * @typedef {[name: string, column: number, taints: number]} ClusterNode
 * @typedef {[selected: number, open: number, reasons: [why: number, nodes: number][]]} Cell
 * @typedef {[workload: number, shape: number, nodeOfEachPod: number[]]} Row
 * @typedef {[severity: string, rule: string, object: number, message: number, fix: number, place: string,
 *   nodeSet: number]} Finding
 * @typedef {[name: string, workload: number, node: number]} Pod
 * @typedef {{names: string[], workloads: number[], nodes: number[], seconds: number[], fates: number[],
 *   whys: number[]}} Timeline
 * @typedef {[workload: string, before: number, least: number, lasting: string, after: number, steps: [number, number][],
 *   start: string]} Dip
 * @typedef {[node: string, start: number, empty: number, done: number]} Step
 * @typedef {{pod?: Pod, node?: string, object?: string, evicted?: [start: number, end: number]}} Name Just one of these.
 * @typedef {{is: "section", title: string, tone: string, entries: [Name[], string, dueTo: string[]][],
 *   advice: (string | string[])[]}} Section
 * @typedef {Section | {is: "replicas", dips: Dip[]} | {is: "nodes", steps: Step[]}
 *   | ({is: "timeline"} & Timeline)} Part
 * @typedef {{outcome: string, judgement: [tone: string, lead: string, reasons: string] | null, notes: string[],
 *   parts: Part[], closing: string | null}} Plan
 * @typedef {[name: string, nodes: number, survives: boolean, lines: [object: number, message: number][],
 *   headroom: string, remedies: string[], nodeSet: number]} Loss
 * @typedef {{headline: string, losses: Loss[], caveats: string[]}} Survival
 * @typedef {{extent: string, namespace: string | null, found: string, columns: Column[], nodes: ClusterNode[],
 *   cells: Cell[], shapes: number[][], rows: Row[], findings: Finding[], nodeSets: string[],
 *   plan: Plan | null, survival: Survival | null, caveats: string[], texts: string[], source: string,
 *   unread: number, command: string, guards: [budget: string, workloads: number[]][]}} Data
 */

/** @returns {Promise<Data>} */
async function load() {
  const stored = JSON.parse(document.getElementById("data")?.textContent ?? "");
  if (typeof stored !== "string") return stored;
  const text = atob(stored);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

export const data = await load();
export const { texts } = data;
export const nodeIndexes = new Map(data.nodes.map(([name], index) => [name, index]));
/** @type {Timeline} */
const NO_TIMELINE = { names: [], workloads: [], nodes: [], seconds: [], fates: [], whys: [] };
export const timeline = data.plan?.parts.find((part) => part.is === "timeline") ?? NO_TIMELINE;
/** Each is its place in the lists of the timeline. */
export const evictions = timeline.names.map((_, place) => place);

const guards = new Map(data.guards);
/** Whether the object is a PDB over the workload. @param {string} object @param {string} workload */
export const isGuardOf = (object, workload) =>
  guards.get(object.replace(/^(PDB|PodDisruptionBudget) /, ""))?.some((it) => texts[it] === workload) ?? false;

/** @type {Map<string, number[]> | undefined} */
let homes;
/** The node of each of its pods. @param {string} workload */
export function homesOf(workload) {
  homes ??= new Map(data.rows.map(([name, , nodes]) => [texts[name], nodes]));
  return homes.get(workload);
}

/** @param {number} eviction @returns {Pod} */
export const podOf = (eviction) => [timeline.names[eviction], timeline.workloads[eviction], timeline.nodes[eviction]];

/** Its first node that passes the test. @param {Finding | Loss} finding @param {(node: number) => boolean} test */
export function findNode(finding, test) {
  let node = 0;
  for (const run of data.nodeSets[finding[6]].split(",").filter(Boolean)) {
    const [outside, inside] = run.split(" ").map(Number);
    node += outside;
    for (const end = node + inside; node < end; node++) if (test(node)) return data.nodes[node];
  }
  return undefined;
}
