// The queries that the index keeps for judging, and the files that they and their grades export as.

import { call, send } from "./api.js";
import { byId, handler, make, onFile, plural } from "./dom.js";

const FILES = { qrels: "qrels.jsonl", trec: "qrels.trec", queries: "queries.jsonl" };
const kept = byId("kept");
const typed = byId("new-queries");

const announce = () => dispatchEvent(new CustomEvent("moved", { detail: {} }));

function queryItem({ id, text, graded }) {
  const onclick = handler(async () => {
    if (graded && !confirm(`Remove this query and its ${plural(graded, "grade")} for good?\n\n${text}`)) return;
    await send("judging/queries", { id }, { method: "DELETE" });
    kept.querySelector("summary").focus();
    announce();
  });
  const remove = make("button", { onclick, ariaLabel: `Remove ${text}`, title: "Remove" }, "×");
  return make("li", {}, make("bdi", {}, text), element("span", "quiet", `${graded} graded`), remove);
}

async function listQueries() {
  if (kept.open) kept.querySelector("ul").replaceChildren(...(await call("judging/queries")).map(queryItem));
}

export function showQueries(count) {
  kept.hidden = !count;
  kept.querySelector("summary").textContent = plural(count, "query", "queries");
  return listQueries();
}

function added() {
  document.activeElement.blur(); // So that the next key grades.
  announce();
}

kept.ontoggle = handler(listQueries);
byId("adding").onsubmit = handler(async (event) => {
  event.preventDefault();
  await send("judging/queries", {}, { body: { queries: typed.value.split("\n") } });
  typed.value = "";
  added();
});
onFile(byId("load"), byId("query-file"), async (file) => {
  await send("judging/queries/file", { name: file.name }, { body: file });
  added();
});
for (const button of document.querySelectorAll("[data-export]")) {
  button.onclick = handler(async () => {
    const what = button.dataset.export;
    const content = await (await send("judging/export", { what })).blob();
    const href = URL.createObjectURL(content.slice(0, content.size, "application/octet-stream"));
    make("a", { href, download: FILES[what] }).click();
    URL.revokeObjectURL(href);
  });
}
