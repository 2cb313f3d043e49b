// What all views build the document with. Text from the service only ever becomes text nodes.

const isPresent = (child) => child !== undefined && child !== null && child !== false && child !== "";

/** Children may be nodes, text or lists of them. The property `key` tells `update` which element this is. */
export function element(tag, { key, ...properties } = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  if (key !== undefined) node.dataset.key = key;
  for (const child of children.flat(2).filter(isPresent)) node.append(child);
  return node;
}

const identityOf = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;

function patchNode(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) === value) continue;
    // The content security policy lets a script set styles, but not as an attribute.
    if (name === "style") old.style.cssText = value;
    else old.setAttribute(name, value);
  }
  patchChildren(old, [...fresh.childNodes]);
}

function patchChildren(parent, children) {
  const unused = Map.groupBy(parent.childNodes, identityOf);
  const wanted = children.map((fresh) => {
    const old = unused.get(identityOf(fresh))?.shift();
    if (old) patchNode(old, fresh);
    return old ?? fresh;
  });
  for (const node of [...unused.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/**
 * Gives `parent` these children by changing only what differs, so that a refresh keeps the focus, the selection and
 * the scroll positions. An element that stays keeps its first handlers.
 */
export function update(parent, ...children) {
  patchChildren(parent, [...element("div", {}, ...children).childNodes]);
}

/** Shows an error at the top of the page, or with `null` takes it away. */
export function showTrouble(error) {
  if (error?.name === "AbortError") return;
  const banner = document.getElementById("trouble");
  banner.hidden = !error;
  update(banner, error?.message);
}

export const button = (label, onclick, properties) =>
  element("button", { type: "button", onclick, ...properties }, label);

/** A button for what takes a while and may fail. It is never `disabled`, which would take the focus from it. */
export function action(label, act, properties) {
  async function run({ currentTarget }) {
    if (currentTarget.ariaDisabled) return;
    showTrouble(null);
    currentTarget.ariaDisabled = "true";
    await act().catch(showTrouble);
    currentTarget.ariaDisabled = null;
  }
  return button(label, run, properties);
}

/** A cell may be content, or a `td` that is ready. */
export function row(key, cells) {
  const cell = (content) => (content?.tagName === "TD" ? content : element("td", {}, content));
  return element("tr", { key }, cells.map(cell));
}

export const empty = (text) => element("p", { className: "panel empty", key: "empty" }, text);

export function table(className, headings, rows) {
  const cells = headings.map((heading) => element("th", { scope: "col" }, heading));
  const head = element("thead", {}, element("tr", {}, cells));
  const whole = element("table", {}, head, element("tbody", {}, rows));
  return element("div", { className: `panel ${className}`, key: className }, whole);
}

export const faint = (...children) => element("span", { className: "faint" }, ...children);

export const badge = (state) => element("span", { className: `state ${state}` }, state);

/** A query string of the parameters that have a value. */
export function queryOf(parameters) {
  const given = Object.entries(parameters).filter(([, value]) => isPresent(value));
  return given.length > 0 ? `?${new URLSearchParams(given)}` : "";
}

export const jobAddress = (id, parameters = {}) => `#/jobs/${encodeURIComponent(id)}${queryOf(parameters)}`;

export const jobLink = (job) => element("a", { href: jobAddress(job.id) }, job.name);

export const taskLink = (id, index, text) =>
  element("a", { href: jobAddress(id, { tab: "output", task: index }) }, text);

export const isFinal = (job) => !["queued", "pending", "running"].includes(job.state);

export function saveAs(name, blob) {
  // As a page of this origin, a job's file could read the token. With this type it can only be saved.
  const href = URL.createObjectURL(new Blob([blob], { type: "application/octet-stream" }));
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
