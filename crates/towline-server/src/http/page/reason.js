// Why a job waits or has failed, with the last lines that it wrote.

import { call, keepFresh, readStream } from "./api.js";
import { element, taskLink, update } from "./common.js";
import { drawText, Lines } from "./lines.js";

const LAST_LINES = 20;

/** The last lines of an array may be any task's, so those of a failed one are read from its own output. */
async function readLastItems(path, index, signal) {
  if (index === undefined) return call(`${path}/tail`, { signal });
  let last = [];
  for await (const items of readStream(`${path}/logs?index=${index}`, signal)) {
    const output = items.filter(({ type }) => type === "line" || type === "gap");
    last = last.concat(output).slice(-LAST_LINES);
  }
  return last;
}

function lastLines(id, index, items) {
  const writer = index === undefined ? "the job" : taskLink(id, index, `task ${index}`);
  if (items.length === 0) return element("p", { className: "caption" }, "There is no output from ", writer, ".");
  const lines = new Lines();
  for (const item of items) lines.add(item);
  const rows = lines.kept.map((line) => element("div", { className: line.isGap ? "gap" : "" }, drawText(line)));
  const properties = { className: "console tail", tabIndex: 0, role: "group", ariaLabel: "Last lines" };
  return [
    element("p", { className: "caption" }, "The last lines of ", writer),
    element("div", properties, element("div", {}, rows)),
  ];
}

/** @param {import("./job.js").Subject} subject */
export function reasonPart(subject, signal) {
  const summary = element("div");
  const tail = element("div", { className: "last-lines" });
  const warnings = element("div", { className: "warnings" });
  const node = element("section", { ariaLabel: "Reason", hidden: true }, summary, tail, warnings);
  let hasAskedForTail = false;

  async function loadTail() {
    const index = subject.job.failedIndexes?.[0];
    update(tail, lastLines(subject.id, index, await readLastItems(subject.path, index, signal)));
    return false;
  }

  function refresh() {
    const { job } = subject;
    const hasFailed = job.state === "failed" || job.state === "lost";
    const code = hasFailed && job.exitCode !== undefined && element("code", {}, `exit code ${job.exitCode}`);
    const paragraph = (text) => text && element("p", {}, text);
    const heading = job.reason && element("h2", {}, job.reason, " ", code);
    update(summary, heading, paragraph(job.message), paragraph(job.hint && `Hint: ${job.hint}`));
    update(
      warnings,
      job.warnings?.map((warning) => paragraph(`Warning: ${warning}`)),
    );
    node.className = `panel reason ${job.state}`;
    node.hidden = !hasFailed && !summary.hasChildNodes() && !warnings.hasChildNodes();
    if (hasFailed && !hasAskedForTail) keepFresh(signal, loadTail);
    hasAskedForTail ||= hasFailed;
  }

  return { node, refresh };
}
