// What to try when a search has found nothing.

import { link } from "./address.js";
import { call } from "./api.js";
import { make, plural } from "./dom.js";

const NO_FILTERS = { where: "", only: [] };

const line = (...parts) => make("p", {}, ...parts);

function valuesOf({ field, values, choices }) {
  const links = choices.flatMap(({ value, where }, place) => [
    place ? ", " : "",
    link({ ...NO_FILTERS, only: [where] }, "", make("bdi", {}, value)),
  ]);
  const lead = values > choices.length ? `${plural(values, "value")}, such as ` : "the values ";
  return line(make("bdi", {}, field), " has ", values ? lead : "no short values", ...links, ".");
}

// `findsAny(changes)` runs the search with these changes to its address.
export async function advice(state, filter, info, findsAny, signal) {
  if (!info.index.documents) return [line("This index has no documents yet. `searchlab index` adds some.")];
  const lines = [];
  if (filter) {
    if (await findsAny(NO_FILTERS)) {
      lines.push(line("Every match is filtered out. ", link(NO_FILTERS, "", "Search without filters"), "."));
    }
    // The values are a courtesy: a filter too long for an address goes without.
    if (filter.length < 2000) lines.push(...(await call("facets", { where: filter }, { signal })).map(valuesOf));
  }
  if (!state.q) return lines.length ? lines : [line("Nothing else in the index is like it. Try some words.")];
  const plain = { q: state.q.replace(/["“”„]/g, ""), syntax: "" };
  if ((state.syntax || plain.q !== state.q) && (await findsAny(plain))) {
    lines.push(line("Some documents have its words. ", link(plain, "", "Search without quotes and operators"), "."));
  }
  if (lines.length) return lines;
  const byMeaning = { ranker: ["dense"] };
  if (info.rankers.includes("dense") && (await findsAny(byMeaning))) {
    return [line("Try other words, or ", link(byMeaning, "", "search by meaning"), ".")];
  }
  return [line("Try other words, or check their spelling.")];
}
