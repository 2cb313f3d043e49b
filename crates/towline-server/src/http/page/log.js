// The scrolling frame of a log. Only the blocks of lines near the view are drawn, so any number stay usable.

import { element } from "./common.js";
import { dateAndClock, preciseClock } from "./format.js";
import { drawText } from "./lines.js";

/** As in the style sheet. A line that wraps is higher, which is found when its block is drawn. */
const LINE_HEIGHT = 18;
const BLOCK_LINES = 100;
/** How far above and below the view lines are drawn, in pixels. */
const MARGIN = 400;

const blockOf = (number) => Math.floor((number - 1) / BLOCK_LINES);

/** Whether a selection starts or ends in `node`, or would start there with a click further on. */
function holdsCaret(node) {
  const { anchorNode, focusNode } = getSelection();
  return node.contains(anchorNode) || node.contains(focusNode);
}

const holdsSelection = (node) => !getSelection().isCollapsed && holdsCaret(node);

/** The line that one end of a selection is in, and how far into its text. */
function placeOf(node, offset) {
  const row = (node instanceof Element ? node : node.parentElement).closest(".line");
  if (!row) return undefined;
  const before = new Range();
  before.setStart(row, 0);
  before.setEnd(node, offset);
  return { number: Number(row.dataset.number), column: before.toString().length };
}

export class Log {
  frame = element("div", { className: "console log", tabIndex: 0, role: "log", ariaLive: "off", ariaLabel: "Output" });
  /** The number of the line that is highlighted. */
  marked;
  #sheet = element("div", { className: "sheet" });
  /** Each block by its place: its `node`, and the numbers of its `first` and `last` line. */
  #blocks = new Map();
  #drawn = new Set();
  #followsEnd = true;
  #isDue = false;
  #lastScrollTop = 0;
  /** The number of the last line that has a block. */
  #arranged = 0;
  #lines;
  #addressOf;

