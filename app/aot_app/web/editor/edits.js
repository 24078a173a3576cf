// The user's edits of a job, saved one after another, with undo.

import { Problem } from "../lib/api.js";
import { afterClick, afterStroke, isStroke } from "../canvas/gestures.js";
import { encode } from "../lib/masks.js";
import { queue } from "../lib/tasks.js";
import { clearErrors, showRemark } from "../lib/toasts.js";

const MAX_UNDO = 200;

const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);
const annotation = (id, rle) => ({ id, segmentation: rle });

export class Edits {
  // A step is `{frame, before, after}`. Each side has the `labels` of the frames that changed, and all `clicks`.
  #done = [];
  #undone = [];
  #clicks = {}; // "frame:id" → the clicks that gave that shape
  #enqueue = queue();
  #job;
  #onChange;

  constructor(job, onChange) {
    [this.#job, this.#onChange] = [job, onChange];
  }

  get canUndo() {
    return this.#done.length > 0;
  }

  get canRedo() {
    return this.#undone.length > 0;
  }

  clicksOn(frame, id) {
    return this.#clicks[`${frame}:${id}`];
  }

  /** `shown` is the frame that the gesture was made on, with its tracked `records`. `object` is `{id, name}`. */
  mark({ frame, records }, object, gesture) {
    const [job, { id }] = [this.#job, object];
    return this.#edit(frame, id, async () => {
      const shape = job.shapes(frame, records).get(id) ?? [];
      if (isStroke(gesture)) {
        const mask = afterStroke(shape, gesture);
        if (same(mask, shape)) return;
        if (mask.length) await this.#put(frame, object, { json: annotation(id, encode(mask, job.size)) });
        else await this.#rubOut(frame, id);
        return;
      }
      const clicks = afterClick(this.clicksOn(frame, id), gesture, shape, job.size);
      const { area, rle } = await job.call("POST", `/frames/${frame}/select`, { json: clicks });
      if (!area) throw new Problem("No object was found there. Try another spot, a box or the brush.");
      await this.#put(frame, object, { json: annotation(id, rle) });
      return clicks;
    });
  }

  /** With an `object`, all that the file marks is that one. */
  loadFile(frame, file, object = null) {
    return this.#edit(frame, object?.id, () => this.#put(frame, object, { body: file }));
  }

  /** Says that the object is not on this frame, or takes that back. */
  toggleAbsent(frame, id) {
    const absent = () => this.#job.saidOf(id, frame) === "absent";
    return this.#edit(frame, id, () => (absent() ? this.#clear(frame, id) : this.#setAbsent(frame, id)));
  }

  clear(frame, id) {
    return this.#edit(frame, id, () => this.#clear(frame, id));
  }

  /** From frame `start` on, which by default is everywhere. */
  remove(frame, id, start = 0) {
    return this.#edit(frame, id, () => this.#remove(id, start));
  }

  rename(id, name) {
    return this.#enqueue(async () => {
      if (!this.#job.has(id)) return; // it goes with the first shape
      await this.#job.call("PATCH", `/objects/${id}`, { json: { name } });
      await this.#job.refresh();
    });
  }

  /** Starts a run once the edits before it are saved, or stops the one that is going. */
  toggleRun() {
    const action = this.#job.active ? "/cancel" : "/track";
    clearErrors();
    return this.#enqueue(async () => {
      if (action === "/track" && this.#job.active) return; // a double click
      await this.#job.call("POST", action);
      await this.#job.refreshLabels();
    });
  }

  /** Resolves to the frame where the step was made, if there was one. */
  undo() {
    return this.#travel(this.#done, this.#undone, "before");
  }

  redo() {
    return this.#travel(this.#undone, this.#done, "after");
  }

  #travel(from, to, side) {
    clearErrors();
    return this.#enqueue(async () => {
      const step = from.at(-1);
      if (!step) return undefined;
      await this.#restore(step[side].labels);
      this.#clicks = step[side].clicks;
      to.push(from.pop());
      this.#onChange();
      return step.frame;
    });
  }

  /** `change` saves an edit, and resolves to the clicks behind the new shape if it has any. */
  #edit(frame, id, change) {
    clearErrors();
    return this.#enqueue(async () => {
      const old = this.#job.labels;
      const clicks = await change();
      await this.#job.refreshLabels();
      const now = this.#job.labels;
      const frames = [...new Set([...old.keys(), ...now.keys()])].filter(
        (at) => !same(old.get(at), now.get(at)),
      );
      if (!frames.length && !clicks) return;
      const side = (labels) => ({ labels: frames.map((at) => [at, labels.get(at)]), clicks: this.#clicks });
      const before = side(old);
      this.#renewClicks(frame, id, clicks);
      this.#done.push({ frame, before, after: side(now) });
      this.#done.splice(0, this.#done.length - MAX_UNDO);
      this.#undone.length = 0;
      this.#onChange();
    });
  }

  /** Clicks go when their shape does. An edit of no one object, a mask file, replaces all shapes of its frame. */
  #renewClicks(frame, id, clicks) {
    const kept = Object.entries(this.#clicks).filter(([key]) => {
      const [at, owner] = key.split(":").map(Number);
      return !(at === frame && owner === (id ?? owner)) && this.#job.saidOf(owner, at) === "marked";
    });
    this.#clicks = { ...Object.fromEntries(kept), ...(clicks && { [`${frame}:${id}`]: clicks }) };
  }

  async #put(frame, object, content) {
    const job = this.#job;
    const isNew = object && !job.has(object.id);
    const { notices } = await job.call(
      "PUT",
      `/labels/${frame}${object ? `?object=${object.id}` : ""}`,
      content,
    );
    notices.forEach(showRemark);
    if (isNew) await job.call("PATCH", `/objects/${object.id}`, { json: { name: object.name } });
  }

  /** Nothing is left of a shape: an object that lives on other frames is absent from this one. */
  #rubOut(frame, id) {
    const elsewhere = this.#job.framesWith("objects", id).some((other) => other !== frame);
    return elsewhere ? this.#setAbsent(frame, id) : this.#clear(frame, id);
  }

  async #setAbsent(frame, id) {
    const absent = [...this.#job.framesWith("absent", id), frame];
    await this.#job.call("PATCH", `/objects/${id}`, { json: { absent } });
  }

  async #clear(frame, id) {
    await this.#job.call("DELETE", `/labels/${frame}?object=${id}`);
  }

  async #remove(id, start) {
    await this.#job.call("DELETE", `/objects/${id}?start=${start}`);
  }

  /**
   * Gives `[frame, labels]` pairs back their labels. A removal erases what follows it, so frames go in rising order.
   * An absence needs its object's shape, which may come later, so they go twice.
   */
  async #restore(changes) {
    const job = this.#job;
    const wanted = [...new Map([...job.labels, ...changes])].sort(([one], [other]) => one - other);
    for (const [frame, labels] of [...wanted, ...wanted]) {
      const current = job.labels.get(frame);
      if (same(current, labels)) continue;
      const { objects = [], absent = [], removed = [] } = labels ?? {};
      const shapes = objects.map(({ id, rle }) => annotation(id, rle));
      const replaced = shapes.length && !current?.absent.length && !current?.removed.length;
      if (current && !replaced) await job.call("DELETE", `/labels/${frame}`);
      if (shapes.length) await this.#put(frame, null, { json: shapes });
      await job.refreshLabels();
      for (const id of absent.filter((id) => job.has(id))) await this.#setAbsent(frame, id);
      for (const id of removed.filter((id) => job.has(id))) await this.#remove(id, frame);
      if (absent.length || removed.length) await job.refreshLabels();
    }
  }
}
