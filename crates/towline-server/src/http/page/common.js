// What all views use. Text from the service only ever becomes text nodes.

export const session = { token: sessionStorage.getItem("token"), caller: null };

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat().filter((child) => child !== undefined && child !== null && child !== false));
  return node;
}

export function showTrouble(error) {
  if (error?.name === "AbortError") return;
  const banner = document.getElementById("trouble");
  banner.hidden = !error;
  banner.textContent = error?.message ?? "";
}

export async function request(path, { headers, ...options } = {}) {
  const reply = await fetch(`api/v1/${path}`, {
    ...options,
    headers: { ...headers, Authorization: `Bearer ${session.token}` },
  });
  if (reply.ok) return reply;
  const problem = await reply.json().catch(() => ({ detail: `the service answers ${reply.status}` }));
  const message = [problem.detail, problem.hint].filter(Boolean).join("\n");
  throw Object.assign(new Error(message), { status: reply.status });
}

export const call = async (path, options) => (await request(path, options)).json();

export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** Runs `refresh` now and every few seconds, until the view is left or it returns false. */
export async function keepFresh(signal, refresh) {
  let hasFailed = false;
  while (!signal.aborted) {
    try {
      const goesOn = document.hidden || (await refresh());
      if (hasFailed) showTrouble(null);
      if (goesOn === false) return;
      hasFailed = false;
    } catch (error) {
      hasFailed = true;
      showTrouble(error);
    }
    await pause(2000);
  }
}

/** Calls `take` with each item of a JSON Lines stream, and resumes it after a break. */
export async function followStream(path, signal, cursorOf, take) {
  let after;
  while (!signal.aborted) {
    try {
      const query = new URLSearchParams({ follow: true, ...(after && { after }) });
      const reply = await request(`${path}?${query}`, { signal });
      const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
      for (let rest = ""; ; ) {
        const { value, done } = await reader.read();
        if (done) return;
        const lines = (rest + value).split("\n");
        rest = lines.pop();
        for (const item of lines.map((line) => JSON.parse(line))) {
          after = cursorOf(item) ?? after;
          take(item);
        }
      }
    } catch (error) {
      if (error.status < 500 && error.status !== 429) return showTrouble(error);
      await pause(1000);
    }
  }
}

/** Leaves what has not changed alone, so that a refresh keeps the focus and the selection. */
export function update(parent, ...children) {
  const fresh = element("div", {}, ...children);
  if (fresh.innerHTML !== parent.innerHTML) parent.replaceChildren(...fresh.childNodes);
}

export function table(headings, rows, whenEmpty) {
  if (rows.length === 0) return element("p", { className: "panel empty" }, whenEmpty);
  const cell = (content) => (content?.tagName === "TD" ? content : element("td", {}, content));
  const head = element("tr", {}, headings.map((heading) => element("th", { scope: "col" }, heading)));
  const body = rows.map((cells) => element("tr", {}, cells.map(cell)));
  const whole = element("table", {}, element("thead", {}, head), element("tbody", {}, body));
  return element("div", { className: "panel" }, whole);
}

export const badge = (state) => element("span", { className: `state ${state}` }, state);

export const link = (job) => element("a", { href: `#/jobs/${encodeURIComponent(job.id)}` }, job.name);

export const isFinal = (job) => !["queued", "pending", "running"].includes(job.state);

export function brief(seconds) {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "m"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.max(0, Math.floor(seconds / size))}${unit}`;
}

export const age = (time) => time && brief((Date.now() - Date.parse(time)) / 1000);

export function duration(job) {
  if (job.durationSeconds !== undefined) return brief(job.durationSeconds);
  return isFinal(job) ? undefined : age(job.startedAt);
}
