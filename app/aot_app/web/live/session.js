// A live session on the server, and its socket, which reconnects when the server says that is worth it.

import { call, Problem, send } from "../lib/api.js";
import { sleep } from "../lib/tasks.js";
import { showError } from "../lib/toasts.js";

const RETRY_MS = 1000;

const FINAL_CLOSES = {
  1009: "The camera’s frames are larger than this server accepts.",
  1011: "The server could not go on with the live session.",
  4404: "The live session was deleted.",
  4409: "The live session was taken over by another connection.",
};

export class Session {
  model;
  connected = false;
  #waiting = []; // who awaits each frame's answer, in the order that answers come
  #socket = null;
  #path;

  /** The session is erased when `signal` aborts or the page closes. */
  static async create(options, signal) {
    const { id, model } = await call("POST", "v1/sessions", { json: { ...options, policy: "latest" } });
    const session = Object.assign(new Session(), { model });
    session.#path = `v1/sessions/${id}`;
    const erase = () => {
      session.#socket?.close();
      send("DELETE", session.#path, { keepalive: true }).catch(() => {}); // failing that, it expires
    };
    if (signal.aborted) erase();
    signal.throwIfAborted();
    signal.addEventListener("abort", erase);
    return session;
  }

  /** Keeps a socket open until `signal` aborts, and rejects when there can be none. */
  async stayConnected(signal, onChange) {
    for (;;) {
      const { code } = await this.#connect(onChange);
      this.connected = false;
      for (const resolve of this.#waiting.splice(0)) resolve({ type: "dropped" });
      signal.throwIfAborted();
      if (code in FINAL_CLOSES) throw new Problem(FINAL_CLOSES[code]);
      onChange();
      await sleep(RETRY_MS);
      // A browser hides why a handshake was refused. A plain request tells.
      await call("GET", this.#path, { signal }).catch((error) => {
        if (!error.passing) throw error;
      });
    }
  }

  /** Sends messages and then a frame, and resolves to that frame's answer. */
  exchange(jpeg, ...messages) {
    if (!this.connected) return Promise.resolve({ type: "dropped" });
    for (const message of messages) this.#socket.send(JSON.stringify(message));
    this.#socket.send(jpeg);
    return new Promise((resolve) => this.#waiting.push(resolve));
  }

  /** Resolves when the socket closes. */
  #connect(onChange) {
    const url = new URL(`${this.#path}/stream`, document.baseURI);
    this.#socket = new WebSocket(url.href.replace(/^http/, "ws"));
    this.#socket.onmessage = ({ data }) => {
      const message = JSON.parse(data);
      if (message.type === "ready") {
        this.connected = true;
        onChange();
      } else if (message.type === "error" && message.frame === null) showError(message.detail);
      else if (["result", "dropped", "error"].includes(message.type)) this.#waiting.shift()(message);
    };
    return new Promise((resolve) => (this.#socket.onclose = resolve));
  }
}
