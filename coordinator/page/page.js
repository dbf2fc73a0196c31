// The status page: the cluster at #, and a job at #ID. It asks the coordinator once a second.

import { drawGraph } from "./graph.js";
import { bar, bytes, cacheRate, count, duration, html, patch, percent } from "./view.js";

const POLL_MS = 1000;
const PATIENCE_MS = 10000;
const main = document.querySelector("main");

/** Gives the elements for what was last heard. */
let view = () => [];
let confirming = false;
let cancelError = "";
let timer;
let turn = 0;

const stateOf = (job) => job.state.replace("JOB_STATE_", "").toLowerCase();
const hasEnded = (job) => job.ended_at !== undefined;
const titleOf = (job) => job.name || "Unnamed pipeline";
const badge = (state) => html(`span.state.${state}`, {}, state);
const submitted = (job) => new Date(job.submitted_at).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });
const elapsed = (job) => duration((hasEnded(job) ? Date.parse(job.ended_at) : Date.now()) - Date.parse(job.submitted_at));

function section(id, title, ...content) {
  return html("section", { id }, html("h2", {}, title), content);
}

function tiles(facts) {
  const tile = ([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value));
  return html("dl.tiles", {}, facts.filter(Boolean).map(tile));
}

/** A column is its heading, a function from an item to a cell, and whether it holds numbers. */
function table(items, columns, otherwise) {
  if (items.length === 0) return html("p.card.empty", {}, otherwise);
  const cell = (tag, numeric, content) => html(numeric ? `${tag}.number` : tag, {}, content);
  const row = (item) => html("tr", {}, columns.map(([, value, numeric]) => cell("td", numeric, value(item))));
  const headings = html("tr", {}, columns.map(([name, , numeric]) => cell("th", numeric, name)));
  return html("div.card.scrolls", {}, html("table", {}, html("thead", {}, headings), html("tbody", {}, items.map(row))));
}

function progressOf(job) {
  if (job.stream) return hasEnded(job) ? "stream" : `stream, ${duration(job.stream.lag_ms)} behind`;
  return html("span.rate", {}, bar(job.progress, stateOf(job)), `${Math.floor(job.progress * 100)}%`);
}

function noteOn(job) {
  if (job.error) return html("div.brief.bad", { title: job.error }, job.error);
  return job.warnings.length > 0 && html("div.brief.warned", {}, count(job.warnings.length, "warning"));
}

function clusterView(jobs, workers) {
  const inState = (...states) => jobs.filter((job) => states.includes(stateOf(job))).length;
  const total = (field) => workers.reduce((sum, worker) => sum + worker[field], 0);
  const newest = [...jobs].reverse().sort((a, b) => hasEnded(a) - hasEnded(b));
  return [
    tiles([
      ["Running", inState("running", "committing")],
      ["Queued", inState("queued")],
      ["Failed lately", inState("failed")],
      ["Workers", workers.length],
      ["Tasks / threads", `${total("running_tasks")} / ${total("threads")}`],
    ]),
    section("jobs", "Jobs", table(newest, [
      ["Pipeline", (job) => [html("a", { href: `#${job.job_id}` }, titleOf(job)), noteOn(job)]],
      ["Job", (job) => html("code", {}, job.job_id)],
      ["State", (job) => badge(stateOf(job))],
      ["Progress", progressOf],
      ["Submitted", submitted, true],
      ["Time", elapsed, true],
    ], ["No jobs yet. Start one with ", html("code", {}, "tenon submit PIPELINE"), "."])),
    section("workers", "Workers", table(workers, [
      ["Worker", (worker) => html("code", {}, worker.id)],
      ["Address", (worker) => worker.address],
      ["State", (worker) => badge(worker.draining ? "draining" : "ready")],
      ["Tasks", (worker) => worker.running_tasks, true],
      ["Threads", (worker) => worker.threads, true],
      ["Memory", (worker) => bytes(worker.memory_bytes), true],
    ], ["No workers: jobs wait until one joins. Start one with ", html("code", {}, "tenon worker"), "."])),
  ];
}

