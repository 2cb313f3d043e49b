// The files that the service has fetched from a job, for download.

import { call, keepFresh, request } from "./api.js";
import { action, element, empty, isFinal, row, saveAs, table, taskLink, update } from "./common.js";
import { number } from "./format.js";

const MOST_ROWS = 200;
const TAR_BLOCK = 512;
/** The types of tar's entries that are a plain file, and of those that only describe the next one. */
const FILE_TYPES = ["0", "\0"];
const DESCRIPTION_TYPES = ["L", "K", "x", "g"];

/** Gives the content of an archive that holds one plain file and nothing else. */
async function onlyFileIn(archive) {
  let file;
  for (let offset = 0; offset < archive.size; ) {
    const header = new Uint8Array(await archive.slice(offset, offset + TAR_BLOCK).arrayBuffer());
    if (header.every((byte) => byte === 0)) break;
    const size = Number.parseInt(String.fromCharCode(...header.subarray(124, 136)), 8);
    const type = String.fromCharCode(header[156]);
    const start = offset + TAR_BLOCK;
    if (file || Number.isNaN(size) || start + size > archive.size) return undefined;
    if (FILE_TYPES.includes(type)) file = archive.slice(start, start + size);
    else if (!DESCRIPTION_TYPES.includes(type)) return undefined;
    offset = start + Math.ceil(size / TAR_BLOCK) * TAR_BLOCK;
  }
  return file;
}

async function download(subject, output, fetchedPath) {
  const reply = await request(`${subject.path}/outputs/${encodeURIComponent(output.pod)}/${output.number}`);
  const archive = await reply.blob();
  const lastPart = fetchedPath.split("/").findLast((part) => part !== "" && part !== ".") ?? subject.job.name;
  const name = output.index === undefined ? lastPart : `task-${output.index}-${lastPart}`;
  const file = await onlyFileIn(archive);
  if (file) saveAs(name, file);
  else saveAs(`${name}.tar`, archive);
}

function outputTable(subject, { fetch, outputs }, task) {
  if (fetch.length === 0)
    return empty("This job fetches no files. To keep a file or a folder, run it with --fetch PATH.");
  // Each option is PATH:DEST, and a job's path holds no colon.
  const paths = fetch.map((option) => option.split(":")[0]);
  if (outputs.length === 0) {
    const when = isFinal(subject.job) ? "were not fetched" : "will be fetched when the command ends";
    return empty(`These paths ${when}: ${paths.join(", ")}`);
  }
  const outputRow = (output) => {
    const { pod, index, problem } = output;
    const path = paths[output.number];
    const origin = index === undefined ? pod : taskLink(subject.id, index, `Task ${index}`);
    const offer = action("Download", () => download(subject, output, path), { ariaLabel: `Download ${path}` });
    return row(`${pod} ${output.number}`, [element("code", {}, path), origin, problem ?? offer]);
  };
  const chosen = outputs.filter((output) => task === "" || output.index === Number(task));
  if (chosen.length === 0) return empty("Nothing was fetched from this task.");
  const ordered = chosen.toSorted((a, b) => (a.index ?? 0) - (b.index ?? 0));
  const omitted = ordered.length - MOST_ROWS;
  const advice = `${number(omitted)} more are not shown here. Choose a task, or get them all with "towline fetch".`;
  return [
    table("files", ["Path", "From", ""], ordered.slice(0, MOST_ROWS).map(outputRow)),
    omitted > 0 && element("p", { className: "faint status" }, advice),
  ];
}

/** @returns {import("./job.js").Tab} */
export function filesTab(subject, signal) {
  const task = element("input", { type: "number", min: 0, placeholder: "Only task", ariaLabel: "Only task" });
  const tools = element("div", { className: "bar", hidden: true }, task);
  const list = element("div");
  let stored;

  task.oninput = () => update(list, outputTable(subject, stored, task.value));
  keepFresh(signal, async () => {
    const { job } = subject;
    stored = await call(`${subject.path}/outputs`, { signal });
    tools.hidden = !stored.outputs.some((output) => output.index !== undefined);
    update(list, outputTable(subject, stored, task.value));
    return !isFinal(job);
  });
  return { node: element("div", { className: "column" }, tools, list) };
}
