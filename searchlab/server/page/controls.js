// The search form: it shows the address, and a change to it goes to a new address.

import { current, go, NO_DOCUMENT } from "./address.js";
import { call } from "./api.js";
import { byId, latestOnly, make, reportFailure } from "./dom.js";

const [q, ranker, beside, where, syntax] = ["q", "ranker", "beside", "where", "syntax"].map(byId);
const [sort, copies] = ["sort", "copies"].map(byId);
const [panel, toggle, facets] = ["filters", "toggle-filters", "facets"].map(byId);
const ANY_INDEX_EXAMPLE = where.placeholder;
const startRequest = latestOnly();

let offered = null; // the server's latest `info`
let counted = null; // the commit whose values the lists have

function submit(changes = {}) {
  const isDefault = ranker.value === offered?.index.default_ranker && !beside.value;
  const params = {
    q: q.value,
    like: q.value.trim() ? "" : current().like,
    ranker: isDefault ? [] : [ranker.value, beside.value],
    where: where.value.trim(),
    sort: sort.value.trim(),
    copies: copies.checked && "1",
    syntax: syntax.checked && "1",
  };
  go({ ...params, k: "", ask: "", ...NO_DOCUMENT, ...changes }, { again: true });
}

// A list that is open would close if its options were replaced.
function offer(select, values, chosen) {
  const names = [...new Set([...values, chosen])];
  if (String(names) !== String([...select.options].map((option) => option.value))) {
    select.replaceChildren(...names.map((name) => new Option(name || "nothing", name)));
  }
  select.value = chosen;
}

function facetList({ field, choices }) {
  const options = choices.map(({ value, documents, where }) => new Option(`${value} (${documents})`, where));
  const onchange = () => {
    const others = current().only.filter((clause) => !choices.some((choice) => choice.where === clause));
    submit({ only: [...others, select.value] });
  };
  const select = make("select", { name: field, onchange }, new Option("any", ""), ...options);
  return make("label", {}, make("bdi", {}, field), " ", select);
}

// Made of the index's fields and values, so that it works as it stands.
function exampleOf(found) {
  // A field that few documents have, such as a picture's checksum, would match next to nothing.
  const holders = ({ choices }) => choices.reduce((sum, choice) => sum + choice.documents, 0);
  const lists = [...found].sort((one, other) => holders(other) - holders(one));
  const isNumber = (choice) => /\d$/.test(choice.where);
  const numbers = lists.find(({ choices }) => choices.every(isNumber));
  const texts = lists.find(({ choices }) => !choices.every(isNumber));
  const commonest = texts?.choices.reduce((most, choice) => (choice.documents > most.documents ? choice : most));
  const clauses = [numbers?.choices[0].where.replace(/ = (\S+)$/, " >= $1"), commonest?.where].filter(Boolean);
  const unquoted = clauses.map((clause) => clause.replace(/^"(?!(?:and|or|not|null)")([a-z]\w*)" /i, "$1 "));
  return unquoted.join(" AND ") || ANY_INDEX_EXAMPLE;
}

function showChoices() {
  const { only } = current();
  for (const select of facets.querySelectorAll("select")) {
    select.value = [...select.options].find((option) => only.includes(option.value))?.value ?? "";
  }
}

// Counting values reads every document's metadata, so it waits until the panel is open.
async function showFacets() {
  const commit = offered?.commit;
  if (panel.hidden || commit === counted) return;
  const lists = await call("facets", {}, { signal: startRequest().signal });
  const focused = facets.contains(document.activeElement) && document.activeElement.name;
  counted = commit;
  facets.replaceChildren(...lists.map(facetList));
  [...facets.querySelectorAll("select")].find((select) => select.name === focused)?.focus();
  where.placeholder = exampleOf(lists);
  showChoices();
}

export function showFilters(isOpen) {
  panel.hidden = !isOpen;
  toggle.ariaExpanded = String(isOpen);
  showFacets().catch(reportFailure);
}

// What the index has to offer. It leaves alone what is being typed.
export function showOffer(info) {
  const [first = info.index.default_ranker, second = ""] = current().ranker;
  offered = info;
  offer(ranker, info.rankers, first);
  offer(beside, ["", ...info.rankers], second);
  byId("ask").hidden = !info.answerers.length;
  byId("by-picture").hidden = !info.has_pictures;
  showFacets().catch(reportFailure);
}

export function showControls(state) {
  q.value = state.q;
  where.value = state.where;
  sort.value = state.sort;
  copies.checked = Boolean(state.copies);
  syntax.checked = Boolean(state.syntax);
  showChoices();
  const active = state.only.length + [state.where, state.sort, state.copies, state.syntax].filter(Boolean).length;
  toggle.textContent = active ? `Filters (${active})` : "Filters";
}

byId("asking").onsubmit = (event) => {
  event.preventDefault();
  submit();
};
byId("ask").onclick = () => submit({ ask: "1" });
ranker.onchange = beside.onchange = syntax.onchange = copies.onchange = () => submit();
toggle.onclick = () => showFilters(panel.hidden);
