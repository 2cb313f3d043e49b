// The jobs of all clusters, with the search box and the filters.

import { call, keepFresh } from "./api.js";
import { badge, button, element, empty, faint, jobLink, queryOf, row, showTrouble, table, update } from "./common.js";
import { age, duration } from "./format.js";

const STATES = ["queued", "pending", "running", "succeeded", "failed", "cancelled", "lost"];
const TEXT_FILTERS = { namespace: "Namespace", selector: "Labels: team=ml", submitter: "Submitter" };
const HEADINGS = ["Name", "State", "Reason", "Cluster", "Namespace", "Submitter", "Duration", "Age"];
const TYPING_PAUSE = 150;

const option = (value) => element("option", { value, key: value }, value);

function textFilter([name, placeholder]) {
  return element("input", { name, placeholder, ariaLabel: placeholder.split(":")[0], size: 14, autocapitalize: "off" });
}

function jobRow(job, isDeleted) {
  const name = [jobLink(job), isDeleted && faint(" deleted")];
  const cluster = job.cluster ?? job.region ?? "any";
  const place = [cluster, job.namespace, job.submitter];
  return row(job.id, [name, badge(job.state), job.reason, ...place, duration(job), age(job.createdAt)]);
}

function pageOfJobs(page, filters) {
  const rows = page.jobs.map((job) => jobRow(job, page.deleted.includes(job.id)));
  const pageLink = (text, cursor) => element("a", { key: text, href: `#/${queryOf({ ...filters, cursor })}` }, text);
  const links = [filters.cursor && pageLink("Newest jobs"), page.next && pageLink("Older jobs", page.next)];
  const whenEmpty = page.next ? "None of these jobs match, but older ones may." : "No jobs match.";
  return [
    rows.length > 0 ? table("jobs", HEADINGS, rows) : empty(whenEmpty),
    element("p", { className: "pages" }, links),
  ];
}

/** Gives the function that shows another query. */
export function showJobs(main, signal, firstQuery) {
  const search = element("input", {
    type: "search",
    name: "search",
    placeholder: "Search jobs by name",
    ariaLabel: "Search jobs",
    autocomplete: "off",
    autocapitalize: "off",
  });
  const allOf = (things) => element("option", { value: "" }, `All ${things}`);
  const state = element("select", { name: "state", ariaLabel: "State" }, allOf("states"), STATES.map(option));
  const cluster = element("select", { name: "cluster", ariaLabel: "Cluster" }, allOf("clusters"));
  const fields = [state, cluster, ...Object.entries(TEXT_FILTERS).map(textFilter)];
  const others = element("div", { className: "others" }, fields, element("button", {}, "Filter"));
  const unfold = button("Filters", toggleFilters, { className: "unfold", ariaExpanded: "false" });
  const form = element("form", { className: "bar filters", role: "search" }, search, unfold, others);
  const list = element("div");
  let loading = new AbortController();
  let typing;

  function toggleFilters() {
    unfold.ariaExpanded = String(unfold.ariaExpanded !== "true");
  }

  function load(filters) {
    loading.abort();
    loading = new AbortController();
    const either = AbortSignal.any([signal, loading.signal]);
    // A search covers all that is stored, so it finds deleted jobs too.
    const path = `jobs${queryOf({ ...filters, history: Boolean(filters.search) })}`;
    keepFresh(either, async () => update(list, pageOfJobs(await call(path, { signal: either }), filters)));
  }

  function apply() {
    clearTimeout(typing);
    if (signal.aborted) return;
    const filters = Object.fromEntries([search, ...fields].map((field) => [field.name, field.value.trim()]));
    // Replacing the address, and not adding one, keeps each letter out of the browser's history.
    history.replaceState(null, "", `#/${queryOf(filters)}`);
    showTrouble(null);
    load(filters);
  }

  function offerCluster(name) {
    if (![...cluster.options].some(({ value }) => value === name)) cluster.append(option(name));
  }

  function navigate(query) {
    offerCluster(query.get("cluster") ?? "");
    for (const field of [search, ...fields]) field.value = query.get(field.name) ?? "";
    if (fields.some((field) => field.value)) unfold.ariaExpanded = "true";
    load(Object.fromEntries(query));
  }

  search.oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(apply, TYPING_PAUSE);
  };
  state.onchange = apply;
  cluster.onchange = apply;
  form.onsubmit = (event) => {
    event.preventDefault();
    apply();
  };
  document.title = "Jobs · Towline";
  main.append(element("h1", { className: "unseen" }, "Jobs"), form, list);
  keepFresh(signal, async () => {
    for (const { name } of await call("clusters", { signal })) offerCluster(name);
    return false;
  });
  navigate(firstQuery);
  return navigate;
}
