// The queries that the index keeps for judging, and the files that they and their grades load from and export as.

import { call, send } from "./api.js";
import { byId, handler, make, onFile, plural } from "./dom.js";
import { showGradesOf } from "./grades.js";

const FILES = { qrels: "qrels.jsonl", trec: "qrels.trec", queries: "queries.jsonl" };
const kept = byId("kept");
const typed = byId("new-queries");

const announce = () => dispatchEvent(new CustomEvent("moved", { detail: {} }));

function queryItem({ id, text, graded }) {
  const onclick = handler(async (event) => {
    if (event.detail > 1) return; // The next query has moved under a double click.
    if (graded && !confirm(`Remove this query and its ${plural(graded, "grade")} for good?\n\n${text}`)) return;
    await send("judging/queries", { id }, { method: "DELETE" });
    kept.querySelector("summary").focus();
    dispatchEvent(new CustomEvent("queryremoved", { detail: id }));
    announce();
  });
  const remove = make("button", { onclick, ariaLabel: `Remove ${text}`, title: "Remove" }, "×");
  const count = make("button", { onclick: handler(() => showGradesOf(id)), disabled: !graded }, `${graded} graded`);
  return make("li", {}, make("bdi", {}, text), count, remove);
}

async function listQueries() {
  if (kept.open) kept.querySelector("ul").replaceChildren(...(await call("judging/queries")).map(queryItem));
}

export function showQueries(count) {
  kept.hidden = !count;
  kept.querySelector("summary").textContent = plural(count, "query", "queries");
  return listQueries();
}

// The standing above a report grows once the server has pooled the new queries. So the report is kept in view until the user moves on.
let watched = null;
const keepInView = () => watched?.scrollIntoView({ block: "nearest" });
new ResizeObserver(keepInView).observe(document.body);
for (const kind of ["keydown", "pointerdown", "wheel"]) addEventListener(kind, () => (watched = null), { passive: true });

// The count and the warnings show beside the form, and so does a refusal: on a phone the top is far away.
async function add(report, request, describe) {
  const line = (text, className = "") => make("p", { className }, text);
  try {
    const reply = await call(...request);
    report.replaceChildren(line(describe(reply)), ...reply.warnings.map((text) => line(text, "warning")));
  } catch (error) {
    report.replaceChildren(make("p", { className: "warning", role: "alert" }, error.message));
    return false;
  } finally {
    watched = report;
    keepInView();
  }
  document.activeElement.blur(); // So that the next key grades.
  announce();
  return true;
}

function addQueries(...request) {
  return add(byId("queries-added"), request, ({ added, ids }) => {
    const known = ids.length - added;
    return `Added ${plural(added, "query", "queries")}${known ? `; the index already had ${known}` : ""}.`;
  });
}

kept.ontoggle = handler(listQueries);
byId("adding").onsubmit = handler(async (event) => {
  event.preventDefault();
  if (await addQueries("judging/queries", {}, { body: { queries: typed.value.split("\n") } })) typed.value = "";
});
onFile(byId("load"), byId("query-file"), (file) => addQueries("judging/queries/file", { name: file.name }, { body: file }));
onFile(byId("load-grades"), byId("grade-file"), (file) => {
  const request = ["judging/grades/file", { name: file.name }, { body: file }];
  return add(byId("grades-added"), request, ({ added }) => `Added ${plural(added, "grade")}.`);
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
