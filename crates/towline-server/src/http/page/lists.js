// The jobs of all clusters, and the queue.

import { age, badge, call, duration, element, keepFresh, link, showTrouble, table, update } from "./common.js";

const STATES = ["queued", "pending", "running", "succeeded", "failed", "cancelled", "lost"];
const TEXT_FILTERS = { namespace: "Namespace", name: "Exact name", selector: "Labels: team=ml", submitter: "Submitter" };

function choice(name, label, values, query) {
  const options = values.map((value) => element("option", { selected: value === query.get(name) }, value));
  const all = element("option", { value: "" }, `All ${name}s`);
  return element("select", { name, ariaLabel: label, onchange: (event) => event.target.form.requestSubmit() }, all, options);
}

function filters(query, clusters) {
  const field = ([name, placeholder]) =>
    element("input", { name, placeholder, ariaLabel: placeholder.split(":")[0], value: query.get(name) ?? "", size: 14 });
  const onsubmit = (event) => {
    event.preventDefault();
    location.hash = `#/?${new URLSearchParams([...new FormData(event.target)].filter(([, value]) => value))}`;
  };
  return element(
    "form",
    { className: "bar", onsubmit },
    choice("cluster", "Cluster", clusters.map((cluster) => cluster.name), query),
    choice("state", "State", STATES, query),
    Object.entries(TEXT_FILTERS).map(field),
    element("button", {}, "Filter"),
  );
}

export async function showJobs(main, signal, query) {
  const clusters = await call("clusters", { signal }).catch((error) => showTrouble(error) ?? []);
  if (signal.aborted) return;
  const list = element("div");
  main.replaceChildren(filters(query, clusters), list);
  const headings = ["Name", "State", "Reason", "Cluster", "Namespace", "Submitter", "Duration", "Age"];
  const row = (job) => [
    link(job), badge(job.state), job.reason, job.cluster ?? job.region ?? "any", job.namespace, job.submitter,
    duration(job), age(job.createdAt),
  ];
  keepFresh(signal, async () => {
    const page = await call(`jobs?${query}`, { signal });
    const older = new URLSearchParams({ ...Object.fromEntries(query), cursor: page.next });
    const more = page.next && element("p", {}, element("a", { href: `#/?${older}` }, "Older jobs"));
    update(list, table(headings, page.jobs.map(row), "No jobs match."), more);
  });
}

function lane({ target, namespace, queued, namespaceCap, next }) {
  const row = (job) => [job.position, link(job), job.priority, job.submitter, age(job.createdAt), job.reason];
  const cap = element("span", { className: "faint" }, ` · ${queued} queued, at most ${namespaceCap} active`);
  return [
    element("h2", {}, `${namespace} on ${target || "any cluster"}`, cap),
    table(["Position", "Name", "Priority", "Submitter", "Waiting", "Reason"], next.map(row), "They have just started."),
  ];
}

export function showQueue(main, signal) {
  const view = element("div");
  main.replaceChildren(view);
  const row = ({ name, region, up, active, cap, error }) => [name, region, badge(up ? "up" : "down"), `${active} of ${cap}`, error];
  keepFresh(signal, async () => {
    const [clusters, queue] = await Promise.all([call("clusters", { signal }), call("queue", { signal })]);
    update(
      view,
      element("h1", {}, `${queue.queued} queued`),
      element("h2", {}, "Clusters"),
      table(["Name", "Region", "State", "Active", "Problem"], clusters.map(row), "The service has no cluster."),
      queue.lanes.flatMap(lane),
    );
  });
}
