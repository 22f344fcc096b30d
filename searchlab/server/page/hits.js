// One hit in a list.

import { current, link } from "./address.js";
import { fields, thumbnail } from "./documents.js";
import { make, marked } from "./dom.js";
import { why } from "./explanation.js";

const SHOWN_FIELDS = 4;
const SHOWN_COPIES = 5;
const WEB_PAGE = /\.x?html?(\.\w+)?$/i;

function clockTime(seconds) {
  const parts = [seconds / 3600, (seconds / 60) % 60, seconds % 60].map((part) => String(Math.floor(part)).padStart(2, "0"));
  return parts.join(":").replace(/^(00:)?0?/, "");
}

// A web page is read in a browser, where its lines mean nothing.
export function placeOf({ id, path, url, line, page, seconds }) {
  if (seconds !== undefined) return `${id}, at ${clockTime(seconds)}`;
  const anchor = url?.split("#")[1];
  if (WEB_PAGE.test(path) || (!path && !page)) return anchor ? `${id}#${decodeURIComponent(anchor)}` : id;
  return id + (line ? `:${line}` : page ? `, page ${page}` : "");
}

// The headings above the snippet, less a first one that the title says.
export function sectionOf({ title, section = [] }) {
  const [first, whole] = [section[0] ?? "", title].map((text) => text.toLowerCase());
  const [before, after] = whole.split(first);
  const isPart = after !== undefined && !/[\p{L}\p{N}]\s*$/u.test(before) && !/^\s*[\p{L}\p{N}]/u.test(after);
  const headings = section.slice(isPart || (section.length > 1 && first.startsWith(`${whole} `)) ? 1 : 0);
  return headings.length ? make("div", { className: "section", dir: "auto" }, headings.join(" › ")) : null;
}

export function titleLink(hit, ranker, span = hit.span) {
  const title = link({ doc: hit.id, by: ranker, span: span?.join("-"), t: hit.seconds }, "open", hit.title || hit.id);
  return make("div", { className: "heading", dir: "auto" }, title);
}

// A file's path only repeats its id. The field that orders the hits comes first.
function shownFields({ id, metadata }) {
  const sorted = current().sort.replace(/:(asc|desc)$/i, "").toLowerCase();
  const isSorted = ([name]) => name.toLowerCase() === sorted;
  const all = fields(metadata).filter(([name, value]) => name !== "path" || !id.endsWith(value));
  return [...all.filter(isSorted), ...all.filter((field) => !isSorted(field))].slice(0, SHOWN_FIELDS);
}

function copiesOf({ copies = [] }, ranker) {
  const links = copies
    .slice(0, SHOWN_COPIES)
    .flatMap(({ id }, place) => [place ? ", " : "", link({ doc: id, by: ranker, span: "", t: "" }, "", make("bdi", {}, id))]);
  const rest = copies.length > SHOWN_COPIES ? [" and ", link({ copies: "1" }, "", `${copies.length - SHOWN_COPIES} more`)] : [];
  return copies.length ? element("div", "copies", "Also in ", ...links, ...rest) : null;
}

export function hitCard(hit, rank, move, ranker, signal) {
  const hasImage = hit.is_picture || hit.seconds !== undefined;
  const isOnlyImage = hasImage && !hit.span;
  const known = hasImage ? [] : shownFields(hit);
  const facts = element(
    "div",
    "facts",
    move,
    webLink(hit.url, "id", placeOf(hit)),
    ...known.map(([name, value]) => make("bdi", { className: "field" }, `${name}: ${value}`)),
    hit.changed ? element("span", "reason", "the file has changed since it was indexed") : null,
    link({ like: hit.id, q: "", k: "", ask: "" }, "similar", "similar"),
  );
  const shown = [];
  if (hasImage) {
    shown.push(thumbnail(hit.id, isOnlyImage ? hit.snippet : "", 320, signal, hit.seconds || null));
    shown[0].onclick = () => item.querySelector("a").click();
  }
  if (!isOnlyImage) shown.push(make("p", { className: "snippet", dir: "auto" }, marked(hit.snippet, hit.highlights)));
  const body = make("div", {}, titleLink(hit, ranker), sectionOf(hit), ...shown, facts, copiesOf(hit, ranker), why(hit));
  const item = element("li", isOnlyImage ? "picture" : "", element("span", "rank", rank), body);
  item.dataset.id = hit.id;
  return item;
}
