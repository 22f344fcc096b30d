// What the views share. Text only ever enters the page as text nodes, by lists.js's `element`.

export const byId = (id) => document.getElementById(id);

export function make(name, properties, ...children) {
  return Object.assign(element(name, "", ...children), properties);
}

// A screen reader would say a live region's text again, even if it is the same.
export function setText(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
}

export function plural(count, one, many = `${one}s`) {
  return `${count.toLocaleString("en")} ${count === 1 ? one : many}`;
}

const COLOUR_CODE = /\x1b\[[0-?]*[ -/]*[@-~]/g; // of a terminal, in a log

// The server counts code points, and a JavaScript string counts halves of some.
export function marked(text, ranges, mark = (words) => make("mark", {}, words)) {
  const characters = [...text];
  const cut = (start, end) => characters.slice(Math.max(start, 0), Math.max(end, 0)).join("").replace(COLOUR_CODE, "");
  const pieces = document.createDocumentFragment();
  let done = 0;
  for (const [start, end] of ranges) {
    pieces.append(cut(done, start), mark(cut(start, end)));
    done = end;
  }
  pieces.append(cut(done, characters.length));
  return pieces;
}

export function showFailure(error) {
  const failure = byId("failure");
  failure.textContent = error?.message ?? "";
  failure.hidden = !error;
  if (error) failure.scrollIntoView({ block: "nearest" });
}

// A request that a later one has aborted did not fail.
export function reportFailure(error) {
  if (error.name !== "AbortError") showFailure(error);
}

// A handler whose failure the user gets to see.
export function handler(act) {
  return async (...given) => {
    showFailure(null);
    try {
      await act(...given);
    } catch (error) {
      reportFailure(error);
    }
  };
}

// Returns a function that starts a request, and aborts the `signal` of the one before.
// That function returns `isLatest`, which tells a view whether its reply is still wanted.
export function latestOnly() {
  let latest = new AbortController();
  return () => {
    latest.abort();
    const { signal } = (latest = new AbortController());
    return Object.assign(() => !signal.aborted, { signal });
  };
}

export function onFile(button, input, take) {
  button.onclick = () => input.click();
  input.onchange = handler(() => {
    const [file] = input.files;
    input.value = ""; // Or choosing the same file again would do nothing.
    return file && take(file);
  });
}