function cancelControls(job) {
  if (!["queued", "running"].includes(stateOf(job))) return false;
  if (!confirming) return html("button", { "data-action": "ask" }, "Cancel job");
  // The harmless button comes where the first one was, for the sake of a double click.
  return [
    html("button.danger", { "data-action": "cancel" }, "Yes, cancel it"),
    html("button", { "data-action": "keep" }, "Keep it"),
  ];
}

function sideView(side) {
  const keys = (title, items) => items.length > 0 && html("div", {}, html("h5", {}, title), html("ul", {}, items));
  const hot = ({ key, rows, estimated }) =>
    html("li", {}, html("code", {}, key), html("span", {}, `${estimated ? "about " : ""}${count(rows, "row")}`));
  return html(
    "div.side",
    {},
    html("h4", {}, side.name),
    html(
      "div.columns",
      {},
      side.match_rate !== undefined && html(
        "div",
        {},
        html("div.rate", {}, bar(side.match_rate, "match"), `${percent(side.match_rate)} matched`),
        html("p.faint", {}, `${count(side.unmatched_rows)} of ${count(side.checked_rows, "row")} unmatched`),
      ),
      keys("Some unmatched keys", side.unmatched_keys.map((key) => html("li", {}, html("code", {}, key)))),
      keys("Hottest keys", side.hot_keys.map(hot)),
    ),
  );
}

function matchView({ name, type, match }) {
  const nearMiss = (miss) => html(
    "div.notice.warned",
    {},
    html("b", {}, `${count(miss.sampled_keys, "sampled key")} would match but for ${miss.differences.join(" or ")}`),
    ", such as ", html("code", {}, miss.key), ` in ${miss.side} and `, html("code", {}, miss.other_key),
    ` in ${miss.other_side}.`,
    html("div", {}, `To match them, ${miss.fix}.`),
  );
  const explosion = ({ factor, matches, fix }) => html(
    "div.notice.warned",
    {},
    html("b", {}, `Rows multiplied ${Math.ceil(factor * 10) / 10} times`),
    `, to ${count(matches)} matches; ${fix}.`,
  );
  return html(
    "article.card",
    {},
    html("h3", {}, name, html("span.faint", {}, type)),
    match.near_misses.map(nearMiss),
    match.explosion && explosion(match.explosion),
    match.sides.filter((side) => side.checked_rows > 0 || side.hot_keys.length > 0).map(sideView),
  );
}

