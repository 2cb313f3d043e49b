// Reads a line as a terminal would draw it: with its colours, and with what was written over gone.

/** The sixteen named colours, chosen to be readable on the dark ground of the log and the terminal. */
export const PALETTE = {
  black: "#5b6678",
  red: "#ff7b72",
  green: "#5ecb84",
  yellow: "#e6b450",
  blue: "#74aefb",
  magenta: "#d2a8ff",
  cyan: "#56d4dd",
  white: "#d8dee8",
  brightBlack: "#8b97a8",
  brightRed: "#ffa198",
  brightGreen: "#7ee7a0",
  brightYellow: "#f5d180",
  brightBlue: "#a5cdff",
  brightMagenta: "#e2c5ff",
  brightCyan: "#a0ecf2",
  brightWhite: "#ffffff",
};
const NAMED = Object.values(PALETTE);

/**
 * @typedef {object} Style
 * @property {string} [color]
 * @property {string} [background]
 * @property {boolean} [bold] And likewise `dim`, `italic`, `underline`, `inverse` and `struck`.
 */

/** @type {Style} */
export const PLAIN = Object.freeze({});

const SWITCHES = {
  1: { bold: true },
  2: { dim: true },
  3: { italic: true },
  4: { underline: true },
  7: { inverse: true },
  9: { struck: true },
  22: { bold: false, dim: false },
  23: { italic: false },
  24: { underline: false },
  27: { inverse: false },
  29: { struck: false },
  39: { color: undefined },
  49: { background: undefined },
};

/** A cursor is not moved further to the right than this, or the end of the line. */
const WIDEST_MOVE = 1000;
// biome-ignore-start lint/suspicious/noControlCharactersInRegex: they are what this file reads
const CONTROL = /[\x00-\x08\x0a-\x1f\x7f]/;
/** A control sequence, a title or link, another escape, or one control character. */
const CODE =
  /\x1b\[([0-?]*)[ -/]*([@-~])|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)|\x1b[ -/]*[0-Z\\^-~]|[\x00-\x08\x0a-\x1f\x7f]/g;
// biome-ignore-end lint/suspicious/noControlCharactersInRegex: they are what this file reads

const rgb = (red = 0, green = 0, blue = 0) => `rgb(${red} ${green} ${blue})`;

/** After the named colours come a cube of six levels, and then greys. */
function indexedColour(index = 0) {
  if (index < 16) return NAMED[index];
  const grey = 8 + 10 * (index - 232);
  if (index >= 232) return rgb(grey, grey, grey);
  const steps = [36, 6, 1].map((weight) => Math.floor((index - 16) / weight) % 6);
  return rgb(...steps.map((step) => (step === 0 ? 0 : 55 + 40 * step)));
}

/** Takes `5;INDEX` or `2;RED;GREEN;BLUE` from the front of `codes`. */
function takeColour(codes) {
  return codes.shift() === 5 ? indexedColour(codes.shift()) : rgb(...codes.splice(0, 3));
}

function restyle(before, parameters) {
  // The form with colons may have an empty field before a colour, and a kind after an underline.
  const plainForm = parameters.replaceAll("::", ":").replace(/\b4:(\d)/g, (_, kind) => (kind === "0" ? "24" : "4"));
  const codes = plainForm.split(/[;:]/).map(Number);
  let style = before;
  while (codes.length > 0) {
    const code = codes.shift();
    if (code === 0) style = PLAIN;
    else if (code === 38) style = { ...style, color: takeColour(codes) };
    else if (code === 48) style = { ...style, background: takeColour(codes) };
    else if (code === 58) takeColour(codes);
    else if (code >= 30 && code <= 37) style = { ...style, color: NAMED[code - 30] };
    else if (code >= 40 && code <= 47) style = { ...style, background: NAMED[code - 40] };
    else if (code >= 90 && code <= 97) style = { ...style, color: NAMED[code - 82] };
    else if (code >= 100 && code <= 107) style = { ...style, background: NAMED[code - 92] };
    else if (code in SWITCHES) style = { ...style, ...SWITCHES[code] };
  }
  return style;
}

/** One row of a terminal. */
class Row {
  characters = [];
  styles = [];
  column = 0;

  constructor(style) {
    this.style = style;
  }

  write(text) {
    this.blank(this.characters.length, this.column);
    for (const character of text) {
      this.characters[this.column] = character;
      this.styles[this.column] = this.style;
      this.column += 1;
    }
  }

  blank(from, to) {
    for (let column = from; column < to; column += 1) {
      this.characters[column] = " ";
      this.styles[column] = PLAIN;
    }
  }

  moveTo(column) {
    this.column = Math.max(0, Math.min(column, Math.max(WIDEST_MOVE, this.characters.length)));
  }

  erase(mode) {
    if (mode === 1) this.blank(0, Math.min(this.column + 1, this.characters.length));
    else this.characters.splice(mode === 2 ? 0 : this.column);
  }

  obey(code, parameters, command) {
    const amount = Number(parameters) || 0;
    if (command === "m") this.style = restyle(this.style, parameters);
    else if (command === "K") this.erase(amount);
    else if (command === "G") this.moveTo(amount - 1);
    else if (command === "C") this.moveTo(this.column + (amount || 1));
    else if (command === "D") this.moveTo(this.column - (amount || 1));
    else if (code === "\r") this.moveTo(0);
    else if (code === "\b") this.moveTo(this.column - 1);
    // Other control characters are shown by their pictures, such as ␀.
    else if (code.length === 1) this.write(code === "\x7f" ? "␡" : String.fromCharCode(0x2400 + code.charCodeAt(0)));
  }

  runs() {
    const runs = [];
    let end = 0;
    for (const [column, character] of this.characters.entries()) {
      end += character.length;
      if (runs.at(-1)?.style === this.styles[column]) runs.at(-1).end = end;
      else runs.push({ end, style: this.styles[column] });
    }
    return runs;
  }
}

/**
 * Gives the text that is left, where each of its styles ends, and the style that the next line starts with.
 * @param {Style} style The one that the line before left.
 * @returns {{text: string, runs?: {end: number, style: Style}[], style: Style}}
 */
export function interpret(written, style) {
  if (!CONTROL.test(written)) {
    return { text: written, runs: style === PLAIN ? undefined : [{ end: written.length, style }], style };
  }
  const row = new Row(style);
  let position = 0;
  for (const match of written.matchAll(CODE)) {
    if (match.index > position) row.write(written.slice(position, match.index));
    row.obey(...match);
    position = match.index + match[0].length;
  }
  if (position < written.length) row.write(written.slice(position));
  return { text: row.characters.join(""), runs: row.runs(), style: row.style };
}

/** @param {Style} style */
export function cssOf({ color, background, bold, dim, italic, underline, inverse, struck }) {
  const ground = inverse ? (color ?? "var(--console-ink)") : background;
  // The named colours are light, so text on them is dark unless it has a colour of its own.
  const isOnLight = NAMED.indexOf(ground) > 0;
  const ownInk = inverse ? (background ?? "var(--console)") : color;
  const ink = isOnLight && (ownInk === undefined || ownInk === PALETTE.black) ? "var(--console)" : ownInk;
  return {
    color: ink ?? "",
    backgroundColor: ground ?? "",
    fontWeight: bold ? "bold" : "",
    fontStyle: italic ? "italic" : "",
    opacity: dim ? "0.7" : "",
    textDecoration: [underline && "underline", struck && "line-through"].filter(Boolean).join(" "),
  };
}
