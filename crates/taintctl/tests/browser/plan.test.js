// The page says all that `plan` says.

import assert from "node:assert/strict";
import { test } from "node:test";
import { keepPicture, node, onEachScreen, open, pod, printed, rows, spaced, workload } from "./support.js";

const EXAMPLE = "-f examples/cluster.yaml";
const ready = { phase: "Running", conditions: [{ type: "Ready", status: "True" }] };
const running = (name, nodeName, owner, spec = {}) => {
  const made = pod(name, nodeName, "StatefulSet", owner);
  return {
    ...made,
    metadata: { ...made.metadata, labels: { app: owner } },
    spec: { nodeName, ...spec },
    status: ready,
  };
};

/** A pod that its local data holds back, and whose replacement has nowhere to go. */
const pinned = { nodeSelector: { pool: "db" }, volumes: [{ name: "scratch", emptyDir: {} }] };
const HELD = [
  node("a", "db", []),
  node("b", "web", []),
  workload("StatefulSet", "db", pinned),
  running("db-0", "a", "db", pinned),
];
/** A pod that tolerates its node's failure, so that it goes unready and stays. */
const forever = { tolerations: [{ operator: "Exists" }] };
const STAYING = [node("a", "db", []), workload("StatefulSet", "db", forever), running("db-0", "a", "db", forever)];

const PLANS = [
  [`${EXAMPLE} plan taint nodes worker-1 repair=disk:NoExecute`],
  [`${EXAMPLE} plan drain worker-1`],
  [`${EXAMPLE} plan drain -l agentpool=general --ignore-daemonsets --force --no-downtime --timeout 20s`],
  [`${EXAMPLE} plan fail worker-1`],
  [`${EXAMPLE} plan roll --all`],
  [`${EXAMPLE} plan apply examples/gpu-pool.yaml`],
  [`${EXAMPLE} -n logging plan taint nodes spot-1 spot-2 kubernetes.azure.com/scalesetpriority-`],
  ["-f - plan drain a", HELD],
  ["-f - plan fail a", STAYING],
];

onEachScreen("every heading and every word that the terminal prints is on the page", async (open) => {
  const headings = new Set();
  for (const [words, objects] of PLANS) {
    const [source, change] = words.split(" plan ");
    const [verdict, ...parts] = printed(`plan ${change} ${source}`, objects).trim().split("\n\n");
    const { page } = await open(words, objects);
    assert.ok(spaced(await page.innerText("#verdict")).startsWith(spaced(verdict)), words);
    for (const part of parts) {
      const [title, ...lines] = part.split("\n");
      if (title.startsWith("It is over")) {
        assert.ok(spaced(await page.innerText("#plan")).includes(spaced(part)), words);
        continue;
      }
      const section = page.locator("section", { has: page.getByRole("heading", { name: title, exact: true }) });
      assert.ok(await section.isVisible(), `${words}: ${title}`);
      const shown = await section.innerText();
      // Column titles, bars and the commas of lists are the terminal's own.
      const wordsOf = (line) => (/^\s*[A-Z ]+$/.test(line) ? [] : line.split(/[\s,]+/));
      const missing = lines.flatMap(wordsOf).filter((word) => !/^([-#]*|and)$/.test(word) && !shown.includes(word));
      assert.deepEqual(missing, [], `${words}: ${title}`);
      headings.add(title);
    }
  }
  assert.ok(headings.size >= 12, [...headings].join(", "));
});

onEachScreen("replicas that go unready are shown though nothing is evicted", async (open) => {
  const { page } = await open("-f - plan fail a", STAYING);
  assert.match(await page.innerText("#outcome"), /would evict no pods/);
  assert.ok(await page.isVisible("#replicas table"));
  assert.match((await rows(page, "replicas"))[0], /^StatefulSet default\/db 1 0 permanently 0/);
});

onEachScreen("a blocked pod whose replacement would be pending is under both", async (open) => {
  const { page } = await open("-f - plan drain a", HELD);
  assert.match((await rows(page, "blocked"))[0], /^default\/db-0 .*--delete-emptydir-data/);
  assert.match((await rows(page, "left-pending"))[0], /^default\/db-0 /);
});

onEachScreen(
  "the verdict comes first, in light and dark, and nothing is wider than the screen",
  async (open, screen) => {
    const { page } = await open(`${EXAMPLE} plan taint nodes worker-1 repair=disk:NoExecute`);
    const verdict = await page.locator("#judgement").boundingBox();
    assert.ok(verdict.y + verdict.height < page.viewportSize().height / 2);
    assert.equal(await page.getByRole("img", { name: "1 ready at 0s, 3 ready at 10s" }).count(), 1);
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), page.viewportSize().width);

    const backgrounds = new Set();
    for (const colorScheme of ["light", "dark"]) {
      await page.emulateMedia({ colorScheme });
      backgrounds.add(await page.evaluate(() => getComputedStyle(document.body).backgroundColor));
      await keepPicture(page, `${screen}-${colorScheme}`);
    }
    assert.equal(backgrounds.size, 2);
    await page.selectOption("#fate", "lost");
    assert.match((await rows(page, "timeline")).join("\n"), /^0s shop\/price-import .*worker-1 lost [^\n]*$/);
  },
);

test("a roll is a timeline of nodes, and names those that are not done", async (context) => {
  const nodes = ["a", "b", "c", "d"].map((name) => node(name, "web", []));
  const alone = { ...pod("alone", "d"), metadata: { name: "alone" } };
  const words = "-f - plan roll --all --max-unavailable 2 --canary 0 --assume-maintenance 100s";
  const { page } = await open(context, words, [...nodes, alone]);
  assert.deepEqual(await rows(page, "steps"), ["a 0s 0s 1m40s", "b 0s 0s 1m40s", "c 1m40s 1m40s 3m20s"]);
  assert.equal(await page.getByRole("img", { name: "out from 1m40s to 3m20s" }).count(), 1);
  assert.match(await page.innerText("#verdict"), /--max-unavailable allows 2 nodes at a time/);
  assert.match((await rows(page, "not-done"))[0], /^d .*alone/);
});
