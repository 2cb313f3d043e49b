// A shell in one of a job's containers.

import { call, isRefusal, keepFresh, session } from "./api.js";
import { action, button, element, isFinal, queryOf, update } from "./common.js";

/** The service asks the cluster each time. */
const CONTAINERS_INTERVAL = 5000;
const LARGEST_MESSAGE = 32 * 1024;
/** A browser cannot make a socket's sender wait, so what is beyond this many undrawn bytes is skipped. */
const LARGEST_BACKLOG = 16 * 1024 * 1024;

function openSocket(path, container) {
  const address = new URL(`api/v1/${path}/exec${queryOf({ container })}`, document.baseURI);
  address.protocol = address.protocol.replace("http", "ws");
  // A browser can give a socket no header, and an address would end up in logs.
  const token = btoa(session.token).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
  const socket = new WebSocket(address, ["towline", `bearer.${token}`]);
  socket.binaryType = "arraybuffer";
  return socket;
}

/** Gives a function that draws the shell's output. */
function writerFor(terminal) {
  let backlog = 0;
  let isSkipping = false;
  return (bytes) => {
    const wasSkipping = isSkipping;
    isSkipping = backlog > (wasSkipping ? 0 : LARGEST_BACKLOG);
    if (isSkipping && !wasSkipping) terminal.write("\r\n[Output is skipped here. It came too fast to be drawn.]\r\n");
    if (isSkipping) return;
    backlog += bytes.length;
    terminal.write(bytes, () => {
      backlog -= bytes.length;
    });
  };
}

/** Joins a terminal to a socket, and gives a sentence on how the shell ended. */
function runShell(terminal, socket, signal) {
  const write = writerFor(terminal);
  const size = () => ({ columns: terminal.cols, rows: terminal.rows });
  const send = (message) => socket.readyState === WebSocket.OPEN && socket.send(message);
  const sendInput = (bytes) => {
    for (let start = 0; start < bytes.length; start += LARGEST_MESSAGE)
      send(bytes.subarray(start, start + LARGEST_MESSAGE));
  };
  let ending = "The service could not be reached, or did not let you in.";

  socket.onopen = () => {
    ending = "The connection was cut.";
    send(JSON.stringify({ type: "start", command: [], terminal: size() }));
    terminal.focus();
  };
  socket.onmessage = ({ data }) => {
    // The first byte tells stdout from stderr, which a terminal shows alike.
    if (typeof data !== "string") return write(new Uint8Array(data, 1));
    const message = JSON.parse(data);
    if (message.type === "exit") ending = `The shell exited with code ${message.code}.`;
    else if (message.type === "error") ending = `The terminal has ended: ${message.message}.`;
    else return;
    socket.close();
  };
  terminal.onData((text) => sendInput(new TextEncoder().encode(text)));
  terminal.onBinary((text) => sendInput(Uint8Array.from(text, (character) => character.charCodeAt(0))));
  terminal.onResize(() => send(JSON.stringify({ type: "resize", ...size() })));
  return new Promise((resolve) => {
    socket.onclose = () => resolve(ending);
    signal.addEventListener("abort", () => {
      socket.close();
      resolve("The terminal is closed.");
    });
  });
}

function whyNoContainer(job) {
  if (!isFinal(job)) return "No container is running yet.";
  return "The job has ended, and no container is kept. To look inside after a failure, run it with --keep-failed 10m.";
}

/** @returns {import("./job.js").Tab} */
export function terminalTab(subject, signal) {
  const task = element("input", { type: "number", min: 0, placeholder: "Only task", ariaLabel: "Only task" });
  const choice = element("select", { ariaLabel: "Container" });
  const open = action("Open a terminal", openTerminal, { className: "primary" });
  const close = button("Close", () => shell.abort(), { hidden: true });
  const status = element("span", { className: "faint", role: "status" });
  const screen = element("div", { className: "screen" });
  const frame = element("div", { className: "console terminal-frame", hidden: true }, screen);
  const node = element(
    "div",
    { className: "column" },
    element("div", { className: "bar" }, task, choice, open, close, status),
    frame,
  );
  /** They end the open shell, the terminal that shows it, and the search for containers. */
  let shell;
  let emulator;
  let looking;
  /** How the last shell ended. */
  let ending = "";

  function showControls(containers, text) {
    task.hidden = !subject.job.tasks || Boolean(shell);
    choice.hidden = containers.length < 2 || Boolean(shell);
    open.hidden = containers.length === 0 || Boolean(shell);
    close.hidden = !shell;
    update(status, text);
  }

  async function refresh(either) {
    if (node.hidden) return false;
    const { job } = subject;
    try {
      const containers = await call(`${subject.path}/containers${queryOf({ index: task.value })}`, { signal: either });
      const label = ({ pod, index }) => (index === undefined ? pod : `Task ${index} (${pod})`);
      update(
        choice,
        containers.map((one) => element("option", { key: one.id, value: one.id }, label(one))),
      );
      const advice = containers.length > 0 ? "The service records who gets in, and when." : whyNoContainer(job);
      showControls(containers, ending && containers.length > 0 ? ending : `${ending} ${advice}`.trim());
      return containers.length > 0 || !isFinal(job);
    } catch (error) {
      if (!isRefusal(error)) throw error;
      showControls([], `${ending} ${error.message}`.trim());
      return false;
    }
  }

  function lookForContainers() {
    looking?.abort();
    if (shell) return;
    looking = new AbortController();
    const either = AbortSignal.any([signal, looking.signal]);
    keepFresh(either, () => refresh(either), CONTAINERS_INTERVAL);
  }

  async function openTerminal() {
    const { openEmulator } = await import("./emulator.js");
    emulator?.abort();
    emulator = new AbortController();
    frame.hidden = false;
    const terminal = await openEmulator(screen, AbortSignal.any([signal, emulator.signal]));
    looking.abort();
    shell = new AbortController();
    showControls([], `In ${choice.selectedOptions[0].text}. Shift+Tab leaves the terminal.`);
    ending = await runShell(terminal, openSocket(subject.path, choice.value), AbortSignal.any([signal, shell.signal]));
    shell = undefined;
    if (signal.aborted) return;
    const hadFocus = node.contains(document.activeElement);
    terminal.options.disableStdin = true;
    update(open, "Open a new terminal");
    showControls(choice.options, ending);
    if (hadFocus) open.focus();
    lookForContainers();
  }

  task.oninput = lookForContainers;
  showControls([], "Looking for containers…");
  return { node, navigate: lookForContainers };
}
