// What has happened to a job: its attempts in time, its events, the cluster's, and who got into it.

import { call, followStream, keepFresh } from "./api.js";
import { badge, element, empty, faint, isFinal, row, table, update } from "./common.js";
import { brief, dateAndClock, number } from "./format.js";

const MOST_ATTEMPTS = 200;
const MOST_EVENTS = 200;
/** The service asks the cluster each time. */
const CLUSTER_INTERVAL = 10_000;

const section = (title, ...children) => element("section", { ariaLabel: title }, element("h2", {}, title), ...children);

const note = (text) => element("p", { className: "faint status" }, text);

/** `lives` has the times of each pod's first and last event. */
function timeline(job, lives) {
  const start = Date.parse(job.createdAt);
  let end = isFinal(job) ? Date.parse(job.finishedAt ?? job.createdAt) : Date.now();
  for (const life of lives.values()) end = Math.max(end, life.to ?? life.from);
  const share = (time) => (100 * Math.max(0, time - start)) / Math.max(1, end - start);
  const spanRow = (key, name, state, details, { from, to = end, seconds = from && (to - from) / 1000 }) => {
    const span = element("div", { className: `span ${state}` });
    Object.assign(span.style, { left: `${share(from)}%`, width: `${share(to) - share(from)}%` });
    const track = element("td", { className: "track" }, from && span);
    return row(key, [name, badge(state), details.filter(Boolean).join(", "), brief(seconds), track]);
  };
  const attemptsOfPods = Map.groupBy(job.attempts, (attempt) => attempt.pod);
  const attemptRow = ({ pod, state, index, reason, exitCode, node, durationSeconds }) => {
    const details = [index !== undefined && `task ${index}`, reason, exitCode && `exit code ${exitCode}`, node];
    // A worker's pod runs many tasks, so its life tells nothing of one of them.
    const life = attemptsOfPods.get(pod).length > 1 ? { seconds: durationSeconds } : lives.get(pod);
    return spanRow(`${pod} ${index}`, pod, state, details, life ?? {});
  };

  const left = job.history.find((change) => change.state !== "queued");
  const wait = spanRow("queue", "in the queue", "queued", [], { from: start, to: left && Date.parse(left.at) });
  const failuresLast = job.attempts.toSorted((a, b) => (a.state === "failed") - (b.state === "failed"));
  const shown = new Set(failuresLast.slice(-MOST_ATTEMPTS));
  const rows = job.attempts.filter((attempt) => shown.has(attempt)).map(attemptRow);
  const omitted = Math.max(job.attempts.length, lives.size) - shown.size;
  return [
    table("timeline", ["Attempt", "State", "Details", "Time", ""], [wait, ...rows]),
    omitted > 0 && note(`${number(omitted)} more are not shown here. The command "towline show" lists them all.`),
  ];
}

function eventTable(events, total) {
  if (total === 0) return empty("There are none yet.");
  const eventRow = ({ id, type, time, subject, data }) => {
    const [, kind, change] = type.split(".");
    return row(id, [dateAndClock(time), [faint(`${kind} `), subject], badge(change), data.message ?? data.reason]);
  };
  const omitted = total - events.length;
  return [
    table("events", ["Time", "Subject", "Event", "Message"], events.map(eventRow)),
    omitted > 0 &&
      note(`${number(omitted)} earlier ones are not shown here. The command "towline events" lists them all.`),
  ];
}

function clusterEventTable(lines) {
  if (lines.length === 0) return empty("The cluster has none. It usually keeps them for an hour.");
  const lineRow = (line) => {
    const [age, subject, ...words] = line.split("  ");
    const message = words.join("  ");
    return row(`${subject} ${message}`, [age, subject, message]);
  };
  return table("events", ["Age", "Subject", "Message"], lines.map(lineRow));
}

function entryTable(entries) {
  if (entries.length === 0) return empty("Nobody has got into this job.");
  const entryRow = ({ at, by, pod, action }) => row(at, [dateAndClock(at), by, pod, action]);
  return table("events", ["Time", "Who", "Pod", "Action"], entries.map(entryRow));
}

/** @returns {import("./job.js").Tab} */
export function eventsTab(subject, signal) {
  const { path } = subject;
  const attempts = element("div");
  const own = element("div");
  const cluster = element("div");
  const entries = element("div");
  const lives = new Map();
  const latest = [];
  let total = 0;
  let isDue = false;

  function draw() {
    isDue = false;
    update(attempts, timeline(subject.job, lives));
    update(own, eventTable(latest, total));
  }

  function take(event) {
    if (event.type === "heartbeat") return;
    total += 1;
    latest.push(event);
    if (latest.length > MOST_EVENTS) latest.shift();
    if (event.type.startsWith("towline.pod.")) {
      if (!lives.has(event.subject)) lives.set(event.subject, { from: Date.parse(event.time) });
      if (event.data.final) lives.get(event.subject).to = Date.parse(event.time);
    }
    if (!isDue) requestAnimationFrame(draw);
    isDue = true;
  }

  async function refreshClusterEvents() {
    const { job } = subject;
    update(cluster, clusterEventTable(await call(`${path}/cluster-events`, { signal })));
    return !isFinal(job);
  }

  followStream(`${path}/events`, {}, signal, take);
  keepFresh(signal, refreshClusterEvents, CLUSTER_INTERVAL);
  keepFresh(signal, async () => {
    draw();
    // A container that is kept can be entered after its job's end.
    update(entries, entryTable(await call(`${path}/entries`, { signal })));
  });
  const node = element(
    "div",
    { className: "sections" },
    section("Attempts", attempts),
    section("Events of the job", own),
    section("Latest events of the cluster", cluster),
    section("Who got in", entries),
  );
  return { node };
}