function jobView(job) {
  const { stream, transforms } = job;
  const orDash = (value, spell) => (value > 0 ? spell(value) : "–");
  const share = (value) => (value === undefined ? "–" : percent(value));
  const matches = transforms.filter((transform) => transform.match);
  return [
    html(
      "div.title",
      {},
      html("h1", {}, titleOf(job)),
      badge(stateOf(job)),
      html("span.faint", {}, html("code", {}, job.job_id), job.job_key && ` · key ${job.job_key}`, ` · ${submitted(job)}`),
      html("span.actions", {}, cancelControls(job)),
    ),
    html(
      "div",
      { id: "notices" },
      [cancelError, job.error].map((error) => error && html("div.notice.bad", {}, html("b", {}, "Error "), error)),
      job.warnings.map((warning) => html("div.notice.warned", {}, html("b", {}, "Warning "), warning)),
    ),
    tiles([
      !stream && ["Progress", progressOf(job)],
      ["Time", elapsed(job)],
      !stream && ["Tasks", `${count(job.finished_tasks)} of ${count(job.planned_tasks)}`],
      stream && ["Lag", `${duration(stream.lag_ms)}, ${bytes(stream.lag_bytes)}`],
      stream && ["Caught up", stream.caught_up ? "yes" : "not yet"],
      stream && ["Checkpoint", `${count(stream.epoch)}, ${duration(stream.checkpoint_age_ms)} old`],
      ["Tasks retried", count(job.retried_tasks)],
      ["Workers", stream ? stream.lanes : job.workers.length],
    ]),
    section("graph", "Pipeline", html(`div.card.scrolls.graph.${stateOf(job)}`, {}, drawGraph(transforms, main.clientWidth - 84))),
    matches.length > 0 && section("matches", "Matches", matches.map(matchView)),
    section("transforms", "Transforms", table(transforms, [
      ["Transform", (each) => each.name],
      ["Type", (each) => each.type],
      ["Strategy", (each) => each.strategy || "–"],
      ["Rows in", (each) => count(each.rows_in), true],
      ["Rows out", (each) => count(each.rows_out), true],
      ["Rejected", (each) => orDash(each.rejected_rows, count), true],
      ["Matched", (each) => share(each.match?.match_rate), true],
      ["Spilled", (each) => orDash(each.spilled_bytes, bytes), true],
      ["Cache hits", (each) => share(cacheRate(each)), true],
      ["Queries", (each) => orDash(each.queries, count), true],
    ])),
    section("workers", "Workers", table(job.workers, [
      ["Worker", (worker) => html("code", {}, worker.id)],
      ["Tasks", (worker) => count(worker.tasks), true],
      ["Rows", (worker) => count(worker.rows), true],
      ["Sent", (worker) => bytes(worker.bytes_sent), true],
      ["Received", (worker) => bytes(worker.bytes_received), true],
      ["Peak memory", (worker) => bytes(worker.peak_memory_bytes), true],
    ], "No worker has finished a task of this job.")),
  ];
}

async function ask(path, options = {}) {
  // An address that was opened with a password in it cannot be fetched from.
  const address = new URL(path, location.origin + location.pathname);
  const response = await fetch(address, { signal: AbortSignal.timeout(PATIENCE_MS), ...options });
  if (response.ok) return response.json();
  throw Object.assign(new Error((await response.text()).trim()), { status: response.status });
}

const jobQuery = () => `?id=${encodeURIComponent(location.hash.slice(1))}`;
const draw = () => patch(main, view().filter(Boolean));

/** Gives the page's title and its view. */
async function load() {
  if (location.hash.length <= 1) {
    const [{ jobs }, { workers }] = await Promise.all([ask("api/jobs"), ask("api/workers")]);
    return ["tenon", () => clusterView(jobs, workers)];
  }
  try {
    const job = await ask(`api/job${jobQuery()}`);
    return [`${titleOf(job)} · tenon`, () => jobView(job)];
  } catch (error) {
    if (error.status !== 404) throw error;
    return ["tenon", () => [html("div.notice.bad", {}, error.message)]];
  }
}

async function refresh() {
  const own = ++turn;
  clearTimeout(timer);
  const loaded = await load().catch((error) => error);
  if (own !== turn) return;
  timer = setTimeout(() => document.hidden || refresh(), POLL_MS);
  const link = document.querySelector("#link");
  const lost = loaded instanceof Error;
  link.className = lost ? "state failed" : "state ready";
  patch(link, [new Text(!lost ? "live" : loaded.status ? loaded.message : "the coordinator is out of reach")]);
  if (lost) return;
  [document.title, view] = loaded;
  draw();
}

main.addEventListener("click", async ({ target }) => {
  const { action } = target.dataset;
  if (!action) return;
  confirming = action === "ask";
  cancelError = "";
  draw();
  if (action !== "cancel") return;
  await ask(`api/cancel${jobQuery()}`, { method: "POST", headers: { "X-Tenon-Request": "cancel" } }).catch(
    (error) => (cancelError = `The job was not cancelled: ${error.message}`),
  );
  refresh();
});

addEventListener("hashchange", () => {
  confirming = false;
  cancelError = "";
  view = () => [];
  draw();
  refresh();
});
addEventListener("resize", draw);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
refresh();
