// The output of a job or of one task, with its search and its tools.

import { followStream, readStream } from "./api.js";
import { action, button, element, isFinal, jobAddress, queryOf, saveAs, update } from "./common.js";
import { count, number } from "./format.js";
import { bytesOf, describeGap, Lines, labelOf, unfoldToMatch } from "./lines.js";
import { Log } from "./log.js";
import { taskSummary } from "./tasks.js";

const isOutput = (item) => item.type === "line" || item.type === "gap";

/** Reads the output anew, since the page may not hold all of it. Each line has the bytes that the job wrote. */
async function readWhole(path, signal, { withTimes, withSources }) {
  const partsOf = (item) => {
    if (item.type === "gap") return [`[${describeGap(item)}]\n`];
    const prefix = (withTimes ? `${item.time} ` : "") + (withSources ? `[${labelOf(item)}] ` : "");
    return item.text === undefined ? [prefix, bytesOf(item), "\n"] : [`${prefix}${item.text}\n`];
  };
  const blobs = [];
  for await (const items of readStream(path, signal)) blobs.push(new Blob(items.filter(isOutput).flatMap(partsOf)));
  return new Blob(blobs);
}

/** A button that turns a look of the log on and off. The browser remembers the choice. */
function lookButton(log, label, look, isOnAtFirst) {
  const node = button(label, () => {
    const isOn = node.ariaPressed !== "true";
    localStorage.setItem(look, isOn);
    set(isOn);
  });
  function set(isOn) {
    node.ariaPressed = String(isOn);
    log.setLook(look, isOn);
  }
  set((localStorage.getItem(look) ?? String(isOnAtFirst)) === "true");
  return node;
}

function searchTools(lines, log) {
  const input = element("input", { type: "search", placeholder: "Search the output", ariaLabel: "Search the output" });
  const position = element("span", { className: "faint position", role: "status" });

  function describe() {
    const place = lines.matches.indexOf(log.marked) + 1;
    const total = lines.matches.length;
    const text = place > 0 ? `${number(place)} of ${number(total)}` : `${number(total)} found`;
    update(position, lines.pattern && text);
  }

  function show(match) {
    const line = lines.at(match);
    if (line) {
      unfoldToMatch(line, lines.pattern);
      log.repaint();
      log.mark(match);
    }
    describe();
  }

  const from = (start) => lines.matches.find((match) => match >= start) ?? lines.matches[0];
  const next = () => show(from((log.marked ?? log.top - 1) + 1));
  const previous = () =>
    show(lines.matches.findLast((match) => match < (log.marked ?? log.top)) ?? lines.matches.at(-1));
  input.oninput = () => {
    const start = log.marked ?? log.top;
    lines.search(input.value);
    log.mark(undefined);
    log.repaint();
    show(from(start));
  };
  input.onkeydown = (event) => {
    if (event.key !== "Enter") return;
    if (event.shiftKey) previous();
    else next();
  };
  const up = button("↑", previous, { ariaLabel: "Previous match", title: "Previous match (Shift+Enter)" });
  const down = button("↓", next, { ariaLabel: "Next match", title: "Next match (Enter)" });
  return { node: element("div", { className: "bar search" }, input, up, down, position), describe };
}

/** Follows all of a job's output, or that of the task `index`. */
function reader(subject, index, signal) {
  const lines = new Lines();
  const log = new Log(lines, (line) => jobAddress(subject.id, { tab: "output", task: index, line }));
  const search = searchTools(lines, log);
  const status = element("p", { className: "faint status" });
  const notice = element("p", { className: "notice", role: "status" });
  const reading = new AbortController();
  /** The line that the address names, and whether it is still to be shown. */
  let linked;
  let isLinkPending = false;
  let hasEnded = false;
  let isDue = false;

  function noticeText() {
    const gone = lines.first - 1;
    const isLinkMissing = isLinkPending && hasEnded && !lines.at(linked);
    return [
      gone > 0 && `The first ${number(gone)} lines are not shown or searched here. `,
      reading.signal.aborted && `The lines after ${number(lines.total)} are not shown or searched here. `,
      (gone > 0 || reading.signal.aborted) && "Save has them all. ",
      isLinkMissing &&
        (linked > lines.total ? `The output has no line ${number(linked)}.` : "Reload to see the linked line."),
    ];
  }

  function draw() {
    isDue = false;
    log.redraw();
    if (isLinkPending && lines.at(linked)) {
      log.mark(linked);
      log.frame.scrollIntoView({ block: "nearest" });
      isLinkPending = false;
    }
    const isLive = !hasEnded && !reading.signal.aborted;
    update(status, lines.total > 0 ? count(lines.total, "line") : "No output", isLive && " so far");
    update(notice, noticeText());
    search.describe();
  }

  function redraw() {
    if (!isDue) requestAnimationFrame(draw);
    isDue = true;
  }

  function take(item) {
    if (!isOutput(item)) return;
    if (lines.isFull) {
      // Making room would forget the line that the reader has come for.
      if (linked >= lines.first && linked <= lines.first + lines.kept.length / 10) return reading.abort();
      lines.makeRoom();
    }
    lines.add(item);
    redraw();
  }

  function showLine(line) {
    linked = line;
    isLinkPending = line !== undefined;
    redraw();
  }

  async function save() {
    const options = { withTimes: times.ariaPressed === "true", withSources: lines.sources.size > 1 };
    const whole = await readWhole(`${subject.path}/logs${queryOf({ index })}`, signal, options);
    saveAs(`${subject.job.name}${index === undefined ? "" : `-task-${index}`}.log`, whole);
  }

  const times = lookButton(log, "Times", "with-times", false);
  const tools = element(
    "div",
    { className: "bar end" },
    times,
    lookButton(log, "Wrap", "wrapped", true),
    button("Start", () => log.showStart()),
    button("End", () => log.showEnd()),
    action("Save", save),
  );
  followStream(`${subject.path}/logs`, { index }, AbortSignal.any([signal, reading.signal]), take).then((isWhole) => {
    hasEnded = isWhole;
    if (isWhole && !isFinal(subject.job)) subject.refresh();
    redraw();
  });
  const summary = index !== undefined && taskSummary(subject, index, signal);
  const bar = element("div", { className: "bar tools" }, search.node, tools);
  return { nodes: [summary, bar, notice, log.frame, status].filter(Boolean), showLine };
}

/** @returns {import("./job.js").Tab} */
export function outputTab(subject, signal) {
  const node = element("div", { className: "column" });
  let shown;

  function navigate(query) {
    const numberIn = (name) => (/^\d+$/.test(query.get(name)) ? Number(query.get(name)) : undefined);
    const index = numberIn("task");
    if (!shown || shown.index !== index) {
      shown?.leaving.abort();
      const leaving = new AbortController();
      shown = { index, leaving, ...reader(subject, index, AbortSignal.any([signal, leaving.signal])) };
      node.replaceChildren(...shown.nodes);
    }
    shown.showLine(numberIn("line"));
  }

  return { node, navigate };
}
