// The parts of a plan, which are those that the terminal prints.

import { data, evictions, homesOf, nodeIndexes, podOf, texts, timeline } from "./data.js";
import { byId, count, element, rowHeading, small, snippet, span, td } from "./dom.js";
import { menu } from "./filter.js";
import { objectLink } from "./findings.js";
import { showListing } from "./listing.js";
import { addressWith, chosen, focusLink } from "./view.js";

/** @import { Dip, Name, Plan, Pod, Section, Step } from "./data.js" */
/** @import { Filter } from "./filter.js" */

/** Adds a part under its heading, and returns the holder of its table. */
function addPart(/** @type {string} */ id, /** @type {string} */ title, tone = "") {
  const holder = element("div", { id });
  byId("plan").append(
    element("section", { id: `${id}-part`, "data-stop": "" }, element("h2", { class: tone }, title), holder),
  );
  return holder;
}

/** @param {string} label @param {string} path in a box of 100 by 100 @param {string} kind */
const chart = (label, path, kind = "") =>
  element(
    "svg",
    { class: kind, viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": label },
    element("path", { d: path }),
  );

/** @param {number} end in seconds */
const axis = (end) =>
  element("span", { class: "axis faint" }, element("span", {}, "0s"), element("span", {}, span(end)));

/** The margins show the state before and after. @param {number} seconds @param {number} end */
const along = (seconds, end) => 4 + (seconds / end) * 92;

/** @param {Pod} pod */
const podHeading = ([name, workload]) => rowHeading(name, small(objectLink(texts[workload])));

/** @param {Pod} pod */
const wordsOfPod = ([name, workload, node]) => `${name} ${texts[workload]} ${texts[node]}`;

/** @param {Pod} pod @param {Filter} filter */
export const hasPod = ([, workload, node], filter) =>
  filter.hasWorkload(texts[workload]) && filter.hasNodeNamed(texts[node]);

/** @param {Name} name @param {string[]} dueTo @param {Filter} filter */
function isAbout({ pod, node, object }, dueTo, filter) {
  if (pod) return hasPod(pod, filter);
  // The page does not know where a PDB or a whole workload is, and hides no trouble for that.
  if (!node) return filter.hasWorkload(object ?? "");
  const isHeld = () =>
    dueTo.includes(filter.workload) && homesOf(filter.workload)?.includes(nodeIndexes.get(node) ?? -1);
  return filter.hasNodeNamed(node) && (!filter.workload || isHeld() === true);
}

/** The sections that tell of trouble, each with a link that counts what passes a filter. @type {((filter: Filter | null) => HTMLElement[])[]} */
const troubles = [];
/** @param {Filter | null} filter */
export const linksToTrouble = (filter) => troubles.flatMap((link) => link(filter));

/** Each cause once, the commonest first. @param {string[]} details @param {string} noun @param {HTMLElement} before */
function showCauses(details, noun, before) {
  /** @type {Map<string, number>} */
  const causes = new Map();
  for (const detail of details) causes.set(detail, (causes.get(detail) ?? 0) + 1);
  if (causes.size * 2 > details.length) return;
  const holder = element("div", { id: `${before.id}-causes` });
  before.before(holder);
  showListing(holder, {
    items: [...causes].sort(([, one], [, other]) => other - one),
    noun: "cause",
    perPage: 10,
    headings: () => ["For", "Cause"],
    keep: () => true,
    words: ([detail]) => detail,
    row: ([detail, number]) => [rowHeading(count(number, noun)), td(detail)],
  });
}

/** @param {Name} name */
function nameHeading({ pod, node, object = "" }) {
  if (pod) return podHeading(pod);
  if (node) return rowHeading(focusLink("node", node));
  const isKnown = object.startsWith("Node ") || data.rows.some(([workload]) => texts[workload] === object);
  return rowHeading(isKnown ? objectLink(object) : object);
}

/** @param {Section} section */
function showSection({ title, tone, entries, advice }) {
  const holder = addPart(title.toLowerCase().replace(/\W+/g, "-"), title, tone);
  const hasDetails = entries.some(([, detail]) => detail);
  /** A number is an eviction. @type {(Name | number)[]} */
  const names = [];
  /** @type {string[]} */
  const details = [];
  /** @type {string[][]} */
  const culprits = [];
  for (const [written, detail, dueTo] of entries) {
    for (const name of written) {
      for (const one of name.evicted ? evictions.slice(...name.evicted) : [name]) {
        names.push(one);
        details.push(detail);
        culprits.push(dueTo);
      }
    }
  }
  /** @param {number} place @returns {Name} */
  const nameAt = (place) => (typeof names[place] === "number" ? { pod: podOf(names[place]) } : names[place]);
  const noun = nameAt(0).pod ? "Pod" : nameAt(0).node ? "Node" : "Object";
  const places = names.map((_, place) => place);
  /** @param {number} place @param {Filter} filter */
  const keep = (place, filter) => isAbout(nameAt(place), culprits[place], filter);
  if (tone === "bad" || tone === "risky") {
    troubles.push((filter) => {
      const kept = filter ? places.filter((place) => keep(place, filter)) : places;
      // A node or a pod can be listed for several causes.
      const number = new Set(
        kept.map((place) => (typeof names[place] === "number" ? names[place] : JSON.stringify(names[place]))),
      ).size;
      const href = addressWith({ at: `${holder.id}-part` });
      return number > 0 ? [element("a", { href }, `${title}: ${count(number, noun.toLowerCase())}`)] : [];
    });
  }
  if (hasDetails && names.length > 10) showCauses(details, noun.toLowerCase(), holder);
  showListing(holder, {
    items: places,
    noun: noun.toLowerCase(),
    perPage: 10,
    headings: () => [noun, ...(hasDetails ? ["Why"] : [])],
    keep,
    words: (place) => {
      const { pod, node, object } = nameAt(place);
      return `${title} ${pod ? wordsOfPod(pod) : (node ?? object)} ${details[place]}`;
    },
    row: (place) => [nameHeading(nameAt(place)), ...(hasDetails ? [td(details[place])] : [])],
  });
  holder.append(...advice.map((it) => (typeof it === "string" ? element("p", {}, it) : snippet(it.join("\n")))));
}

/** Each node's drain and maintenance. @param {Step[]} steps @param {number} end in seconds */
function showSteps(steps, end) {
  /** @param {number} from @param {number} to @param {number} height */
  const box = (from, to, height) =>
    `M${along(from, end)} ${50 - height / 2}H${along(to, end)}v${height}H${along(from, end)}Z`;
  const legend = element("div", {}, small("Thin: draining. Thick: in maintenance."), axis(end));
  showListing(addPart("steps", "Nodes"), {
    items: steps,
    noun: "node",
    perPage: 25,
    headings: () => ["Node", "Start", "Empty", "Done", legend],
    keep: ([node], filter) => filter.hasNodeNamed(node),
    words: ([node]) => node,
    row: ([node, start, empty, done]) => [
      rowHeading(focusLink("node", node)),
      ...[start, empty, done].map((seconds) => td(span(seconds))),
      td(chart(`out from ${span(start)} to ${span(done)}`, box(start, empty, 12) + box(empty, done, 60))),
    ],
  });
}

/** @param {number} end in seconds @param {string} what the bars count */
function evictionBars(end, what) {
  /** @type {Map<number, number>} */
  const bars = new Map();
  for (const seconds of timeline.seconds) {
    const place = Math.round(along(seconds, end));
    bars.set(place, (bars.get(place) ?? 0) + 1);
  }
  if (bars.size === 0) return element("div", {}, small("Over time"), axis(end));
  const tallest = Math.max(...bars.values());
  const path = [...bars].map(([place, pods]) => `M${place - 0.3} 100v${Math.min(-8, (-100 * pods) / tallest)}h.6V100Z`);
  const title = element("span", { hidden: "" }, "Over time");
  const legend = small(`${what}, at most ${count(tallest, "pod")} to a bar`);
  return element(
    "div",
    {},
    title,
    legend,
    chart(count(evictions.length, "eviction"), path.join(""), "bars"),
    axis(end),
  );
}

/** @param {Dip[]} dips @param {number} end in seconds @param {boolean} isRoll */
function showReplicas(dips, end, isRoll) {
  const bars = evictionBars(end, isRoll ? "First moves" : "Evictions");
  /** @param {string} workload @param {Filter} filter */
  const hasPodThere = (workload, filter) => homesOf(workload)?.some(filter.hasNode) ?? true;
  troubles.push((filter) => {
    const down = dips.filter(
      ([workload, , least]) => least === 0 && (!filter || (!filter.isPlace && filter.hasWorkload(workload))),
    );
    const href = addressWith({ at: "replicas-part" });
    return down.length > 0 ? [element("a", { href }, `At no ready replica: ${count(down.length, "workload")}`)] : [];
  });
  showListing(addPart("replicas", "Ready replicas"), {
    items: dips,
    noun: "workload",
    perPage: 15,
    headings: () => ["Workload", "Now", "Fewest", "Lasting", "After", "Start", bars],
    keep: ([workload], filter) => filter.hasWorkload(workload) && (!filter.isPlace || hasPodThere(workload, filter)),
    words: ([workload]) => workload,
    row: ([workload, before, least, lasting, after, steps, start]) => {
      const top = Math.max(before, ...steps.map(([, ready]) => ready));
      const line = steps.map(([seconds, ready]) => `H${along(seconds, end)}V${100 - (ready / top) * 100}`).join("");
      const label = steps.map(([seconds, ready]) => `${ready} ready at ${span(seconds)}`).join(", ");
      return [
        rowHeading(objectLink(workload)),
        ...[before, least, lasting, after, start].map((it) => td(`${it}`)),
        td(chart(label, `M0 100V${100 - (before / top) * 100}${line}H100V100Z`)),
      ];
    },
  });
}

function showTimeline() {
  const { seconds, nodes, fates, whys } = timeline;
  const holder = addPart("timeline", "Timeline");
  const select = element("select", { id: "fate" }, element("option", { value: "" }, "any"));
  holder.before(element("div", { class: "controls" }, element("label", {}, "Fate ", select)));
  menu(
    "fate",
    [...new Set(fates)].map((fate) => texts[fate]),
  );
  showListing(holder, {
    items: evictions,
    noun: "eviction",
    perPage: 15,
    menus: ["fate"],
    headings: () => ["After", "Pod", "Node", "Fate"],
    keep: (it, filter) => ["", texts[fates[it]]].includes(chosen("fate")) && hasPod(podOf(it), filter),
    words: (it) => `${wordsOfPod(podOf(it))} ${texts[fates[it]]} ${texts[whys[it]]}`,
    row: (it) => [
      td(span(seconds[it])),
      podHeading(podOf(it)),
      td(focusLink("node", texts[nodes[it]])),
      td(texts[fates[it]], small(texts[whys[it]])),
    ],
  });
}

/** Where the axis ends that all charts share. @param {Plan["parts"]} parts */
function lastSecond(parts) {
  const ends = parts.flatMap((part) => {
    if (part.is === "replicas") return part.dips.map((dip) => dip[5].at(-1)?.[0] ?? 0);
    return part.is === "nodes" ? part.steps.map((step) => step[3]) : [];
  });
  return ends.reduce((last, end) => Math.max(last, end), timeline.seconds.at(-1) ?? 0) || 1;
}

/** @param {Plan} plan */
export function showPlan({ parts, closing }) {
  const end = lastSecond(parts);
  const isRoll = parts.some((part) => part.is === "nodes");
  for (const part of parts) {
    if (part.is === "section") showSection(part);
    else if (part.is === "replicas") showReplicas(part.dips, end, isRoll);
    else if (part.is === "nodes") showSteps(part.steps, end);
    else showTimeline();
  }
  if (closing) byId("plan").append(element("p", { class: "faint" }, closing));
}
