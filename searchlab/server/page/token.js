// The server's token. It is kept in localStorage, which all tabs share and which, unlike a cookie,
// no other port of this host can read or is sent.

import { byId } from "./dom.js";

const dialog = byId("sign-in");
const input = dialog.querySelector("input");

let signingIn = null;
let typed = null;

export const savedToken = () => localStorage.getItem("token");

// `serve` prints an address that ends in #token=…. No bookmark or shared link is to keep that.
function takeFromAddress() {
  const token = /^#token=([!-~]+)$/.exec(location.hash)?.[1];
  if (!token) return;
  localStorage.setItem("token", token);
  history.replaceState(history.state, "", location.pathname + location.search);
  dialog.close();
}

// It resolves when the dialog closes, which a token from the address or another tab does too.
export function signIn() {
  signingIn ??= new Promise((resolve) => {
    dialog.querySelector("p").textContent =
      typed && typed === savedToken()
        ? "That is not this server's token."
        : "This server needs its token. Enter it, or open the address that the server printed.";
    dialog.onclose = () => {
      input.value = "";
      signingIn = null;
      resolve();
    };
    dialog.showModal();
  });
  return signingIn;
}

dialog.querySelector("form").onsubmit = () => {
  typed = input.value.trim().replace(/^https?:.*#token=/, "");
  localStorage.setItem("token", typed);
};
addEventListener("storage", (event) => event.key === "token" && dialog.close());
addEventListener("popstate", takeFromAddress); // A new fragment does not load the page again.
takeFromAddress();
