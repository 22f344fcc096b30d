// Calls to the server, which ask for its token if it has one.

import { savedToken, signIn } from "./token.js";

// A list gives a name several times, and what is blank or false is left out.
export function queryString(values) {
  const pairs = Object.entries(values).flatMap(([name, value]) => [value].flat().map((one) => [name, one]));
  return String(new URLSearchParams(pairs.filter(([, value]) => value || value === 0)));
}

// A body is a file, or else goes as JSON. Aborting the `signal` stops the server's work too.
export async function send(route, values = {}, { body, signal, method = body ? "POST" : "GET" } = {}) {
  const isJson = body && !(body instanceof Blob);
  for (;;) {
    const token = savedToken();
    const headers = new Headers(isJson ? { "content-type": "application/json" } : {});
    if (token) headers.set("authorization", `Bearer ${token}`);
    const request = { method, headers, signal, body: isJson ? JSON.stringify(body) : body };
    const reply = await fetch(`api/${route}?${queryString(values)}`, request).catch(() => {
      signal?.throwIfAborted();
      throw new Error("The server does not answer; is `searchlab serve` still running?");
    });
    if (reply.ok) return reply;
    if (reply.status !== 401) {
      const refusal = await reply.json().catch(() => ({}));
      const cause = refusal.error ?? `The server failed, with status ${reply.status}.`;
      throw Object.assign(new Error(cause), { status: reply.status });
    }
    if (token === savedToken()) await signIn();
  }
}

// A long number in metadata, such as an order's, keeps its digits.
function exact(_, value, context) {
  return Number.isInteger(value) && !Number.isSafeInteger(value) ? (context?.source ?? value) : value;
}

export async function call(...request) {
  return JSON.parse(await (await send(...request)).text(), exact);
}
