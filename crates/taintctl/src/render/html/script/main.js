// The verdict and the bar, and the start of it all.

import { data } from "./data.js";
import { byId, count, element } from "./dom.js";
import { showSearch } from "./filter.js";
import { showFindings, showSurvival } from "./findings.js";
import { showGrid } from "./grid.js";
import { showFocus, showPlaces } from "./places.js";
import { linksToTrouble, showPlan } from "./plan.js";
import { addressWith, followAddress, link, onChange, redraw, rememberScroll } from "./view.js";

/** No filter reaches it. Without a plan, the findings are the verdict. */
function showVerdict() {
  const { plan, survival, namespace } = data;
  const unread = data.unread > 0 ? `, with ${count(data.unread, "release")} not rendered` : "";
  const found = (data.found ? `Found ${data.found}` : "No findings") + unread;
  const worst = { error: "bad", warning: "risky" }[data.findings[0]?.[0]] ?? (unread ? "risky" : "good");
  const [tone, lead, reasons] = plan ? (plan.judgement ?? ["", "", ""]) : [worst, "", ""];
  document.title = `taintctl: ${plan?.outcome ?? found}`;
  byId("verdict").dataset.tone = tone;
  byId("outcome").textContent = plan?.outcome ?? `${found}.`;
  byId("judgement").append(element("strong", { class: tone }, lead), reasons);
  byId("judgement").after(...(plan?.notes ?? []).map((note) => element("p", {}, note)));

  const whole = plan ? " The plan's verdict is that of the whole cluster." : "";
  const covered = namespace === null ? "All namespaces" : element("strong", {}, `Only namespace ${namespace}`);
  byId("extent").append(covered, `: ${data.extent}.${namespace === null ? "" : whole}`);
  byId("origin").append(`From ${data.source || "no input"}, by `, element("code", {}, data.command));
  if (plan) byId("more").append(link({ at: "findings-part" }, `${found} before the change`));
  if (survival) {
    const survived = survival.losses.filter(([, , survives]) => survives).length;
    byId("more").append(
      link({ at: "losses-part" }, `Survives ${survived} of ${survival.losses.length} zone and pool losses`),
    );
  }
  if (data.caveats.length > 0) byId("more").append(link({ at: "caveats-part" }, count(data.caveats.length, "caveat")));
}

function showBar() {
  const stops = Object.entries({
    verdict: "Verdict",
    "timeline-part": "Evictions",
    "findings-part": "Findings",
    "grid-part": "Workloads",
    "places-part": "Pools and nodes",
    "losses-part": "Losses",
    "caveats-part": "Caveats",
  }).filter(([id]) => byId(id) && !byId(id).hidden);
  const links = stops.map(([, name]) => element("a", {}, name));
  byId("stops").append(...links);
  onChange(() => {
    for (const [index, [at]] of stops.entries()) links[index].setAttribute("href", addressWith({ at }));
    // The headings of tables stick below the bar, whose height depends on what it holds.
    document.documentElement.style.setProperty("--bar", `${byId("bar").offsetHeight}px`);
  });
}

showVerdict();
showSearch();
showFocus();
if (data.plan) showPlan(data.plan);
byId("troubles").append(...linksToTrouble(null));
showFindings();
showGrid();
showPlaces();
if (data.survival) showSurvival(data.survival);
byId("caveats-part").hidden = data.caveats.length === 0;
byId("caveats").append(...data.caveats.map((it) => element("li", {}, it)));
showBar();

history.scrollRestoration = "manual";
addEventListener("hashchange", () => followAddress(true));
addEventListener("click", ({ target }) => {
  if (!(target instanceof HTMLAnchorElement)) return;
  if (target.hash !== location.hash) return rememberScroll();
  // A link to the view that is open already changes no address.
  history.replaceState(null, "");
  followAddress(true);
});
addEventListener("resize", redraw);
followAddress();
