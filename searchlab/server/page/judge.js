// Grade one document at a time. Nothing shows which ranker found it, or where, and no word is
// highlighted, since that would favour the rankers that go by words.

import { current, go } from "./address.js";
import { call, send } from "./api.js";
import { readDocument, showDocument } from "./documents.js";
import { byId, handler, make, plural, turns } from "./dom.js";
import { showQueries } from "./queries.js";

const GRADES = ["no", "partly", "yes"];
const ALL_GRADED = "Every pooled hit has a grade. Read the verdict, or add more queries.";
const NO_QUERIES =
  "Add some queries that your users would ask. You then grade what the rankers find for them, " +
  "without seeing which found what, and learn which ranker suits your documents.";
const takeTurn = turns();

let offered = [];
let shown = null; // the document on the card, until it is graded
let isSaving = false;

function showRankers(pooled) {
  const boxes = byId("pooled");
  const names = [...new Set([...offered, ...pooled])];
  if (String(names) !== boxes.dataset.names) {
    const box = (value) => make("label", {}, make("input", { type: "checkbox", value }), value);
    boxes.replaceChildren(...names.map(box));
    boxes.dataset.names = String(names);
  }
  for (const input of boxes.querySelectorAll("input")) {
    input.checked = pooled.includes(input.value);
    input.disabled = input.checked && pooled.length === 1;
  }
}

function showStanding({ standing, command }) {
  const { graded, queries, queries_settled: settled, disputed_left: disputed, pool_left: left } = standing;
  Object.assign(byId("progress"), { max: queries || 1, value: settled });
  byId("standing").textContent =
    `${plural(graded, "grade")}; ${settled} of ${plural(queries, "query", "queries")} settled. ` +
    `The rankers disagree on ${disputed} of the ${plural(left, "hit")} left.`;
  byId("verdict").textContent = standing.verdict;
  byId("command").textContent = command;
  byId("undo").disabled = !graded;
  showRankers(standing.rankers);
}

// A note takes the card's place.
function showNote(text) {
  byId("card").hidden = Boolean(text);
  Object.assign(byId("nothing-to-grade"), { hidden: !text, textContent: text });
}

function showCard(next, found, queries) {
  shown = next ?? null;
  showNote(next ? "" : queries ? ALL_GRADED : NO_QUERIES);
  if (!next) return;
  const query = byId("judged-query");
  if (query.textContent !== next.query) {
    query.textContent = next.query;
    query.animate({ background: ["var(--warning)", "transparent"] }, 1200); // A new query is easy to miss.
  }
  showDocument(byId("judged"), found, { id: next.document_id });
  scrollTo({ top: 0 });
}

async function showNext() {
  const isLatest = takeTurn();
  shown = null;
  const waiting = setTimeout(() => isLatest() && showNote("Searching for each query with each ranker…"), 700);
  const turn = await call("judging/next", { ranker: current().pool })
    .catch((error) => {
      if (isLatest()) showNote("Nothing can be graded just now.");
      throw error;
    })
    .finally(() => clearTimeout(waiting));
  const [next] = turn.pending;
  const found = next && (await readDocument({ id: next.document_id }));
  if (!isLatest()) return;
  showStanding(turn);
  showCard(next, found, turn.standing.queries);
  await showQueries(turn.standing.queries);
}

// A key that is pressed before the next document shows would grade it unseen, so it is ignored.
function oneAtATime(save) {
  return handler(async (...given) => {
    if (isSaving) return;
    isSaving = true;
    byId("turn").ariaBusy = "true";
    try {
      await save(...given);
      await showNext();
    } finally {
      isSaving = false;
      byId("turn").ariaBusy = "false";
    }
  });
}

const grade = oneAtATime(async (grade) => {
  if (!shown) return;
  const { query_id, document_id, version } = shown;
  try {
    await send("judging/grades", {}, { body: { query_id, document_id, grade, version } });
    byId("last-grade").textContent = `Stored “${GRADES[grade]}” for ${document_id}.`;
  } catch (error) {
    if (error.status !== 404) throw error;
    byId("last-grade").textContent = `Not stored, as it has since been removed. ${error.message}`;
  }
});

const undo = oneAtATime(async () => {
  const { undone } = await call("judging/undo", {}, { method: "POST" });
  byId("last-grade").textContent = undone
    ? `Took back “${GRADES[undone.grade]}” for ${undone.document_id}.`
    : "There is no grade to take back.";
});

export function showJudge(state, info) {
  offered = info.rankers;
  showRankers(state.pool);
  return showNext();
}

export function onJudgeKey(key, isHeld) {
  if (!["0", "1", "2", "u"].includes(key)) return false;
  if (!isHeld) key === "u" ? undo() : grade(Number(key));
  return true;
}

byId("undo").onclick = () => undo();
for (const button of document.querySelectorAll("[data-grade]")) {
  button.onclick = () => grade(Number(button.dataset.grade));
}
byId("pooled").onchange = () => {
  go({ pool: [...byId("pooled").querySelectorAll(":checked")].map((own) => own.value) }, { replace: true });
};
