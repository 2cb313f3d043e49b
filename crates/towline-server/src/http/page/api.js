// Talks to the service, and says when it cannot.

import { queryOf, showTrouble } from "./common.js";
import { clock } from "./format.js";

/** The service fills five seconds of a stream's silence with a heartbeat. */
const LONGEST_SILENCE = 20_000;

export const session = { token: sessionStorage.getItem("token"), caller: null };

let lastAnswer = Date.now();

function noteAnswer() {
  lastAnswer = Date.now();
  document.getElementById("connection").hidden = true;
}

/** Shows that the service is lost, and gives the error for it. */
export function noteLoss() {
  const banner = document.getElementById("connection");
  if (banner.hidden) {
    banner.textContent = `The service has not answered since ${clock(lastAnswer)}, so this page may be out of date. Trying again…`;
    banner.hidden = false;
  }
  return Object.assign(new Error("The service did not answer."), { isLoss: true });
}

/** Gives a reply that succeeded. An error has the reply's `status`, or `isLoss` if there was none. */
export async function request(path, { body, ...options } = {}) {
  const headers = { Authorization: `Bearer ${session.token}` };
  if (body) headers["Content-Type"] = "application/json";
  const reply = await fetch(`api/v1/${path}`, { ...options, headers, body: JSON.stringify(body) }).catch((error) => {
    throw error.name === "AbortError" ? error : noteLoss();
  });
  const problem = reply.ok ? undefined : await reply.json().catch(() => undefined);
  // The service explains its own errors, so this one is from a proxy that cannot reach it.
  if (reply.status >= 500 && !problem?.detail) throw noteLoss();
  if (reply.status < 500) noteAnswer();
  if (reply.ok) return reply;
  const lines = [problem?.detail ?? `the service answers ${reply.status}`, problem?.hint];
  throw Object.assign(new Error(lines.filter(Boolean).join("\n")), { status: reply.status });
}

export const call = async (path, options) => (await request(path, options)).json();

export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** Whether asking again would get the same answer. */
export const isRefusal = (error) => error.status < 500 && error.status !== 429;

/** Runs `refresh` now and every few seconds, until the view is left, it returns false, or the service refuses. */
export async function keepFresh(signal, refresh, interval = 2000) {
  let isTroubleShown = false;
  for (let isFirst = true; !signal.aborted; isFirst = false) {
    try {
      const goesOn = (document.hidden && !isFirst) || (await refresh());
      if (isTroubleShown) showTrouble(null);
      if (goesOn === false) return;
      isTroubleShown = false;
    } catch (error) {
      if (!error.isLoss) showTrouble(error);
      if (isRefusal(error)) return;
      isTroubleShown ||= !error.isLoss;
    }
    await pause(interval);
  }
}

/** Gives the items of a JSON Lines stream, in lists as they arrive. It throws if the stream is cut or goes silent. */
export async function* readStream(path, signal) {
  const hangingUp = new AbortController();
  const reply = await request(path, { signal: AbortSignal.any([signal, hangingUp.signal]) });
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  try {
    while (true) {
      const timer = setTimeout(() => hangingUp.abort(noteLoss()), LONGEST_SILENCE);
      const { value, done } = await reader.read().finally(() => clearTimeout(timer));
      if (done) return;
      const lines = value.split("\n");
      lines[0] = rest + lines[0];
      rest = lines.pop();
      yield lines.map((line) => JSON.parse(line));
    }
  } finally {
    hangingUp.abort();
  }
}

/** Calls `take` with each item of a stream until the job ends, and resumes after a break. Tells if it got to the end. */
export async function followStream(path, parameters, signal, take) {
  let after;

  /** A browser opens only six connections to a service, so a tab that nobody looks at gives up its own. */
  async function readWhileVisible() {
    for await (const items of readStream(path + queryOf({ ...parameters, follow: true, after }), signal)) {
      for (const item of items) {
        signal.throwIfAborted();
        // A line has a cursor, and an event has an id.
        after = item.cursor ?? item.id ?? after;
        take(item);
      }
      if (document.hidden) return false;
    }
    return true;
  }

  while (!signal.aborted) {
    try {
      if (!document.hidden && (await readWhileVisible())) return true;
    } catch (error) {
      if (isRefusal(error)) {
        showTrouble(error);
        return false;
      }
    }
    await pause(1000);
  }
  return false;
}
