// The grades that the index keeps, the latest first. Choosing one puts it back on the card.

import { call } from "./api.js";
import { byId, handler, latestOnly, make, plural } from "./dom.js";

export const GRADES = ["No", "Partly", "Yes"];
const STEP = 50;
const list = byId("old-grades");
const startRequest = latestOnly();

let onlyQuery = null;
let listed = STEP;

function gradeItem(stored) {
  const name = stored.title || stored.document_id;
  const onclick = () => dispatchEvent(new CustomEvent("regrade", { detail: stored }));
  const ariaLabel = `Change “${GRADES[stored.grade]}” for ${name}`;
  const names = make("span", {}, make("bdi", {}, name), make("bdi", { className: "quiet" }, stored.query));
  return make("li", {}, names, make("button", { onclick, ariaLabel, title: "Change" }, GRADES[stored.grade]));
}

async function listGrades() {
  const isLatest = startRequest();
  if (!list.open) return;
  const found = await call("judging/grades", { query_id: onlyQuery, count: listed + 1 });
  if (!isLatest()) return;
  list.querySelector("ul").replaceChildren(...found.slice(0, listed).map(gradeItem));
  byId("more-grades").hidden = found.length <= listed;
  byId("all-grades").hidden = onlyQuery === null;
}

export function showGrades(count) {
  list.hidden = !count;
  list.querySelector("summary").textContent = `See or correct ${plural(count, "grade")}`;
  return listGrades();
}

export async function showGradesOf(queryId) {
  [onlyQuery, listed, list.open] = [queryId, STEP, true];
  await listGrades();
  list.scrollIntoView({ block: "nearest" });
}

list.ontoggle = () => list.open && handler(listGrades)();
byId("all-grades").onclick = handler(() => showGradesOf(null));
byId("more-grades").onclick = handler(() => {
  listed += STEP;
  return listGrades();
});
