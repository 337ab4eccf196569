// The findings of `check`, and the losses of `survive`.

import { data, findNode, texts } from "./data.js";
import { byId, copyButton, count, element, rowHeading, small, snippet, td } from "./dom.js";
import { menu } from "./filter.js";
import { showListing } from "./listing.js";
import { chosen, focusLink, link } from "./view.js";

/** @import { Finding, Loss, Survival } from "./data.js" */
/** @import { Filter } from "./filter.js" */

/** @param {Finding} finding @param {Filter} filter */
export function concerns(finding, filter) {
  const object = texts[finding[2]];
  if (!filter.hasWorkload(object)) return false;
  if (!filter.isPlace || (object.startsWith("Node ") && filter.hasNodeNamed(object.slice("Node ".length)))) return true;
  const set = finding[6];
  if (!filter.setsWithNode.has(set)) filter.setsWithNode.set(set, Boolean(findNode(finding, filter.hasNode)));
  return filter.setsWithNode.get(set) === true;
}

/** Its sentences, and a button for each run of lines that is meant for pasting. @param {string} fix */
function fixWithButtons(fix) {
  const runs = fix.match(/(?:^ .*\n?)+|^.+/gm) ?? [];
  /** @param {string} run */
  const isPasted = (run) => run.startsWith(" ") || run.startsWith("taintctl ");
  if (!runs.some(isPasted)) return [element("div", { class: "snippet" }, element("p", {}, fix), copyButton(fix))];
  return runs.map((run) => (isPasted(run) ? snippet(run.replace(/^ {2}/gm, "").trimEnd()) : element("p", {}, run)));
}

/** @param {Finding} finding */
function linksFrom(finding) {
  const object = texts[finding[2]];
  const column = findNode(finding, () => true)?.[1];
  const links = [link({ workload: object, rule: finding[1], at: "findings-part" }, "Link")];
  if (data.rows.some(([workload]) => workload === finding[2])) {
    const cell = { row: object, column: data.columns[column ?? 0]?.[0] ?? "" };
    links.push(link({ workload: object, ...cell, at: "grid-part" }, "Show in the grid"));
  }
  return element("p", { class: "links" }, ...links);
}

/** @param {string} object with its kind */
export const objectLink = (object) =>
  object.startsWith("Node ") ? focusLink("node", object.slice("Node ".length), object) : focusLink("workload", object);

export function showFindings() {
  const menus = ["severity", "rule"];
  for (const [field, id] of menus.entries()) {
    menu(
      id,
      data.findings.map((it) => `${it[field]}`),
    );
  }
  showListing(byId("findings"), {
    items: data.findings,
    noun: "finding",
    perPage: 20,
    menus,
    headings: () => ["Rule", "On", "What happens, and the fix"],
    keep: (it, filter) => menus.every((id, field) => ["", it[field]].includes(chosen(id))) && concerns(it, filter),
    words: ([severity, rule, object, message, fix, place]) =>
      [severity, rule, texts[object], texts[message], texts[fix], place].join(" "),
    row: (finding) => {
      const [severity, rule, object, message, fix, place] = finding;
      return [
        td(element("strong", { class: severity }, severity), small(rule)),
        rowHeading(objectLink(texts[object]), small(place)),
        td(texts[message], element("div", { class: "fix" }, ...fixWithButtons(texts[fix])), linksFrom(finding)),
      ];
    },
  });
}

const LINES = 10;

/** Those that the filter asks for come first, and the rest can be opened. @param {Loss} loss @param {Filter} filter */
function whatHappens([name, , , lines, headroom], filter) {
  /** @param {[number, number]} line */
  const sentence = ([object, message]) => `${texts[object]}: ${texts[message]}`;
  /** @param {[number, number]} line */
  const isAskedFor = (line) => filter.hasWorkload(texts[line[0]]) && filter.finds(() => `${name} ${sentence(line)}`);
  const ordered = [...lines.filter(isAskedFor), ...lines.filter((line) => !isAskedFor(line))];
  /** @param {[number, number][]} some */
  const paragraphs = (some) => some.map((line) => element("p", {}, sentence(line)));
  const cell = td(...paragraphs(ordered.slice(0, LINES)));
  if (ordered.length > LINES) {
    const rest = element(
      "details",
      {},
      element("summary", {}, `and ${(ordered.length - LINES).toLocaleString("en")} more`),
    );
    const fill = () => {
      for (const paragraph of paragraphs(ordered.slice(LINES))) rest.append(paragraph);
    };
    rest.addEventListener("toggle", fill, { once: true });
    cell.append(rest);
  }
  if (headroom) cell.append(element("p", { class: "faint" }, headroom));
  return cell;
}

/** @param {Survival} survival */
export function showSurvival({ headline, losses, caveats }) {
  /** @param {Loss} loss */
  const answer = ([, , survives, lines]) => {
    if (!survives) return ["bad", "no"];
    if (lines.length > 0) return ["risky", `yes, with ${count(lines.length, "workload")} set back`];
    return caveats.length > 0 ? ["", `yes, with ${count(caveats.length, "caveat")} below`] : ["good", "yes"];
  };
  byId("losses-part").hidden = false;
  byId("headline").textContent = headline;
  byId("loss-caveats").append(...caveats.map((it) => element("li", {}, it)));
  showListing(byId("losses"), {
    items: losses,
    noun: "scenario",
    perPage: 20,
    headings: () => ["Without", "Survives", "What happens", "Fix"],
    keep: (loss, filter) =>
      (!filter.workload || loss[3].some(([object]) => filter.hasWorkload(texts[object]))) &&
      (!filter.isPlace || Boolean(findNode(loss, filter.hasNode))),
    words: ([name, , , lines, headroom, remedies]) =>
      [name, headroom, ...remedies, ...lines.flat().map((it) => texts[it])].join(" "),
    row: (loss, filter) => {
      const [tone, words] = answer(loss);
      return [
        rowHeading(loss[0], small(count(loss[1], "node"))),
        td(element("strong", { class: tone }, words)),
        whatHappens(loss, filter),
        td(...loss[5].map((remedy) => element("p", {}, remedy))),
      ];
    },
  });
}
