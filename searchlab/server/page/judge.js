// Grade one document at a time. Nothing shows which ranker found it, or where, and no word is
// highlighted, since that would favour the rankers that go by words.

import { call, send } from "./api.js";
import { readDocument, showDocument } from "./documents.js";
import { byId, handler, latestOnly } from "./dom.js";
import { GRADES, showGrades } from "./grades.js";
import { showQueries } from "./queries.js";
import { adoptRankers, nextTurn, offerRankers, showStanding } from "./standing.js";

const ALL_GRADED = "Every pooled hit has a grade. Read the verdict, or add more queries.";
const NO_QUERIES =
  "Add some queries that your users would ask. You then grade what the rankers find for them, " +
  "without seeing which found what, and learn which ranker suits your documents.";
const SEARCHING =
  "Searching for each query with each ranker… If the index has no vectors, rerank takes a few " +
  "seconds for each new query.";
const DOUBLE_CLICK_MS = 500;
const GLANCE_MS = 300; // A press that comes sooner was meant for the document before.
const SLOW_MS = 700;
const UNDO_STEPS = 200;
const startRequest = latestOnly();
const gradeButtons = document.querySelectorAll("[data-grade]");

let shown = null; // the card: a query and a document, and its grade if it has one
let pinned = null; // a card that Undo or the list of grades chose, in place of the next one
let isSaving = false;
let readyAt = 0; // for a grade
let undoneAt = -Infinity;

// The grades that this tab gave, which are all that its Undo takes back. They outlive a reload.
const givenHere = () => JSON.parse(sessionStorage.getItem("grades") ?? "[]");

function setGivenHere(steps) {
  sessionStorage.setItem("grades", JSON.stringify(steps.slice(-UNDO_STEPS)));
  byId("undo").disabled = !steps.length;
}

const say = (text) => (byId("last-grade").textContent = text);
const bodyOf = ({ query_id, document_id, version }, grade) => ({ query_id, document_id, version, grade });
const isReady = () => !isSaving && performance.now() >= readyAt;

function holdFor(milliseconds) {
  readyAt = Math.max(readyAt, performance.now() + milliseconds);
  showBusy();
}

function showBusy() {
  byId("turn").ariaBusy = String(!isReady());
  if (!isSaving && !isReady()) setTimeout(showBusy, readyAt - performance.now() + 1);
}

// A note takes the card's place.
function showNote(text) {
  byId("card").hidden = Boolean(text);
  Object.assign(byId("nothing-to-grade"), { hidden: !text, textContent: text });
  if (text) shown = null;
}

function showCard(card, found) {
  const isSame = ["query_id", "document_id", "version", "grade"].every((key) => shown?.[key] === card[key]);
  showNote("");
  shown = card;
  if (isSame) return;
  const query = byId("judged-query");
  if (query.textContent !== card.query) {
    query.textContent = card.query;
    query.animate({ background: ["var(--warning)", "transparent"] }, 1200); // A new query is easy to miss.
  }
  const hasGrade = "grade" in card;
  byId("question").textContent =
    "Does this document answer the query?" + (hasGrade ? ` You said “${GRADES[card.grade]}”.` : "");
  byId("keep-grade").hidden = !hasGrade;
  gradeButtons.forEach((button, grade) => (button.ariaPressed = hasGrade ? String(grade === card.grade) : null));
  showDocument(byId("judged"), found, { id: card.document_id });
  holdFor(GLANCE_MS);
}

async function readPinned() {
  try {
    return pinned && (await readDocument({ id: pinned.document_id }));
  } catch (error) {
    if (error.status !== 404) throw error;
    say(`The index no longer has ${pinned.document_id}.`);
    return (pinned = null);
  }
}

