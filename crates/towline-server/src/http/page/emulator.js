// Loads xterm.js, and fits it to the content security policy. That forbids `style` elements and attributes, which
// xterm.js writes, but lets a script make the same rules through the CSS object model.

import { PALETTE } from "./ansi.js";
import { element } from "./common.js";
import { FitAddon } from "./vendor/addon-fit.mjs";
import { Terminal } from "./vendor/xterm.mjs";

const createElement = document.createElement.bind(document);

/** Stands in for a `style` element. Its text becomes a constructed style sheet until `signal` aborts. */
function styleStandIn(signal) {
  const sheet = new CSSStyleSheet();
  document.adoptedStyleSheets = [...document.adoptedStyleSheets, sheet];
  signal.addEventListener("abort", () => {
    document.adoptedStyleSheets = document.adoptedStyleSheets.filter((other) => other !== sheet);
  });
  return Object.defineProperty(createElement("template"), "textContent", { set: (rules) => sheet.replaceSync(rules) });
}

/** xterm.js gives a cell its true colours by `setAttribute`. */
function setAttribute(name, value) {
  if (name === "style") this.style.cssText = value;
  else Element.prototype.setAttribute.call(this, name, value);
}

/** The option `documentOverride` would be neater, but xterm.js makes its cells and its scroll bar without it. */
function adaptDocument(signal) {
  document.createElement = (tag) => {
    if (tag === "style") return styleStandIn(signal);
    return tag === "span" ? Object.assign(createElement(tag), { setAttribute }) : createElement(tag);
  };
  signal.addEventListener("abort", () => delete document.createElement);
}

/** Gives false for the keys that are the browser's: the one that leaves the terminal, and the one that copies. */
function isForTerminal(terminal, { key, shiftKey, ctrlKey }) {
  if (key === "Tab" && shiftKey) return false;
  return !(key === "c" && ctrlKey && terminal.hasSelection());
}

const hasStyles = new Promise((onload, onerror) => {
  document.head.prepend(element("link", { rel: "stylesheet", href: "page/vendor/xterm.css", onload, onerror }));
});

/** Opens a terminal that fills `frame`, until `signal` aborts. */
export async function openEmulator(frame, signal) {
  await hasStyles;
  signal.throwIfAborted();
  adaptDocument(signal);
  const look = getComputedStyle(frame);
  const terminal = new Terminal({
    fontFamily: look.fontFamily,
    fontSize: 13,
    scrollback: 10_000,
    theme: { ...PALETTE, background: look.getPropertyValue("--console"), foreground: look.color },
    // What a job prints stays text, even if it calls itself a link.
    linkHandler: { activate() {} },
  });
  const fit = new FitAddon();
  terminal.loadAddon(fit);
  terminal.attachCustomKeyEventHandler((event) => isForTerminal(terminal, event));
  terminal.open(frame);
  fit.fit();
  const resizing = new ResizeObserver(() => frame.clientHeight > 0 && fit.fit());
  resizing.observe(frame);
  signal.addEventListener("abort", () => {
    resizing.disconnect();
    terminal.dispose();
  });
  return terminal;
}
