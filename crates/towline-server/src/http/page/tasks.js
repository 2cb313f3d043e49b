// The tasks of an array, a page at a time.

import { call, keepFresh } from "./api.js";
import { badge, element, empty, faint, isFinal, jobAddress, row, table, taskLink, update } from "./common.js";
import { definitions } from "./facts.js";
import { brief, number, size } from "./format.js";

const PAGE_SIZE = 250;
const STATES = ["failed", "unfinished", "running", "waiting", "succeeded"];

/** The number of tasks in each state. Once a job has ended, those that were still to come are unfinished. */
export function countTasks(job) {
  const { waiting, running, succeeded, failed } = job.tasks;
  if (!isFinal(job)) return { waiting, running, succeeded, failed };
  let unfinished = 0;
  for (const range of job.unfinishedIndexes?.split(",") ?? []) {
    const [first, last = first] = range.split("-").map(Number);
    unfinished += last - first + 1;
  }
  return { succeeded, failed, unfinished };
}

const sumOf = (counts) => Object.values(counts).reduce((sum, count) => sum + count, 0);

function reasonOf({ reason, exitCode }) {
  return [reason, exitCode && `exit code ${exitCode}`].filter(Boolean).join(", ");
}

function stateLinks(id, counts, chosen) {
  const link = (state, count) => {
    const href = jobAddress(id, { tab: "tasks", state });
    const properties = { key: state, href, className: `chip ${state}`, ariaCurrent: state === chosen ? "true" : null };
    return element("a", properties, `${number(count)} ${state === "all" ? "in all" : state}`);
  };
  const present = STATES.filter((state) => counts[state] > 0 || state === chosen);
  return [link("all", sumOf(counts)), ...present.map((state) => link(state, counts[state] ?? 0))];
}

function pageLinks(id, state, offset, total) {
  if (offset === 0 && total <= PAGE_SIZE) return undefined;
  const link = (text, to) =>
    element("a", { key: text, href: jobAddress(id, { tab: "tasks", state, offset: to }) }, text);
  const end = Math.min(total, offset + PAGE_SIZE);
  return element(
    "span",
    { className: "pages" },
    offset > 0 && link("Previous", Math.max(0, offset - PAGE_SIZE)),
    offset < end && faint(`${number(offset + 1)}–${number(end)} of ${number(total)}`),
    end < total && link("Next", end),
  );
}

/** A square for each task. The keyboard and screen readers have the same links in the table. */
function grid(id, tasks) {
  const square = (task) => {
    const title = [`Task ${task.index}: ${task.state}`, reasonOf(task), ...task.values].filter(Boolean).join("\n");
    const link = Object.assign(taskLink(id, task.index, task.index), { className: task.state, title, tabIndex: -1 });
    link.dataset.key = task.index;
    return link;
  };
  const className = tasks.length > 60 ? "grid dense" : "grid";
  return element("div", { className, key: "grid", ariaHidden: "true" }, tasks.map(square));
}

function taskTable(id, { columns, tasks }) {
  const taskRow = (task) => {
    const reason = element("td", { title: task.message ?? "" }, reasonOf(task) || task.message);
    const values = columns.map((_, column) => element("td", { className: "value" }, task.values[column]));
    const figures = [task.attempts, brief(task.durationSeconds), size(task.peakMemoryBytes)];
    return row(task.index, [
      taskLink(id, task.index, `Task ${task.index}`),
      badge(task.state),
      ...values,
      reason,
      ...figures,
    ]);
  };
  const headings = ["Output", "State", ...columns, "Reason", "Attempts", "Duration", "Memory"];
  return table("tasks", headings, tasks.map(taskRow));
}

function goToTask(id) {
  const index = element("input", {
    type: "number",
    min: 0,
    required: true,
    placeholder: "Go to task",
    ariaLabel: "Go to task",
  });
  const onsubmit = (event) => {
    event.preventDefault();
    location.hash = jobAddress(id, { tab: "output", task: index.valueAsNumber });
  };
  return element("form", { className: "end", onsubmit }, index);
}

/** @returns {import("./job.js").Tab} */
export function tasksTab(subject, signal) {
  const { id, path } = subject;
  const links = element("div", { className: "bar" });
  const list = element("div", { className: "column" });
  let loading = new AbortController();

  function navigate(query) {
    const counts = countTasks(subject.job);
    // Among thousands of tasks, the few that failed are what one has come for.
    const usual = counts.failed > 0 && sumOf(counts) > PAGE_SIZE ? "failed" : "all";
    const state = query.get("state") ?? usual;
    const offset = Number(query.get("offset"));
    const parameters = new URLSearchParams({ offset, limit: PAGE_SIZE, ...(state !== "all" && { state }) });
    loading.abort();
    loading = new AbortController();
    const either = AbortSignal.any([signal, loading.signal]);
    keepFresh(either, async () => {
      const { job } = subject;
      const page = await call(`${path}/tasks?${parameters}`, { signal: either });
      update(links, stateLinks(id, countTasks(job), state), pageLinks(id, state, offset, page.total));
      update(list, page.tasks.length > 0 ? [grid(id, page.tasks), taskTable(id, page)] : empty("No tasks match."));
      return !isFinal(job);
    });
  }

  const tools = element("div", { className: "bar" }, links, goToTask(id));
  return { node: element("div", { className: "column" }, tools, list), navigate };
}

/** Gives a task's offset among all. That is its index, unless the array leaves some indexes out. */
async function findOffset(path, index, signal) {
  let low = 0;
  let high = index;
  for (let offset = index; low <= high; offset = Math.floor((low + high) / 2)) {
    const { tasks, total } = await call(`${path}/tasks?offset=${offset}&limit=1`, { signal });
    if (tasks[0]?.index === index) return offset;
    if (tasks[0]?.index < index) low = offset + 1;
    else high = Math.min(offset, total) - 1;
  }
  return undefined;
}

/** What is known of one task, to stand above its output. */
export function taskSummary(subject, index, signal) {
  const { id, path } = subject;
  const node = element("section", { className: "panel card task", ariaLabel: "Task" });
  const heading = (state) => {
    const back = element("a", { className: "end", href: jobAddress(id, { tab: "tasks" }) }, "All tasks");
    return element("div", { className: "bar" }, element("h2", {}, `Task ${index}`), state && badge(state), back);
  };
  let offset;

  update(node, heading());
  keepFresh(signal, async () => {
    const { job } = subject;
    offset ??= await findOffset(path, index, signal);
    if (offset === undefined) {
      update(node, heading(), element("p", {}, "The array has no such task."));
      return false;
    }
    const { columns, tasks } = await call(`${path}/tasks?offset=${offset}&limit=1`, { signal });
    const [task] = tasks;
    const facts = definitions([
      ...columns.map((name, column) => [name, task.values[column]]),
      ["Reason", reasonOf(task)],
      ["Attempts", task.attempts],
      ["Duration", brief(task.durationSeconds)],
      ["Peak memory", size(task.peakMemoryBytes)],
    ]);
    update(node, heading(task.state), facts, task.message && element("p", { className: "faint" }, task.message));
    return !isFinal(job);
  });
  return node;
}
