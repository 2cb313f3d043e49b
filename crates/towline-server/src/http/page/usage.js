// A job's memory and CPU, beside what it asked for.

import { call, keepFresh } from "./api.js";
import { element, faint, isFinal, update } from "./common.js";
import { brief, clock, size } from "./format.js";

const SAMPLE_INTERVAL = 5000;
/** The chart's own units. It is stretched to the room that it has. */
const WIDTH = 300;
const HEIGHT = 60;

const cpus = (value) => String(Number(value.toFixed(2)));

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function chart(label, points, bounds) {
  const first = points[0].time;
  const last = points.at(-1).time;
  const highest = Math.max(...points.map((point) => point.value), ...bounds.map((bound) => bound.value));
  const y = (value) => (HEIGHT * (1 - value / (1.08 * highest || 1))).toFixed(1);
  const x = (time) => ((WIDTH * (time - first)) / (last - first || 1)).toFixed(1);
  const level = (value) => `0,${y(value)} ${WIDTH},${y(value)}`;
  const curve = points.map(({ time, value }) => `${x(time)},${y(value)}`).join(" ");
  const picture = shape(
    "svg",
    {
      class: "chart",
      viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
      preserveAspectRatio: "none",
      role: "img",
      "aria-label": label,
    },
    shape("polygon", { class: "area", points: `0,${HEIGHT} ${curve} ${WIDTH},${HEIGHT}` }),
    ...bounds.map(({ name, value }) => shape("polyline", { class: name, points: level(value) })),
    shape("polyline", { class: "curve", points: curve }),
  );
  return [picture, element("div", { className: "axis" }, faint(clock(first)), faint(clock(last)))];
}

function measure({ name, used, points, request, limit, format }) {
  const both = [
    { name: "request", value: request },
    { name: "limit", value: limit },
  ];
  const bounds = both.filter(({ value }) => value !== undefined);
  const key = (bound) => element("span", { className: `key ${bound.name}` }, `${bound.name} ${format(bound.value)}`);
  const summary = used.filter(Boolean).join(", ") || "not measured";
  return element(
    "div",
    { className: "measure", role: "group", ariaLabel: name },
    element("div", { className: "axis" }, element("h2", {}, name), element("span", {}, summary)),
    points.length > 1 && chart(`${name} over time: ${summary}`, points, bounds),
    element("div", { className: "legend" }, bounds.map(key), limit === undefined && element("span", {}, "no limit")),
  );
}

function measures(job, usage) {
  const pointsOf = (field) => {
    const known = usage.samples.filter((sample) => sample[field] !== undefined);
    return known.map((sample) => ({ time: Date.parse(sample.time), value: sample[field] }));
  };
  const memory = pointsOf("memoryBytes");
  const cpu = pointsOf("cpus");
  const peakMemory = Math.max(job.usage?.peakMemoryBytes ?? 0, ...memory.map((point) => point.value));
  const peakCpu = Math.max(...cpu.map((point) => point.value));
  const now = (points, format) => !isFinal(job) && points.length > 0 && `now ${format(points.at(-1).value)}`;
  const isAmongTasks = job.tasks && usage.samples.length > 1;
  return [
    measure({
      name: "Memory",
      used: [now(memory, size), peakMemory > 0 && `peak ${size(peakMemory)}`],
      points: memory,
      request: usage.memoryRequestBytes,
      limit: usage.memoryLimitBytes,
      format: size,
    }),
    measure({
      name: "CPU",
      used: [
        now(cpu, cpus),
        cpu.length > 0 && `peak ${cpus(peakCpu)}`,
        isFinal(job) && job.usage && `${brief(job.usage.cpuSeconds)} in all`,
      ],
      points: cpu,
      request: usage.cpuRequest,
      limit: usage.cpuLimit,
      format: cpus,
    }),
    isAmongTasks && element("p", { className: "legend" }, "Each point is the largest among the sampled tasks."),
  ];
}

/** @param {import("./job.js").Subject} subject */
export function usagePart(subject, signal) {
  const node = element("section", { className: "panel card", ariaLabel: "Usage", hidden: true });

  async function refresh() {
    const { job } = subject;
    update(node, measures(job, await call(`${subject.path}/usage`, { signal })));
    node.hidden = false;
    return !isFinal(job);
  }

  return { node, start: () => keepFresh(signal, refresh, SAMPLE_INTERVAL) };
}
