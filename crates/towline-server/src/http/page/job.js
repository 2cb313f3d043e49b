// One job: its title and buttons, and the place of each of its parts.

import { call, keepFresh, session } from "./api.js";
import { action, badge, element, isFinal, jobAddress, showTrouble, update } from "./common.js";
import { eventsTab } from "./events.js";
import { commandOf, factsOf } from "./facts.js";
import { filesTab } from "./files.js";
import { count } from "./format.js";
import { outputTab } from "./output.js";
import { reasonPart } from "./reason.js";
import { countTasks, tasksTab } from "./tasks.js";
import { terminalTab } from "./terminal.js";
import { usagePart } from "./usage.js";

/**
 * What the parts of the view share.
 * @typedef {object} Subject
 * @property {string} id
 * @property {string} path The job's path in the API.
 * @property {object} job Its status, as it was last read.
 * @property {() => Promise} refresh Reads that again, ahead of the next turn.
 */

/**
 * A tab's content.
 * @typedef {object} Tab
 * @property {HTMLElement} node
 * @property {(query: URLSearchParams) => void} [navigate] Called whenever an address leads to the tab.
 */

/** A tab that `isKept` lives on behind the others, so that a look at the events does not end a shell. */
const TABS = {
  tasks: { label: "Tasks", open: tasksTab, isOffered: (job) => job.tasks !== undefined },
  output: { label: "Output", open: outputTab, isKept: true },
  events: { label: "Events", open: eventsTab },
  files: { label: "Files", open: filesTab },
  terminal: { label: "Terminal", open: terminalTab, isKept: true, isOffered: () => session.caller.role !== "read" },
};

function buttons(subject) {
  if (session.caller.role === "read") return [];
  const { job, path } = subject;
  const cancel = async () => {
    if (!confirm("End this job for good?")) return;
    await call(`${path}/cancel`, { method: "POST" });
    await subject.refresh();
  };
  const rerun = async (options) => {
    const { ids } = await call(`${path}/rerun`, { method: "POST", body: { job: options } });
    location.hash = jobAddress(ids[0]);
  };
  const { failed = 0, unfinished = 0 } = job.tasks && isFinal(job) ? countTasks(job) : {};
  const failures = count(failed + unfinished, unfinished > 0 ? "unsuccessful task" : "failed task");
  return [
    !isFinal(job) && action("Cancel", cancel, { key: "cancel" }),
    failed + unfinished > 0 && action(`Rerun ${failures}`, () => rerun({ failed: true }), { className: "primary" }),
    action(job.tasks ? "Rerun all" : "Rerun", () => rerun({}), { key: "rerun" }),
  ];
}

function tabsPart(subject, signal) {
  const links = element("nav", { className: "tabs", ariaLabel: "Parts of the job" });
  const content = element("div", { className: "content", tabIndex: -1 });
  const opened = new Map();

  function open(name) {
    const leaving = new AbortController();
    const tab = TABS[name].open(subject, AbortSignal.any([signal, leaving.signal]));
    content.append(tab.node);
    opened.set(name, { ...tab, leaving });
  }

  function leave(name) {
    const { node, leaving } = opened.get(name);
    if (node.contains(document.activeElement)) content.focus({ preventScroll: true });
    node.hidden = true;
    if (TABS[name].isKept) return;
    leaving.abort();
    node.remove();
    opened.delete(name);
  }

  function navigate(query) {
    const offered = Object.keys(TABS).filter((name) => TABS[name].isOffered?.(subject.job) ?? true);
    const current = offered.includes(query.get("tab")) ? query.get("tab") : offered[0];
    const link = (tab) => {
      const ariaCurrent = tab === current ? "page" : null;
      return element("a", { key: tab, href: jobAddress(subject.id, { tab }), ariaCurrent }, TABS[tab].label);
    };
    update(links, offered.map(link));
    for (const name of opened.keys()) {
      if (name !== current) leave(name);
    }
    if (!opened.has(current)) open(current);
    opened.get(current).node.hidden = false;
    opened.get(current).navigate?.(query);
  }

  return { nodes: [links, content], navigate };
}

/** Gives the function that shows another query. */
export function showJob(main, signal, id, firstQuery) {
  /** @type {Subject} */
  const subject = {
    id,
    path: `jobs/${encodeURIComponent(id)}`,
    job: undefined,
    refresh: () => refresh().catch(showTrouble),
  };
  const title = element("div", { className: "bar title" });
  const actions = element("div", { className: "bar end" });
  const command = element("div");
  const facts = element("div");
  const reason = reasonPart(subject, signal);
  const usage = usagePart(subject, signal);
  const tabs = tabsPart(subject, signal);
  let query = firstQuery;
  let isArray;

  function layOut() {
    const work = element("div", { className: "work" }, reason.node, tabs.nodes);
    const details = element("aside", { ariaLabel: "Details" }, command, usage.node, facts);
    main.append(
      element("div", { className: "bar" }, title, actions),
      element("div", { className: "job" }, work, details),
    );
    usage.start();
  }

  async function refresh() {
    const job = await call(subject.path, { signal });
    const isFirst = subject.job === undefined;
    subject.job = job;
    if (isFirst) layOut();
    document.title = `${job.name} · ${job.state} · Towline`;
    update(title, element("h1", {}, job.name), badge(job.state));
    update(actions, buttons(subject));
    update(command, commandOf(job));
    update(facts, factsOf(job));
    reason.refresh();
    // An array may show that it is one only when it leaves the queue.
    if (isArray !== Boolean(job.tasks)) tabs.navigate(query);
    isArray = Boolean(job.tasks);
    return !isFinal(job);
  }

  document.title = "Towline";
  keepFresh(signal, refresh);
  return (newQuery) => {
    query = newQuery;
    if (subject.job) tabs.navigate(query);
  };
}
