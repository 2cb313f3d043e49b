// Signs in, and shows the view that the address names.

import { call, element, session, showTrouble } from "./common.js";
import { showJob } from "./job.js";
import { showJobs, showQueue } from "./lists.js";

const main = document.querySelector("main");
let leaving = new AbortController();

function setToken(token) {
  Object.assign(session, { token, caller: null });
  if (token) sessionStorage.setItem("token", token);
  else sessionStorage.removeItem("token");
}

function showSignIn() {
  const token = element("input", { type: "password", ariaLabel: "Token", required: true, autocomplete: "off" });
  const onsubmit = (event) => {
    event.preventDefault();
    setToken(token.value.trim());
    route();
  };
  const advice = element("p", { className: "faint" }, "Paste a token of this service. It is kept in this tab only.");
  const parts = [element("h1", {}, "Sign in"), advice, token, element("button", {}, "Sign in")];
  main.replaceChildren(element("form", { className: "sign-in", onsubmit }, parts));
  token.focus();
}

async function route() {
  leaving.abort();
  const { signal } = (leaving = new AbortController());
  showTrouble(null);
  try {
    if (session.token) session.caller ??= await call("whoami", { signal });
  } catch (error) {
    if (error.status === 401) setToken(null);
    showTrouble(error);
  }
  if (signal.aborted) return;
  document.querySelector("nav").hidden = !session.caller;
  if (!session.caller) return showSignIn();
  document.getElementById("identity").textContent = `${session.caller.name} (${session.caller.role})`;
  const [path, query] = location.hash.split("?");
  const [, view, id] = path.split("/");
  for (const tab of document.querySelectorAll("nav a")) {
    tab.ariaCurrent = (tab.hash === "#/queue") === (view === "queue") ? "page" : null;
  }
  document.title = "Towline";
  if (view === "queue") showQueue(main, signal);
  else if (id) showJob(main, signal, id);
  else showJobs(main, signal, new URLSearchParams(query));
}

document.getElementById("sign-out").onclick = () => {
  setToken(null);
  route();
};
addEventListener("hashchange", route);
route();
