// Run the search that the address holds, and show what it found.

import { go, link } from "./address.js";
import { call } from "./api.js";
import { showControls } from "./controls.js";
import { byId, make, marked, onFile, plural, turns } from "./dom.js";
import { hitCard, placeOf, titleLink } from "./hits.js";
import { drawThreads } from "./threads.js";

const PAGE = 10;
const MAX_HITS = 200;
const [summary, answer, results, more] = ["summary", "answer", "results", "more"].map(byId);
const takeTurn = turns();

let shown = null; // the search whose hits are on the page

function filterOf({ where, only }) {
  return only.length ? [where && `(${where})`, ...only].filter(Boolean).join(" AND ") : where;
}

async function find(state, rankers, k) {
  const { picture } = state;
  const options = { k, ranker: rankers, where: filterOf(state), explain: true, highlights: true };
  const { q, like, syntax } = state;
  const found = picture
    ? await call("search/image", options, { body: picture })
    : await call("search", {}, { body: { ...options, q, like, syntax: Boolean(syntax) } });
  return rankers.length > 1 ? found : [{ ranker: rankers[0] ?? "", hits: found }];
}

function showHits(columns) {
  const before = (hit) => (hit.moved === null ? null : hit.rank + (hit.moved ?? 0));
  const lists = columns.map(({ ranker, hits }) => ({
    name: ranker,
    hits: hits.map((hit) => ({ ...hit, before: before(hit) })),
  }));
  const view = sideBySide(lists, hitCard);
  view.classList.add(columns.length > 1 ? "several" : "single");
  results.replaceChildren(view);
  if (columns.length > 1) drawThreads(view);
}

function filterChips({ where, only }) {
  const chip = (changes, clause) => Object.assign(link(changes, "chip", `${clause} ×`), { title: "Remove this filter" });
  const chips = only.map((own) => chip({ only: only.filter((other) => other !== own) }, own));
  return where ? [...chips, chip({ where: "" }, where)] : chips;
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

async function showSuggestion(q, isLatest) {
  const { suggestion } = await call("suggest", { q });
  if (suggestion && isLatest()) summary.append(" · Did you mean ", link({ q: suggestion }, "", suggestion), "?");
}

async function showAnswer(state, isLatest) {
  answer.replaceChildren(element("p", "note", "Reading the best passages…"));
  const body = { q: state.q, where: filterOf(state) || null, ranker: state.ranker[0] ?? null };
  const found = await call("ask", {}, { body }).finally(() => isLatest() && answer.replaceChildren());
  if (!isLatest()) return;
  const { source } = found;
  const parts = source
    ? [
        make("h2", { dir: "auto" }, found.answer),
        make("p", { dir: "auto" }, marked(source.snippet, source.highlights)),
        titleLink(source, body.ranker),
        element("span", "note", placeOf(source)),
      ]
    : ["The best passages hold no answer."];
  answer.replaceChildren(element("div", "card", ...parts));
}

export async function showSearch(state, info, again) {
  const search = JSON.stringify({ ...state, doc: "", by: "", picture: state.picture?.name });
  if (search === shown && !again) return; // Only a document has opened or closed.
  const isLatest = takeTurn();
  const wasMore = document.activeElement === more && results.querySelectorAll(".list:first-child li").length;
  const clear = () => {
    for (const part of [summary, answer, results]) part.replaceChildren();
    more.hidden = true;
  };
  shown = search;
  showControls(state, info);
  if (!state.q.trim() && !state.like && !state.picture) {
    clear();
    results.ariaBusy = "false";
    if (!document.activeElement.closest("#asking")) byId("q").focus();
    return;
  }
  const k = Math.min(Math.max(parseInt(state.k) || PAGE, 1), MAX_HITS);
  const began = performance.now();
  results.ariaBusy = "true";
  let columns;
  try {
    columns = await find(state, state.ranker, k);
  } catch (error) {
    if (!isLatest()) return;
    clear();
    summary.append(...filterChips(state));
    // A fault of the typed filter is told of that filter alone, without the lists' clauses.
    if (state.where && state.only.length) await find({ ...state, only: [] }, state.ranker, 1);
    throw error;
  } finally {
    if (isLatest()) results.ariaBusy = "false";
  }
  if (!isLatest()) return;
  clear();
  showHits(columns);
  describe(state, columns, performance.now() - began);
  more.hidden = k === MAX_HITS || columns.every(({ hits }) => hits.length < k);
  more.onclick = () => go({ k: k + PAGE }, { replace: true });
  if (wasMore) results.querySelectorAll("a.open")[wasMore]?.focus();
  if (state.ask && state.q) await showAnswer(state, isLatest);
  if (state.q && state.q.length < 500) await showSuggestion(state.q, isLatest);
}

export function onSearchKey(key) {
  const step = { j: 1, k: -1 }[key];
  if (key === "/") {
    byId("q").focus();
    byId("q").select();
  } else if (step) {
    const hits = [...results.querySelectorAll("li")];
    const place = hits.indexOf(document.activeElement.closest("li"));
    hits[Math.max(place + step, 0)]?.querySelector("a").focus();
  }
  return Boolean(step) || key === "/";
}

onFile(byId("by-picture"), byId("picture"), (picture) => {
  go({ q: "", like: "", ranker: [], k: "", ask: "" }, { again: true, picture });
});
