// The lines of a job's output: what is kept of them, which match a search, and how one is drawn.

import { cssOf, interpret, PLAIN } from "./ansi.js";
import { button, element } from "./common.js";
import { count } from "./format.js";

/** Browsers limit the height of an element, and the memory of a tab. */
const MOST_LINES = 500_000;
const MOST_CHARACTERS = 100_000_000;
/** A longer line would slow the page, so the rest of it is drawn on request. */
const LONGEST_SHOWN = 5000;

/**
 * @typedef {object} Line
 * @property {number} number From 1.
 * @property {string} text
 * @property {{end: number, style: import("./ansi.js").Style}[]} [runs]
 * @property {string} time
 * @property {{label: string, title: string}} [source]
 * @property {boolean} [isGap] Whether it tells of missing output, and is none itself.
 * @property {boolean} [isUnfolded] Whether all of it is drawn, however long it is.
 */

export const bytesOf = (item) => Uint8Array.from(atob(item.bytes), (character) => character.charCodeAt(0));

export function describeGap({ certain, pod, from, to, cause }) {
  return `${certain ? "Gap" : "Possible gap"} in the output${pod ? ` of ${pod}` : ""} from ${from} to ${to}: ${cause}`;
}

/** A short name for the container that wrote a line. */
export function labelOf({ job, pod, container, attempt, index }) {
  const writer = index === undefined ? pod.replace(`${job}-`, "") : `task ${index}`;
  return [writer, container !== "main" && container, attempt > 1 && `attempt ${attempt}`].filter(Boolean).join(" ");
}

export class Lines {
  /** @type {Line[]} */
  kept = [];
  total = 0;
  sources = new Map();
  /** What is searched for, and the numbers of the lines that have it. */
  pattern;
  matches = [];
  #characters = 0;

  /** The number of the first line that is still kept. */
  get first() {
    return this.total - this.kept.length + 1;
  }

  get isFull() {
    return this.kept.length >= MOST_LINES || this.#characters >= MOST_CHARACTERS;
  }

  at(number) {
    return this.kept[number - this.first];
  }

  /** Takes a `line` or a `gap` of the stream. */
  add(item) {
    this.total += 1;
    const line = item.type === "gap" ? this.#gap(item) : this.#line(item);
    this.kept.push(line);
    this.#characters += line.text.length;
    if (this.#isMatch(line)) this.matches.push(line.number);
  }

  /** Forgets the oldest tenth. */
  makeRoom() {
    for (const line of this.kept.splice(0, Math.ceil(this.kept.length / 10))) this.#characters -= line.text.length;
    this.matches = this.matches.filter((number) => number >= this.first);
  }

  search(text) {
    this.pattern = text ? new RegExp(text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "giu") : undefined;
    this.matches = this.kept.filter((line) => this.#isMatch(line)).map((line) => line.number);
  }

  #isMatch(line) {
    return this.pattern !== undefined && line.text.search(this.pattern) >= 0;
  }

  #gap(item) {
    return { number: this.total, text: describeGap(item), time: item.from, isGap: true };
  }

  #line(item) {
    const title = `${item.pod}, container ${item.container}, attempt ${item.attempt}`;
    const key = `${title} ${item.index}`;
    if (!this.sources.has(key)) this.sources.set(key, { label: labelOf(item), title, style: PLAIN });
    const source = this.sources.get(key);
    const { text, runs, style } = interpret(item.text ?? new TextDecoder().decode(bytesOf(item)), source.style);
    // A colour lasts into its container's next line, whatever others write in between.
    source.style = style;
    return { number: this.total, text, runs, time: item.time, source };
  }
}

/** The part of a line's text from `start` to `end`, in its colours. */
function drawRange({ text, runs }, start, end) {
  if (!runs) return [text.slice(start, end)];
  const nodes = [];
  let position = start;
  for (const run of runs) {
    if (position >= end) break;
    if (run.end <= position) continue;
    const span = element("span", {}, text.slice(position, Math.min(run.end, end)));
    Object.assign(span.style, cssOf(run.style));
    nodes.push(span);
    position = run.end;
  }
  return nodes;
}

/** Has all of a long line drawn, if a match would else be hidden. */
export function unfoldToMatch(line, pattern) {
  line.isUnfolded ||= line.text.slice(0, LONGEST_SHOWN).search(pattern) < 0;
}

/** A line's text, with the matches of `pattern` marked. */
export function drawText(line, pattern) {
  const shown = line.isUnfolded ? line.text : line.text.slice(0, LONGEST_SHOWN);
  const parts = [];
  let position = 0;
  for (const match of pattern ? shown.matchAll(pattern) : []) {
    parts.push(drawRange(line, position, match.index), element("mark", {}, match[0]));
    position = match.index + match[0].length;
  }
  parts.push(drawRange(line, position, shown.length));
  const node = element("span", { className: "text" }, parts);
  const unfold = () => {
    line.isUnfolded = true;
    node.closest(".console").focus({ preventScroll: true });
    node.replaceWith(drawText(line, pattern));
  };
  const rest = line.text.length - shown.length;
  if (rest > 0) node.append(button(`Show ${count(rest, "more character")}`, unfold));
  return node;
}
