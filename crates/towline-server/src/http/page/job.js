// One job: why it is as it is, its attempts, and its output.

import {
  badge, brief, call, duration, element, followStream, isFinal, keepFresh, session, showTrouble, table, update,
} from "./common.js";
import { logView } from "./log.js";

const MOST_ATTEMPTS = 200;
const MOST_INDEXES = 50;

function explanation(job) {
  const lines = [job.message, job.hint && `Hint: ${job.hint}`, ...(job.warnings ?? [])].filter(Boolean);
  const title = job.reason && element("strong", {}, job.reason);
  const className = `panel reason ${job.state}`;
  return lines.length > 0 && element("div", { className }, title, lines.map((line) => element("p", {}, line)));
}

function facts(job) {
  const all = {
    Cluster: [job.cluster, job.region].filter(Boolean).join(", ") || "any",
    Namespace: job.namespace,
    Submitter: job.submitter,
    Priority: job.priority,
    Position: job.position,
    Submitted: new Date(job.createdAt).toLocaleString(),
    Duration: duration(job),
    "Exit code": job.exitCode,
    Done: job.completions > 1 ? `${job.succeeded} of ${job.completions}` : undefined,
    "Failed tasks": job.failedIndexes?.slice(0, MOST_INDEXES).join(", ").concat(job.failedIndexes[MOST_INDEXES] ? ", …" : ""),
    Images: job.images.join(", "),
    Labels: Object.entries(job.labels).map((pair) => pair.join("=")).join(", "),
  };
  const known = Object.entries(all).filter(([, value]) => value !== undefined && value !== "");
  const fact = ([name, value]) => element("div", {}, element("dt", {}, name), element("dd", {}, value));
  return element("dl", { className: "panel" }, known.map(fact));
}

/** `lives` has the times of each pod's first and last event. */
function timeline(job, lives) {
  const start = Date.parse(job.createdAt);
  const times = [...lives.values()].map((life) => life.to ?? life.from);
  const end = times.reduce((a, b) => Math.max(a, b), isFinal(job) ? Date.parse(job.finishedAt ?? job.createdAt) : Date.now());
  const share = (time) => (100 * Math.max(0, time - start)) / Math.max(1, end - start);
  const row = (name, state, details, { from, to = end } = {}) => {
    const span = element("div", { className: `span ${state}` });
    Object.assign(span.style, { left: `${share(from)}%`, width: `${share(to) - share(from)}%` });
    const track = element("td", { className: "track" }, from && span);
    return [name, badge(state), details.filter(Boolean).join(", "), from && brief((to - from) / 1000), track];
  };
  const left = job.history.find((change) => change.state !== "queued");
  const attempt = ({ pod, state, index, reason, exitCode, node }) =>
    row(pod, state, [index !== undefined && `task ${index}`, reason, exitCode && `exit ${exitCode}`, node], lives.get(pod));
  const failuresLast = job.attempts.toSorted((a, b) => (a.state === "failed") - (b.state === "failed"));
  const shown = new Set(failuresLast.slice(-MOST_ATTEMPTS));
  const rows = job.attempts.filter((one) => shown.has(one)).map(attempt);
  const omitted = job.attempts.length - shown.size;
  if (omitted > 0) rows.push([`and ${omitted} more`, "", "towline show lists them all", "", ""]);
  const wait = row("in the queue", "queued", [], { from: start, to: left && Date.parse(left.at) });
  const panel = table(["Attempt", "State", "Details", "Time", ""], [wait, ...rows]);
  panel.classList.add("timeline");
  return panel;
}

export function showJob(main, signal, id) {
  const path = `jobs/${encodeURIComponent(decodeURIComponent(id))}`;
  const [title, summary, lives] = [element("div", { className: "bar" }), element("div"), new Map()];
  const action = (label, act) => {
    const onclick = () => {
      showTrouble(null);
      button.disabled = true;
      act().catch(showTrouble).finally(() => (button.disabled = false));
    };
    const button = element("button", { type: "button", hidden: true, onclick }, label);
    return button;
  };
  const cancel = action("Cancel", async () => {
    if (confirm("End this job for good?")) await call(`${path}/cancel`, { method: "POST" }).then(refresh);
  });
  const rerun = action("Rerun", async () => {
    const { ids } = await call(`${path}/rerun`, { method: "POST" });
    location.hash = `#/jobs/${ids[0]}`;
  });
  const buttons = element("div", { className: "bar end" }, cancel, rerun);
  const log = logView(path, signal);
  main.replaceChildren(element("div", { className: "bar" }, title, buttons), summary, ...log);

  async function refresh() {
    const job = await call(path, { signal });
    document.title = `${job.name} · Towline`;
    rerun.hidden = session.caller.role === "read";
    cancel.hidden = rerun.hidden || isFinal(job);
    update(title, element("h1", {}, job.name), badge(job.state));
    update(summary, explanation(job), facts(job), element("h2", {}, "Timeline"), timeline(job, lives));
    return !isFinal(job);
  }

  const note = ({ type, subject, time, data }) => {
    if (!type.startsWith("towline.pod.")) return;
    if (!lives.has(subject)) lives.set(subject, { from: Date.parse(time) });
    if (data.final) lives.get(subject).to = Date.parse(time);
  };
  keepFresh(signal, refresh);
  followStream(`${path}/events`, signal, (event) => event.id, note).then(refresh).catch(showTrouble);
}
