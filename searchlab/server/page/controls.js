// The search form: it shows the address, and a change to it goes to a new address.

import { current, go } from "./address.js";
import { call } from "./api.js";
import { byId, handler, make } from "./dom.js";

const [q, ranker, beside, where, syntax] = ["q", "ranker", "beside", "where", "syntax"].map(byId);
const [panel, toggle, facets] = ["filters", "toggle-filters", "facets"].map(byId);

let defaultRanker = "";

function submit(changes = {}) {
  const isDefault = ranker.value === defaultRanker && !beside.value;
  const asked = {
    q: q.value,
    like: q.value.trim() ? "" : current().like,
    ranker: isDefault ? [] : [ranker.value, beside.value],
    where: where.value.trim(),
    syntax: syntax.checked && "1",
  };
  go({ ...asked, k: "", ask: "", doc: "", by: "", ...changes }, { again: true });
}

function offer(select, values, chosen) {
  const options = [...new Set([...values, chosen])].map((own) => new Option(own || "nothing", own));
  select.replaceChildren(...options);
  select.value = chosen;
}

function facetList({ field, choices }) {
  const options = choices.map(({ value, documents, where }) => new Option(`${value} (${documents})`, where));
  const onchange = () => {
    const others = current().only.filter((clause) => !choices.some((own) => own.where === clause));
    submit({ only: [...others, select.value] });
  };
  const select = make("select", { onchange }, new Option("any", ""), ...options);
  return make("label", {}, make("bdi", {}, field), " ", select);
}

function showFacets(only) {
  for (const select of facets.querySelectorAll("select")) {
    select.value = [...select.options].find((own) => only.includes(own.value))?.value ?? "";
  }
}

// Counting values reads every document's metadata, so it waits until it is wanted.
async function toggleFilters() {
  panel.hidden = !panel.hidden;
  toggle.ariaExpanded = String(!panel.hidden);
  if (panel.hidden) return;
  facets.replaceChildren(...(await call("facets")).map(facetList));
  showFacets(current().only);
}

export function showControls(state, info) {
  defaultRanker = info.index.default_ranker;
  q.value = state.q;
  where.value = state.where;
  syntax.checked = Boolean(state.syntax);
  offer(ranker, info.rankers, state.ranker[0] ?? defaultRanker);
  offer(beside, ["", ...info.rankers], state.ranker[1] ?? "");
  showFacets(state.only);
  const active = state.only.length + Boolean(state.where) + Boolean(state.syntax);
  toggle.textContent = active ? `Filters (${active})` : "Filters";
  byId("ask").hidden = !info.answerers.length;
  byId("by-picture").hidden = !info.has_pictures;
}

byId("asking").onsubmit = (event) => {
  event.preventDefault();
  submit();
};
byId("ask").onclick = () => submit({ ask: "1" });
ranker.onchange = beside.onchange = syntax.onchange = () => submit();
toggle.onclick = handler(toggleFilters);
