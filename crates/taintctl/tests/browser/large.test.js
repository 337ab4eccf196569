// Approving a change to some hundred nodes.

import assert from "node:assert/strict";
import { test } from "node:test";
import { many, node, onEachScreen, open, pod, rows, whenDrawn, workload } from "./support.js";

const ready = { phase: "Running", conditions: [{ type: "Ready", status: "True" }] };
const poolOf = (number) => `pool-${`${number % 30}`.padStart(2, "0")}`;

/** A Deployment with a pod on each of these nodes. */
function running(name, nodes, spec = {}) {
  const head = workload("Deployment", name, spec);
  head.spec.replicas = nodes.length;
  head.spec.template.metadata = { labels: { app: name } };
  const pods = nodes.map((number) => {
    const made = pod(`${name}-${number}`, `node-${number}`, "Deployment", name);
    return {
      ...made,
      metadata: { ...made.metadata, labels: { app: name } },
      spec: { ...made.spec, ...spec },
      status: ready,
    };
  });
  return [head, ...pods];
}

const inZone = (made, zone) => ({
  ...made,
  metadata: { ...made.metadata, labels: { ...made.metadata.labels, "topology.kubernetes.io/zone": zone } },
});
const tolerant = { tolerations: [{ key: "own", operator: "Exists" }] };
const CLUSTER = [
  ...many(300, (n) =>
    inZone(
      node(`node-${n}`, poolOf(n), n % 30 === 29 ? [{ key: "own", effect: "NoSchedule" }] : []),
      `z${Math.floor(n / 100)}`,
    ),
  ),
  ...running(
    "held",
    many(200, (n) => n + 100),
    tolerant,
  ),
  {
    apiVersion: "policy/v1",
    kind: "PodDisruptionBudget",
    metadata: { name: "held" },
    spec: { maxUnavailable: 0, selector: { matchLabels: { app: "held" } } },
  },
  ...many(22, (n) => running(`pair-${n + 10}`, [n, n + 30])).flat(),
  ...many(22, (n) => running(`single-${n + 10}`, [n + 60])).flat(),
  ...running("lone", [25]),
  ...running("picky", [89], { ...tolerant, nodeSelector: { pool: "pool-29" } }),
  ...many(3, (n) => workload("DaemonSet", `agent-${n}`, {})),
];
const ROLL = "-f - plan roll --all";

const follow = async (page, within, name) => {
  await page.locator(within).getByRole("link", { name }).first().click();
  await page.evaluate(() => new Promise(requestAnimationFrame));
};
const visit = async (page, choices) => {
  await page.goto(`${page.url().split("#")[0]}#${new URLSearchParams(choices)}`);
  await whenDrawn(page);
};

test("a loss shows what it sets back, its caveats, and every workload that it hurts", async (context) => {
  const { page } = await open(context, "-f - plan drain node-0 --assume-start 77s", CLUSTER);
  assert.ok(await page.isVisible("#loss-caveats li"));
  assert.equal(await page.locator("#losses .good").count(), 0);
  await page.fill("#search", "lone");
  assert.match((await rows(page, "losses")).join("\n"), /pool-25 .*yes, with 1 workload set back .*lone: down until/);
  await page.fill("#search", "pair-31 zone");
  assert.match(
    (await rows(page, "losses"))[0],
    /^zone z0 100 nodes no Deployment default\/pair-31: its ready replicas fall from 2 to none, for 2m17s/,
  );
});

onEachScreen("a roll leads with its counts and its origin, and groups its causes", async (open) => {
  const { page } = await open(`${ROLL} --token hunter2`, CLUSTER);
  assert.match(await page.innerText("#troubles"), /Not done: 200 nodes.*At no ready replica: 24 workloads/s);
  assert.match(await page.innerText("#origin"), /^From <stdin>, by taintctl report .* plan roll --all --token \.\.\.$/);
  assert.match((await rows(page, "not-done-causes")).join("\n"), /^200 nodes .*PDB[^\n]*$/);
});

test("the workload that blocks a roll has its nodes and its budget's finding", async (context) => {
  const { page } = await open(context, ROLL, CLUSTER);
  await visit(page, { workload: "Deployment default/held" });
  assert.match(await page.innerText("#focus"), /Not done: 200 nodes/);
  assert.match((await rows(page, "findings")).join("\n"), /budget-blocks-drain PodDisruptionBudget default\/held/);
  await visit(page, { workload: "Deployment default/picky" });
  assert.equal((await rows(page, "not-done")).length, 0);
});

onEachScreen("a link shows its cell, and Back the place that was left", async (open) => {
  const { page } = await open("-f -", CLUSTER);
  await visit(page, { row: "Deployment default/pair-27", column: "pool-28", at: "grid-part" });
  const isUncovered = (cell) => {
    const { x, y, width } = cell.getBoundingClientRect();
    return document.elementFromPoint(x + width - 5, y + 5) === cell;
  };
  assert.ok(await page.locator("#grid [aria-selected=true]").evaluate(isUncovered));

  await page.locator("#nodes").getByRole("link", { name: "node-1", exact: true }).scrollIntoViewIfNeeded();
  const place = await page.evaluate(() => scrollY);
  await follow(page, "#nodes", /^node-1$/);
  await page.goBack();
  await page.locator("#narrowed").waitFor({ state: "hidden" });
  assert.ok(place > 1000 && Math.abs((await page.evaluate(() => scrollY)) - place) <= 2);
});

test("a workload says where it may run, and a pool what may run there", async (context) => {
  const { page } = await open(context, "-f -", CLUSTER);
  await page.fill("#search", "picky");
  assert.match((await rows(page, "grid"))[0], /^Deployment default\/picky may run in pool-29 /);
  await follow(page, "#grid tbody", /picky/);
  assert.match(await page.locator("#grid thead th").nth(1).innerText(), /^pool-29/);
  await follow(page, "#grid thead", "pool-29");
  await follow(page, "#focus", "2 workloads may run here");
  assert.deepEqual(
    (await rows(page, "grid")).map((row) => row.split(" ")[1]),
    ["default/held", "default/picky"],
  );
  await page.selectOption("#show", "off");
  assert.ok((await rows(page, "grid")).every((row) => row.includes("kept off")));
});

onEachScreen("a second fix can be copied at once, and a link in the bar takes the focus", async (open) => {
  const { page } = await open("-f -", CLUSTER);
  await follow(page, "#stops", "Findings");
  assert.equal(await page.evaluate(() => document.activeElement.id), "findings-part");
  const buttons = page.locator("#findings .copy");
  const { width } = await buttons.first().boundingBox();
  for (const button of [buttons.first(), buttons.nth(1)]) {
    await button.click();
    await button.getByText("Copied").waitFor();
    assert.equal((await button.boundingBox()).width, width);
  }
  assert.equal(
    await page.evaluate(() => navigator.clipboard.readText()),
    await page.locator("#findings .snippet > :first-child").nth(1).textContent(),
  );
});
