// Numbers, sizes and times as people read them.

import { isFinal } from "./common.js";

export const number = (value) => value.toLocaleString("en");

export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

export function brief(seconds) {
  if (seconds === undefined) return undefined;
  if (seconds >= 2 * 86400) return `${Math.floor(seconds / 86400)}d`;
  if (seconds >= 2 * 3600) return `${Math.floor(seconds / 3600)}h`;
  if (seconds >= 2 * 60) return `${Math.floor(seconds / 60)}m`;
  if (seconds > 0 && seconds < 1) return `${Math.floor(seconds * 1000)}ms`;
  return `${Math.max(0, Math.floor(seconds))}s`;
}

export const age = (time) => time && brief(Math.floor((Date.now() - Date.parse(time)) / 1000));

export function duration(job) {
  if (job.durationSeconds !== undefined) return brief(job.durationSeconds);
  return isFinal(job) ? undefined : age(job.startedAt);
}

/** In the units that Kubernetes writes. */
export function size(bytes) {
  if (bytes === undefined) return undefined;
  const units = ["B", "Ki", "Mi", "Gi", "Ti"];
  const power = Math.min(units.length - 1, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  const value = bytes / 1024 ** power;
  return `${Number(value.toFixed(value < 10 ? 1 : 0))}${units[power]}`;
}

const padded = (value, width = 2) => String(value).padStart(width, "0");

/** The time of day in the reader's zone. */
export function clock(time) {
  const date = new Date(time);
  return [date.getHours(), date.getMinutes(), date.getSeconds()].map((part) => padded(part)).join(":");
}

export const preciseClock = (time) => `${clock(time)}.${padded(new Date(time).getMilliseconds(), 3)}`;

export function dateAndClock(time) {
  const date = new Date(time);
  return `${date.getFullYear()}-${padded(date.getMonth() + 1)}-${padded(date.getDate())} ${clock(time)}`;
}

/** A command as a shell would take it. */
export function commandLine(words) {
  const quoted = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
  return words.map(quoted).join(" ");
}
