// Trades the server's key for its cookie. The page never stores the key.

import { onKeyNeeded, Problem, send } from "./api.js";
import { shell } from "./dom.js";

const WRONG = "That key is not right. Check it and try again.";

let asking = null;

async function trade(key) {
  if (!/^[ -~]+$/.test(key)) throw new Problem(WRONG); // no key has other characters, and no header can
  await send("POST", "v1/auth", { headers: { Authorization: `Bearer ${key}` } });
}

/** Resolves once a key is accepted. All who need one wait on the same dialog. */
function ask() {
  asking ??= new Promise((resolve) => {
    shell.keyDialog.onclose = () => asking && shell.keyDialog.showModal();
    shell.keyDialog.showModal();
    shell.keyForm.onsubmit = async (event) => {
      event.preventDefault();
      shell.keyError.textContent = "";
      try {
        await trade(shell.key.value.trim());
      } catch (error) {
        shell.keyError.textContent = error.status === 401 ? WRONG : error.message;
        shell.key.select();
        return;
      }
      asking = null;
      shell.keyForm.reset();
      shell.keyDialog.close();
      resolve();
    };
  });
  return asking;
}

export async function signIn() {
  onKeyNeeded(ask);
  const { required, authenticated } = await (await send("GET", "v1/auth")).json();
  if (!authenticated) await ask();
  shell.signOut.hidden = !required;
  shell.signOut.onclick = async () => {
    await send("DELETE", "v1/auth");
    location.reload();
  };
}
