// The address holds all that the page shows, so it can be kept, shared and gone back to.

import { queryString } from "./api.js";
import { make } from "./dom.js";

const LISTS = ["ranker", "only", "pool"];
const TEXTS = ["view", "q", "like", "where", "sort", "copies", "syntax", "k", "ask", "doc", "by", "span", "t"];

// No address can hold a picture that is the query, so the history holds a key to it.
const pictures = new Map();

export const NO_DOCUMENT = { doc: "", by: "", span: "", t: "" };

export const currentPicture = () => pictures.get(history.state?.pictureKey);

export function current() {
  const given = new URLSearchParams(location.search);
  return Object.fromEntries([
    ...TEXTS.map((name) => [name, given.get(name) ?? ""]),
    ...LISTS.map((name) => [name, given.getAll(name)]),
  ]);
}

export function addressWith(changes) {
  const query = queryString({ ...current(), ...changes });
  return location.pathname + (query && `?${query}`);
}

// `again` repeats a search that the address already has, as the index may have changed.
export function go(changes, { replace = false, again = false, picture = null } = {}) {
  const address = addressWith(changes);
  const isSame = address === addressWith({}) && !picture;
  const pictureKey = picture ? Date.now() : history.state?.pictureKey;
  if (picture) pictures.set(pictureKey, picture);
  const state = {
    pictureKey: changes.q?.trim() || changes.like ? null : pictureKey,
    isOverHits: Boolean(changes.doc),
  };
  history[replace || isSame ? "replaceState" : "pushState"](state, "", address);
  dispatchEvent(new CustomEvent("moved", { detail: { again, isNew: !replace } }));
}

// With a modifier key it is an ordinary link, which opens a tab.
export function leadTo(anchor, changes) {
  anchor.href = addressWith(changes);
  anchor.onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(changes);
  };
  return anchor;
}

export function link(changes, className, ...children) {
  return leadTo(make("a", { className }, ...children), changes);
}