  /**
   * @param {import("./lines.js").Lines} lines
   * @param {(number: number) => string} addressOf Gives the link to a line.
   */
  constructor(lines, addressOf) {
    this.#lines = lines;
    this.#addressOf = addressOf;
    this.frame.append(this.#sheet);
    this.frame.onscroll = () => this.#noteScroll();
    this.frame.onkeydown = (event) => this.#noteKey(event);
    this.frame.oncopy = (event) => this.#copy(event);
    new ResizeObserver(() => this.redraw()).observe(this.frame);
  }

  redraw() {
    if (!this.#isDue) requestAnimationFrame(() => this.#draw());
    this.#isDue = true;
  }

  /** Draws the lines anew, as when the search has changed. */
  repaint() {
    for (const block of this.#drawn) this.#empty(block);
    this.#draw();
  }

  /** Turns a class of the frame on or off, with the same line at the top afterwards. */
  setLook(name, isOn) {
    this.#keepingPlace(() => this.frame.classList.toggle(name, isOn));
    this.#draw();
  }

  showStart() {
    this.#followsEnd = false;
    this.frame.scrollTop = 0;
    this.#draw();
  }

  showEnd() {
    if (holdsSelection(this.frame)) getSelection().removeAllRanges();
    this.#followsEnd = true;
    this.#draw();
  }

  /** Highlights a line, and brings it into view with the lines around it. */
  mark(number) {
    this.frame.querySelector(".marked")?.classList.remove("marked");
    this.marked = number;
    if (!this.#lines.at(number)) return;
    this.#followsEnd = false;
    this.#keepingPlace(() => this.#arrangeBlocks());
    const block = this.#blocks.get(blockOf(number));
    this.#keepingPlace(() => this.#fill(block));
    const row = block.node.children[number - block.first];
    row.classList.add("marked");
    this.#reveal(row.querySelector("mark") ?? row.firstChild);
    this.#draw();
  }

  /** The number of the first line in view. */
  get top() {
    const row = this.#topNode();
    return Number(row?.dataset.number ?? this.#lines.first);
  }

  /** Unlike `scrollIntoView`, this moves only the frame, and only if it must. */
  #reveal(node) {
    const { frame } = this;
    const view = frame.getBoundingClientRect();
    const box = node.getBoundingClientRect();
    if (box.top < view.top || box.top + LINE_HEIGHT > view.top + frame.clientHeight) {
      frame.scrollTop += box.top - view.top - frame.clientHeight / 2;
    }
    if (box.left < view.left || box.right > view.left + frame.clientWidth) {
      frame.scrollLeft += box.left - view.left - frame.clientWidth / 2;
    }
  }

  #noteScroll() {
    const { scrollTop, clientHeight, scrollHeight } = this.frame;
    if (clientHeight === 0) return;
    const isAtEnd = scrollTop + clientHeight >= scrollHeight - LINE_HEIGHT / 2;
    const hasMovedUp = scrollTop < this.#lastScrollTop;
    const hasMovedDown = scrollTop > this.#lastScrollTop;
    // Only the reader's own moves count. Those of `#draw` are already in `#lastScrollTop`.
    if (hasMovedUp && !isAtEnd) this.#followsEnd = false;
    if (hasMovedDown && isAtEnd) this.#followsEnd = true;
    this.#lastScrollTop = scrollTop;
    this.redraw();
  }

  #noteKey(event) {
    if (event.target !== this.frame || event.shiftKey || event.altKey) return;
    const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (step) this.#moveMark(step);
    else if (event.key === "Home") this.showStart();
    else if (event.key === "End") this.showEnd();
    else if (event.key === "Enter" && this.marked) location.hash = this.#addressOf(this.marked);
    else return;
    event.preventDefault();
  }

  #moveMark(step) {
    const { top } = this;
    const isInView = this.marked >= top && this.marked <= top + this.frame.clientHeight / LINE_HEIGHT;
    const start = this.#followsEnd ? this.#lines.total : top;
    const number = isInView ? this.marked + step : start;
    if (this.#lines.at(number)) this.mark(number);
  }

  /** The browser would leave out the lines that are empty or not drawn. */
  #copy(event) {
    const range = getSelection().getRangeAt(0);
    const start = placeOf(range.startContainer, range.startOffset);
    const end = placeOf(range.endContainer, range.endOffset);
    if (!start || !end || start.number === end.number) return;
    const selected = this.#lines.kept.filter(({ number }) => number >= start.number && number <= end.number);
    const texts = selected.map((line) => line.text);
    texts[0] = texts[0].slice(start.column);
    texts.push(texts.pop().slice(0, end.column));
    event.clipboardData.setData("text/plain", texts.join("\n"));
    event.preventDefault();
  }

  #draw() {
    this.#isDue = false;
    if (this.frame.clientHeight === 0) return;
    this.#keepingPlace(() => this.#arrangeBlocks());
    // Blocks get their true height when they are drawn, which may bring others into view.
    for (let pass = 0; pass < 2; pass += 1) {
      this.#keepingPlace(() => {
        for (const block of this.#blocksNearView()) this.#fill(block);
      });
    }
    const near = this.#blocksNearView();
    for (const block of this.#drawn) {
      const isInUse = near.includes(block) || holdsCaret(block.node) || block.node.contains(document.activeElement);
      if (!isInUse) this.#empty(block);
    }
    this.#lastScrollTop = this.frame.scrollTop;
  }

  /** Runs `change`, and then scrolls to the end if that is followed, or else to what was in view. */
  #keepingPlace(change) {
    const { frame } = this;
    if (this.#followsEnd && !holdsSelection(frame)) {
      change();
      frame.scrollTop = frame.scrollHeight;
      return;
    }
    const anchor = this.#topNode();
    const before = anchor?.offsetTop;
    change();
    if (anchor?.isConnected && anchor.offsetTop !== before) frame.scrollTop += anchor.offsetTop - before;
  }

  /** The first line that is drawn in the view, or else the block that is there. Only a drawn line has its true place. */
  #topNode() {
    const { scrollTop, clientHeight } = this.frame;
    const isInView = (node) =>
      node.offsetTop + node.offsetHeight > scrollTop && node.offsetTop < scrollTop + clientHeight;
    const blocks = this.#blocksNearView().map((block) => block.node);
    const rows = blocks.flatMap((block) => [...block.children]);
    return rows.find(isInView) ?? blocks.find(isInView);
  }

  #blocksNearView() {
    const top = this.frame.scrollTop - MARGIN;
    const bottom = this.frame.scrollTop + this.frame.clientHeight + MARGIN;
    const blocks = [...this.#blocks.values()];
    let low = 0;
    let high = blocks.length - 1;
    while (low < high) {
      const middle = Math.ceil((low + high) / 2);
      if (blocks[middle].node.offsetTop <= top) low = middle;
      else high = middle - 1;
    }
    const near = [];
    for (let place = low; blocks[place]?.node.offsetTop < bottom; place += 1) near.push(blocks[place]);
    return near;
  }

  /** Gives each kept line a block, and takes away the blocks of forgotten ones. */
  #arrangeBlocks() {
    const lines = this.#lines;
    for (const [place, block] of this.#blocks) {
      if (block.first >= lines.first) break;
      this.#empty(block);
      block.first = lines.first;
      if (block.first <= block.last) break;
      block.node.remove();
      this.#blocks.delete(place);
    }
    for (let number = Math.max(lines.first, this.#arranged + 1); number <= lines.total; ) {
      const place = blockOf(number);
      if (!this.#blocks.has(place))
        this.#blocks.set(place, { node: this.#sheet.appendChild(element("div")), first: number });
      const block = this.#blocks.get(place);
      block.last = Math.min(lines.total, (place + 1) * BLOCK_LINES);
      block.node.dataset.number = block.first;
      if (this.#drawn.has(block)) this.#fill(block);
      else block.node.style.height = `${(block.last - block.first + 1) * LINE_HEIGHT}px`;
      number = block.last + 1;
    }
    this.#arranged = lines.total;
    this.frame.style.setProperty("--digits", String(lines.total).length);
    this.frame.classList.toggle("with-sources", lines.sources.size > 1);
  }

  /** Only adds what the block lacks, so that a selection in it stays. */
  #fill(block) {
    for (let number = block.first + block.node.children.length; number <= block.last; number += 1) {
      block.node.append(this.#row(this.#lines.at(number)));
    }
    block.node.style.height = "";
    this.#drawn.add(block);
  }

  #empty(block) {
    block.node.style.height = `${block.node.offsetHeight}px`;
    block.node.replaceChildren();
    this.#drawn.delete(block);
  }

  /** The style sheet writes the number, the time and the source, so that they are not copied with the text. */
  #row(line) {
    const { number, source } = line;
    const link = element("a", { href: this.#addressOf(number), tabIndex: -1, ariaLabel: `Line ${number}` });
    link.dataset.label = number;
    const time = element("time", { dateTime: line.time, title: dateAndClock(line.time) });
    time.dataset.label = preciseClock(line.time);
    const writer = element("span", { className: "source", title: source?.title ?? "" });
    writer.dataset.label = source?.label ?? "";
    const row = element("div", { className: "line" }, link, time, writer, drawText(line, this.#lines.pattern));
    row.classList.toggle("gap", line.isGap === true);
    row.classList.toggle("marked", number === this.marked);
    row.dataset.number = number;
    return row;
  }
}
