// The clusters, and the jobs that wait for them.

import { call, keepFresh } from "./api.js";
import { badge, element, empty, faint, jobLink, row, table, update } from "./common.js";
import { age, number } from "./format.js";

function clusterRow({ name, region, up, active, cap, error }) {
  return row(name, [name, region, badge(up ? "up" : "down"), `${active} of ${cap}`, error]);
}

function clusterTable(clusters) {
  if (clusters.length === 0) return empty("The service has no cluster.");
  return table("clusters", ["Name", "Region", "State", "Active", "Problem"], clusters.map(clusterRow));
}

function jobRow(job) {
  return row(job.id, [job.position, jobLink(job), job.priority, job.submitter, age(job.createdAt), job.reason]);
}

function lane({ target, namespace, queued, namespaceCap, next }) {
  const title = `${namespace} on ${target || "any cluster"}`;
  const shown = next.length < queued ? `the first ${next.length} of ` : "";
  const counts = faint(` · ${shown}${number(queued)} queued, at most ${namespaceCap} active`);
  const headings = ["Position", "Name", "Priority", "Submitter", "Waiting", "Reason"];
  const jobs = next.length > 0 ? table("lane", headings, next.map(jobRow)) : empty("They have just started.");
  return element("section", { key: title }, element("h2", {}, title, counts), jobs);
}

export function showQueue(main, signal) {
  document.title = "Queue · Towline";
  keepFresh(signal, async () => {
    const [clusters, queue] = await Promise.all([call("clusters", { signal }), call("queue", { signal })]);
    const title = element("h1", {}, `${number(queue.queued)} queued`);
    update(main, title, element("h2", {}, "Clusters"), clusterTable(clusters), queue.lanes.map(lane));
  });
}
