// Keeps the session, and shows the view that the address names.

import { call, noteLoss, pause, session } from "./api.js";
import { element, showTrouble, update } from "./common.js";
import { showJob } from "./job.js";
import { showJobs } from "./jobs.js";
import { showQueue } from "./queue.js";
import { showSignIn } from "./sign-in.js";

const CHECK_INTERVAL = 3000;
const CHECK_TIMEOUT = 10_000;

const main = document.querySelector("main");
const views = document.querySelector("nav");
/** The view that is shown. One that has `navigate` follows changes of the query by itself. */
let shown = { path: undefined, leaving: new AbortController(), navigate: undefined };

function route() {
  if (!session.caller) return;
  const [path, search] = location.hash.split("?");
  const query = new URLSearchParams(search);
  showTrouble(null);
  if (path === shown.path && shown.navigate) return shown.navigate(query);

  shown.leaving.abort();
  shown = { path, leaving: new AbortController() };
  const { signal } = shown.leaving;
  const [, view, id] = path.split("/");
  for (const tab of views.querySelectorAll("a")) {
    tab.ariaCurrent = (tab.hash === "#/queue") === (view === "queue") ? "page" : null;
  }
  main.replaceChildren();
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
  if (view === "queue") showQueue(main, signal);
  else if (id) shown.navigate = showJob(main, signal, id, query);
  else shown.navigate = showJobs(main, signal, query);
}

function signIn(token) {
  session.token = token;
  checkSession();
}

function signOut() {
  session.token = null;
  session.caller = null;
  sessionStorage.removeItem("token");
  shown.leaving.abort();
  shown.path = undefined;
  views.hidden = true;
  showTrouble(null);
  showSignIn(main, signIn);
}

function enter(caller) {
  session.caller = caller;
  sessionStorage.setItem("token", session.token);
  update(document.getElementById("identity"), caller.name, element("span", {}, ` (${caller.role})`));
  views.hidden = false;
  route();
}

/** Asks whose the token is. That also notices a lost service or a revoked token while no view asks for anything. */
async function checkSession() {
  const { token } = session;
  try {
    const caller = await call("whoami", { signal: AbortSignal.timeout(CHECK_TIMEOUT) });
    if (token === session.token && !session.caller) enter(caller);
  } catch (error) {
    if (error.status >= 500) noteLoss();
    if (error.status !== 401 || token !== session.token) return;
    signOut();
    showTrouble(error);
  }
}

function focusSearch(event) {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input, textarea, select")) return;
  const search = [...main.querySelectorAll("input[type=search]")].find((input) => input.offsetParent);
  if (!search) return;
  event.preventDefault();
  search.focus();
  search.select();
}

document.getElementById("sign-out").onclick = signOut;
addEventListener("hashchange", route);
addEventListener("keydown", focusSearch);
if (!session.token) showSignIn(main, signIn);
while (true) {
  if (session.token && !(document.hidden && session.caller)) await checkSession();
  await pause(CHECK_INTERVAL);
}
