// A job's live output. Only the lines in view are in the document, so any number stay usable.

import { element, followStream } from "./common.js";

/** As in the style sheet. */
const LINE_HEIGHT = 18;
const SPARE_LINES = 30;
/** Browsers limit an element's height, to about this many lines. */
const MOST_LINES = 900_000;
const LONGEST_SHOWN = 10_000;
const TERMINAL_CODES = /\x1b\[[0-9;?]*[A-Za-z]/g;

function textOf(item) {
  if (item.type === "gap") return `${item.certain ? "Gap" : "Possible gap"} in the output: ${item.cause}`;
  const text = item.text ?? new TextDecoder().decode(Uint8Array.from(atob(item.bytes), (c) => c.charCodeAt(0)));
  return text.replace(TERMINAL_CODES, "");
}

export function logView(path, signal) {
  let [lines, shown, total, isDue, followsEnd, drawn] = [[], [], 0, false, true, ""];
  const sources = new Map();
  const window = element("div", { className: "window" });
  const sheet = element("div", { className: "sheet" }, window);
  const frame = element("div", { className: "log", tabIndex: 0, role: "log", ariaLive: "off", ariaLabel: "Output" }, sheet);
  const count = element("span", { className: "faint" }, "no lines yet");
  const search = element("input", { type: "search", className: "end", placeholder: "Only lines with…", ariaLabel: "Search" });
  const matches = (line) => line.text.includes(search.value);

  function row({ number, text, source, isGap }) {
    const prefix = sources.size > 1 && !isGap && element("span", { className: "source" }, source);
    const cut = text.length > LONGEST_SHOWN ? `${text.slice(0, LONGEST_SHOWN)}…` : text;
    const node = element("div", { className: isGap ? "line gap" : "line" }, prefix, cut);
    node.dataset.number = number;
    return node;
  }

  function draw() {
    isDue = false;
    sheet.style.height = `${shown.length * LINE_HEIGHT}px`;
    if (followsEnd) frame.scrollTop = frame.scrollHeight;
    const first = Math.max(0, Math.floor(frame.scrollTop / LINE_HEIGHT) - SPARE_LINES);
    const visible = shown.slice(first, first + Math.ceil(frame.clientHeight / LINE_HEIGHT) + 2 * SPARE_LINES);
    const key = `${first} ${sources.size} ${visible.map((line) => line.number)}`;
    if (key !== drawn) window.replaceChildren(...visible.map(row));
    drawn = key;
    window.style.top = `${first * LINE_HEIGHT}px`;
    const part = shown.length < total ? `${shown.length.toLocaleString("en")} of ` : "";
    count.textContent = `${part}${total.toLocaleString("en")} line${total === 1 ? "" : "s"}`;
  }

  function redraw() {
    if (!isDue) requestAnimationFrame(draw);
    isDue = true;
  }

  function take(item) {
    if (item.type !== "line" && item.type !== "gap") return redraw();
    const name = `[${item.pod}] [${item.container}] `;
    if (item.type === "line" && !sources.has(name)) sources.set(name, name);
    const line = { number: ++total, text: textOf(item), source: sources.get(name), isGap: item.type === "gap" };
    lines.push(line);
    if (matches(line)) shown.push(line);
    if (lines.length > MOST_LINES) {
      lines = lines.slice(MOST_LINES / 10);
      shown = lines.filter(matches);
    }
    redraw();
  }

  frame.onscroll = () => {
    followsEnd = frame.scrollTop + frame.clientHeight >= frame.scrollHeight - LINE_HEIGHT;
    redraw();
  };
  search.oninput = () => {
    shown = lines.filter(matches);
    redraw();
  };
  const jump = (label, toEnd) => {
    const onclick = () => {
      followsEnd = toEnd;
      frame.scrollTop = toEnd ? frame.scrollHeight : 0;
    };
    return element("button", { type: "button", onclick }, label);
  };
  followStream(`${path}/logs`, signal, (item) => item.cursor, take);
  const parts = [element("h2", {}, "Output"), count, search, jump("Start", false), jump("End", true)];
  return [element("div", { className: "bar spaced" }, parts), frame];
}
