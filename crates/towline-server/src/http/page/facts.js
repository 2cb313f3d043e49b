// What a job runs, where, and for whom.

import { element } from "./common.js";
import { commandLine, dateAndClock, duration, number } from "./format.js";

/** A list of the names and values that are known. */
export function definitions(pairs) {
  const known = pairs.filter(([, value]) => value !== undefined && value !== "");
  const definition = ([name, value]) =>
    element("div", { key: name }, element("dt", {}, name), element("dd", {}, value));
  return element("dl", {}, known.map(definition));
}

export function commandOf(job) {
  const unknown = "The job runs its image's entrypoint, or its command is hidden because it holds a variable's value.";
  const content = job.command
    ? element("pre", { className: "command" }, commandLine(job.command))
    : element("p", { className: "faint" }, unknown);
  return element("section", { className: "panel card" }, element("h2", {}, "Command"), content);
}

export function factsOf(job) {
  const labels = Object.entries(job.labels).map((pair) => pair.join("="));
  const facts = {
    Image: job.images.join(", "),
    Cluster: [job.cluster, job.region].filter(Boolean).join(", ") || "any",
    Namespace: job.namespace,
    Submitter: job.submitter,
    Priority: job.priority,
    Position: job.position,
    Submitted: dateAndClock(job.createdAt),
    Duration: duration(job),
    "Exit code": job.exitCode,
    Succeeded: job.completions > 1 ? `${number(job.succeeded)} of ${number(job.completions)}` : undefined,
    Labels: labels.join(", "),
  };
  const list = definitions(Object.entries(facts));
  return element("section", { className: "panel card facts" }, element("h2", {}, "Details"), list);
}
