// One hit, and why it has its score.

import { link } from "./address.js";
import { fields, thumbnail } from "./documents.js";
import { make, marked } from "./dom.js";

const SHOWN_FIELDS = 4;

function explained(part, scale, depth = 0) {
  const bar = element("span", part.share < 0 ? "bar down" : "bar");
  bar.style.width = `${Math.min(Math.abs(part.share) / scale, 1) * 100}%`;
  const own = part.score === part.share ? "" : `own score ${part.score.toFixed(3)}`;
  const note = element("span", "quiet", [own, part.note].filter(Boolean).join("; "));
  const name = element("span", "name", make("bdi", {}, part.name), " ", note);
  name.style.paddingLeft = `${depth}em`;
  const share = element("span", "share", part.share.toFixed(3));
  // The parts add up to its own score, and their bars to its bar.
  const inner = scale * Math.abs(part.score / part.share) || Infinity;
  return [
    element("div", "part", name, element("span", "track", bar), share),
    ...part.parts.flatMap((each) => explained(each, inner, depth + 1)),
  ];
}

function why({ score, explanation }) {
  const details = element("details", "why", make("summary", {}, `score ${score.toFixed(3)}`));
  const fill = () => details.append(...explained(explanation, Math.abs(explanation.share) || 1));
  details.addEventListener("toggle", fill, { once: true });
  return details;
}

export function placeOf({ id, line, page }) {
  return id + (line ? `:${line}` : page ? `, page ${page}` : "");
}

export function titleLink(hit, ranker) {
  const title = link({ doc: hit.id, by: ranker }, "open", hit.title || hit.id);
  return make("div", { className: "heading", dir: "auto" }, title);
}

export function hitCard(hit, rank, move, ranker) {
  const known = hit.is_picture ? [] : fields(hit.metadata).slice(0, SHOWN_FIELDS);
  const facts = element(
    "div",
    "facts",
    move,
    make("bdi", { className: "id" }, placeOf(hit)),
    ...known.map(([name, value]) => make("bdi", { className: "field" }, `${name}: ${value}`)),
    hit.changed ? element("span", "reason", "the file has changed since it was indexed") : null,
    link({ like: hit.id, q: "", k: "", ask: "" }, "similar", "similar"),
  );
  const shown = hit.is_picture
    ? thumbnail(hit.id, hit.snippet, 320)
    : make("p", { className: "snippet", dir: "auto" }, marked(hit.snippet, hit.highlights));
  if (hit.is_picture) shown.onclick = () => item.querySelector("a").click();
  const body = make("div", {}, titleLink(hit, ranker), shown, facts, why(hit));
  const item = element("li", hit.is_picture ? "picture" : "", element("span", "rank", rank), body);
  item.dataset.id = hit.id;
  return item;
}
