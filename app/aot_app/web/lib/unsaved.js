// Work that is on its way to the server. The browser asks before the page is closed under it.

const pending = new Set();

export const hasUnsaved = () => pending.size > 0;

export function unsaved(promise) {
  pending.add(promise);
  return promise.finally(() => pending.delete(promise));
}

export function abandonUnsaved() {
  pending.clear();
}

addEventListener("beforeunload", (event) => hasUnsaved() && event.preventDefault());