async function showNext() {
  const isLatest = startRequest();
  const waiting = setTimeout(() => isLatest() && showNote(SEARCHING), SLOW_MS);
  try {
    const turn = await nextTurn(isLatest.signal).finally(() => clearTimeout(waiting));
    const [next] = turn.pending;
    const found = (await readPinned()) ?? (next && (await readDocument({ id: next.document_id })));
    if (!isLatest()) return;
    showStanding(turn);
    if (found) showCard(pinned ?? next, found);
    else showNote(turn.standing.queries ? ALL_GRADED : NO_QUERIES);
    await Promise.all([showQueries(turn.standing.queries), showGrades(turn.standing.graded)]);
  } catch (error) {
    if (isLatest()) showNote("Nothing can be graded just now.");
    throw error;
  }
}

// On a phone the standings lie above the card, and give way to it until there is a winner.
function scrollToCard() {
  scrollTo({ top: 0 });
  const isLow = byId("turn").getBoundingClientRect().top > innerHeight / 3;
  if (isLow && shown && !byId("outcome").matches(".won")) byId("turn").scrollIntoView();
}

// If the change fails, the card stays, so that it can be tried again.
const change = handler(async (save) => {
  isSaving = true;
  holdFor(DOUBLE_CLICK_MS);
  const waiting = setTimeout(() => say("Waiting for the index…"), SLOW_MS);
  try {
    await save().finally(() => clearTimeout(waiting));
  } catch (error) {
    say("Nothing was changed.");
    isSaving = false;
    showBusy();
    throw error;
  }
  try {
    await showNext();
    scrollToCard();
  } finally {
    isSaving = false;
    showBusy();
  }
});

// Another tab got there first. Its grade stands, and the card shows it.
async function pinStored({ query_id, document_id }) {
  const stored = await call("judging/grades", { query_id, count: 2 ** 31 });
  pinned = stored.find((grade) => grade.document_id === document_id) ?? null;
}

async function store(card, grade) {
  await adoptRankers();
  try {
    await send("judging/grades", {}, { body: bodyOf(card, grade) });
    setGivenHere([...givenHere(), { card, grade }]);
    pinned = null;
    say(`Stored “${GRADES[grade]}” for ${card.document_id}.`);
  } catch (error) {
    if (![404, 409].includes(error.status)) throw error;
    pinned = null;
    if (error.status === 404) return say(`Not stored, as it has since been removed. ${error.message}`);
    await pinStored(card);
    say(`Not stored, as the grade of ${card.document_id} has just been changed elsewhere.`);
  }
}

async function takeBack({ card, grade }) {
  try {
    await send("judging/undo", {}, { body: bodyOf(card, grade) });
    pinned = card;
    say(`Took back “${GRADES[grade]}” for ${card.document_id}.`);
  } catch (error) {
    if (error.status !== 409) throw error;
    await pinStored(card);
    say(`Not taken back, as the grade of ${card.document_id} has since been changed or removed.`);
  }
  setGivenHere(givenHere().slice(0, -1));
}

function grade(value) {
  const card = shown;
  if (card && isReady()) change(() => store(card, value));
}

function undo() {
  const last = givenHere().at(-1);
  if (isSaving || performance.now() < undoneAt + DOUBLE_CLICK_MS) return;
  if (!last) return say("This tab has no grade to take back. The list of grades can correct any.");
  undoneAt = performance.now();
  change(() => takeBack(last));
}

function pin(card) {
  if (isSaving) return;
  change(async () => {
    pinned = card;
    say("");
  });
}

export function showJudge(_, info) {
  setGivenHere(givenHere());
  return offerRankers(info.rankers).then(showNext);
}

export function onJudgeKey(key, isHeld) {
  if (!["0", "1", "2", "u"].includes(key)) return false;
  if (!isHeld) key === "u" ? undo() : grade(Number(key));
  return true;
}

byId("undo").onclick = undo;
byId("keep-grade").onclick = () => pin(null);
gradeButtons.forEach((button, value) => (button.onclick = () => grade(value)));
addEventListener("regrade", ({ detail }) => pin(detail));
addEventListener("queryremoved", ({ detail }) => {
  if (pinned?.query_id === detail) pinned = null;
  setGivenHere(givenHere().filter(({ card }) => card.query_id !== detail));
});
