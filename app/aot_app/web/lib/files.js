// Files from the user, chosen or dropped. Each comes as `{file, path}`; a path with a slash lies in a folder.

import { element } from "./dom.js";

const picker = element("input", { type: "file" });

/** What file managers leave behind. */
const isStray = (path) => /(^|\/)(\.|__MACOSX\/|Thumbs\.db$|desktop\.ini$)/i.test(path);

const picked = (files) => [...files].map((file) => ({ file, path: file.webkitRelativePath || file.name }));

const tidied = (found) => found.filter(({ path }) => !(path.includes("/") && isStray(path)));

/** `kind` is "file", "files" or "folder". */
export function chooseFiles(kind, onFiles) {
  const onchange = () => picker.files.length && onFiles(tidied(picked(picker.files)));
  const [multiple, webkitdirectory] = [kind === "files", kind === "folder"];
  Object.assign(picker, { multiple, webkitdirectory, value: "", onchange }).click();
}

async function filesUnder(entry) {
  const awaited = (holder, method) => new Promise((...ends) => holder[method](...ends));
  if (entry.isFile) return [{ file: await awaited(entry, "file"), path: entry.fullPath.slice(1) }];
  const [reader, inside] = [entry.createReader(), []];
  for (let some; (some = await awaited(reader, "readEntries")).length;) inside.push(...some);
  return (await Promise.all(inside.map(filesUnder))).flat();
}

/** Takes files and folders dropped anywhere on the page, and lights `target` while they are dragged. */
export function acceptDrops(target, signal, onFiles) {
  const light = (on) => target.classList.toggle("dragging", on);
  addEventListener("dragover", (event) => light(event.dataTransfer.types.includes("Files")), { signal });
  addEventListener("dragleave", () => light(false), { signal });
  const drop = async ({ dataTransfer: { files, items } }) => {
    light(false);
    if (!files.length || document.querySelector("dialog[open]")) return;
    const entries = [...items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
    const deep = entries.some((entry) => entry.isDirectory);
    await onFiles(deep ? tidied((await Promise.all(entries.map(filesUnder))).flat()) : picked(files));
  };
  addEventListener("drop", drop, { signal });
}

export async function base64Of(file) {
  const reader = new FileReader();
  await new Promise((onload, fail) => {
    Object.assign(reader, { onload, onerror: () => fail(reader.error) }).readAsDataURL(file);
  });
  return reader.result.split("base64,")[1] ?? "";
}
