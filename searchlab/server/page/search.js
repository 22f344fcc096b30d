// Run the search that the address holds, and show what it found.

import { go, link, NO_DOCUMENT } from "./address.js";
import { advice } from "./advice.js";
import { call } from "./api.js";
import { showFilters } from "./controls.js";
import { byId, latestOnly, make, marked, onFile, plural } from "./dom.js";
import { hitCard, placeOf, sectionOf, titleLink } from "./hits.js";
import { keepFocus } from "./keys.js";
import { drawThreads } from "./threads.js";

const PAGE = 10;
const MAX_HITS = 200;
const LONG_QUERY = 500;
const [summary, remarks, answer, results, more] = ["summary", "remarks", "answer", "results", "more"].map(byId);
const startRequest = latestOnly();

let shown = null; // the search whose hits are on the page

function filterOf({ where, only }) {
  return only.length ? [where && `(${where})`, ...only].filter(Boolean).join(" AND ") : where;
}

async function find(state, k, signal) {
  const { picture, ranker: rankers } = state;
  const options = { k, ranker: rankers, where: filterOf(state), fold: String(!state.copies), explain: true, highlights: true };
  const { q, like, syntax, sort } = state;
  const found = picture
    ? await call("search/image", options, { body: picture, signal })
    : await call("search", {}, { body: { ...options, q, like, sort, syntax: Boolean(syntax) }, signal });
  return rankers.length > 1 ? found : [{ ranker: rankers[0] ?? "", hits: found }];
}

const hasHits = (columns) => columns.some(({ hits }) => hits.length);

function showHits(columns, signal) {
  const before = (hit) => (hit.moved === null ? null : hit.rank + (hit.moved ?? 0));
  const lists = columns.map(({ ranker, hits }) => ({
    name: ranker,
    hits: hits.map((hit) => ({ ...hit, before: before(hit) })),
  }));
  const view = sideBySide(lists, (...hit) => hitCard(...hit, signal));
  view.classList.add(columns.length > 1 ? "several" : "single");
  results.replaceChildren(view);
  if (columns.length > 1) drawThreads(view);
}

function filterChips({ where, only, sort }) {
  const chip = (changes, clause, title = "Remove this filter") =>
    Object.assign(link(changes, "chip", `${clause} ×`), { title });
  const chips = only.map((clause) => chip({ only: only.filter((other) => other !== clause) }, clause));
  if (where) chips.push(chip({ where: "" }, where));
  if (sort) chips.push(chip({ sort: "" }, `sorted by ${sort}`, "Put the best first"));
  return chips;
}

function describe(state, columns, milliseconds) {
  const [first, second] = columns.map(({ hits }) => new Set(hits.map((hit) => hit.id)));
  const example = state.picture?.name ?? state.like;
  const counted = second
    ? `${plural([...second].filter((id) => first.has(id)).length, "hit")} in both lists`
    : plural(first.size, "hit");
  summary.replaceChildren(
    first.size || second?.size ? counted : "No document matches",
    example ? ` like ${example}` : "",
    ` · ${Math.round(milliseconds)} ms `,
    ...filterChips(state),
  );
}

// What the index makes of the query's words: whether it has any, and a nearer spelling.
async function remarksOn({ q, syntax }, columns, signal) {
  if (!q || q.length >= LONG_QUERY) return [];
  const { notice, suggestion } = await call("suggest", { q, syntax }, { signal });
  const caveat = hasHits(columns) ? " These hits are only the nearest by meaning." : "";
  const corrected = suggestion && make("p", {}, "Did you mean ", link({ q: suggestion }, "", suggestion), "?");
  return [notice && make("p", {}, notice, caveat), corrected].filter(Boolean);
}

async function showAnswer(state, isLatest) {
  answer.replaceChildren(element("p", "note", "Reading the best passages…"));
  const body = { q: state.q, where: filterOf(state) || null, ranker: state.ranker[0] ?? null };
  const found = await call("ask", {}, { body, signal: isLatest.signal }).finally(
    () => isLatest() && answer.replaceChildren(),
  );
  const { source } = found;
  const parts = source
    ? [
        make("h2", { dir: "auto" }, found.answer),
        make("p", { dir: "auto" }, marked(source.snippet, source.highlights)),
        titleLink(source, body.ranker, [found.start, found.end]),
        sectionOf(source),
        webLink(source.url, "note", placeOf(source)),
      ]
    : ["The best passages hold no answer."];
  answer.replaceChildren(element("div", "card", ...parts));
}

function clear() {
  for (const part of [summary, remarks, answer, results]) part.replaceChildren();
  more.hidden = true;
}

// Stop a search that is under way, since another view has taken its place.
export function leaveSearch() {
  startRequest();
  shown = null;
}

const keyOf = (state) => JSON.stringify({ ...state, ...NO_DOCUMENT, picture: state.picture?.name });

// If so, only a document has opened or closed.
export const isShown = (state) => keyOf(state) === shown;

// `latestInfo()` is asked after the search, so the ranker that it names is never an older default.
export async function showSearch(state, latestInfo, isNew) {
  const isLatest = startRequest();
  const { signal } = isLatest;
  shown = keyOf(state);
  if (!state.q.trim() && !state.like && !state.picture) {
    clear();
    results.ariaBusy = "false";
    if (!document.activeElement.closest("#asking")) byId("q").focus();
    return latestInfo();
  }
  const k = Math.min(Math.max(parseInt(state.k) || PAGE, 1), MAX_HITS);
  const began = performance.now();
  results.ariaBusy = "true";
  let columns, milliseconds, remarked;
  try {
    columns = await find(state, k, signal);
    milliseconds = performance.now() - began;
    remarked = await remarksOn(state, columns, signal);
  } catch (error) {
    signal.throwIfAborted();
    shown = null;
    clear();
    summary.append(...filterChips(state));
    if (state.where || state.sort) showFilters(true);
    // A fault of the typed filter is told of that filter alone, without the lists' clauses.
    if (state.where && state.only.length) await find({ ...state, only: [] }, 1, signal);
    throw error;
  } finally {
    if (isLatest()) results.ariaBusy = "false";
  }
  const restoreFocus = keepFocus();
  showHits(columns, signal); // In one step, as a page that was empty meanwhile would lose its scroll.
  describe(state, columns, milliseconds);
  remarks.replaceChildren(...remarked);
  answer.replaceChildren();
  more.hidden = k === MAX_HITS || columns.every(({ hits }) => hits.length < k);
  more.onclick = () => go({ k: k + PAGE }, { replace: true });
  restoreFocus();
  if (isNew) scrollTo({ top: 0 });
  const info = await latestInfo();
  signal.throwIfAborted();
  if (!hasHits(columns)) {
    const findsAny = async (changes) => hasHits(await find({ ...state, ...changes }, 1, signal));
    const lines = await advice(state, filterOf(state), info, findsAny, signal);
    signal.throwIfAborted();
    remarks.append(...lines);
  } else if (state.ask && state.q) {
    await showAnswer(state, isLatest);
  }
}

onFile(byId("by-picture"), byId("picture"), (picture) => {
  go({ q: "", like: "", sort: "", ranker: [], k: "", ask: "" }, { again: true, picture });
});
