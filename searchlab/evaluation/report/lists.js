"use strict";
// Ranked lists side by side. Text only ever enters the page as text nodes.

function element(name, classes, ...children) {
  const made = document.createElement(name);
  made.className = classes;
  made.append(...children.filter((child) => child !== null));
  return made;
}

function movement(rank, before) {
  if (before === null) return element("span", "move new", "new");
  if (before === rank) return null;
  const [way, arrow] = before > rank ? ["up", "↑"] : ["down", "↓"];
  const mark = element("span", `move ${way}`, arrow + Math.abs(before - rank));
  mark.title = `rank ${before} in the first list`;
  return mark;
}

// A grade of undefined means that there are no judgments, and null that this hit has none.
function gradeMark(grade, isModelLabelled = false) {
  if (grade === undefined) return null;
  if (grade === null) return element("span", "grade", "unjudged");
  const words = grade > 0 ? `relevant, grade ${grade}` : "not relevant";
  return element("span", "grade", isModelLabelled ? `${words} (model-labelled)` : words);
}

// A crawled page's id is its URL. Any other scheme, such as javascript:, stays text.
function webLink(url, classes, text = url) {
  if (!/^https?:\/\//i.test(url ?? "")) return element("bdi", classes, text);
  const link = element("a", classes, element("bdi", "", text));
  return Object.assign(link, { href: url, target: "_blank", rel: "noopener noreferrer" });
}

function hitItem({ id, title, text, grade, isModelLabelled }, rank, mark) {
  const heading = element("div", "title", title || text || id);
  heading.dir = "auto";
  const facts = element("div", "facts", mark, gradeMark(grade, isModelLabelled), webLink(id, "id"));
  const item = element("li", grade > 0 ? "relevant" : "", element("span", "rank", rank ?? "–"));
  item.append(element("div", "", heading, facts));
  item.title = [title, text].filter(Boolean).join("\n\n");
  item.dataset.id = id;
  return item;
}

function lostList(lost) {
  const reasoned = (hit) => hitItem(hit, hit.rank, element("span", "reason", hit.reason));
  const summary = element("summary", "", `${lost.length} relevant missed`);
  const list = element("details", "lost", summary, element("ol", "", ...lost.map(reasoned)));
  list.open = lost.length <= 5;
  return list;
}

// Each column is {name, note, hits, lost}. A hit's `before` is its rank in the first column.
function sideBySide(columns, itemOf = hitItem) {
  const lists = columns.map(({ name, note = null, hits, lost = [] }, place) => {
    const items = hits.map((hit, row) => itemOf(hit, row + 1, movement(row + 1, hit.before), name));
    return element(
      "div",
      "list",
      element("h3", "", element("span", `ranker c${place % 8}`, name), element("span", "quiet", note)),
      items.length ? element("ol", "", ...items) : element("p", "note", "No hits."),
      lost.length ? lostList(lost) : null,
    );
  });
  const view = element("div", "lists scrolls", ...lists);
  const markSame = (event) => {
    const id = event.target.closest("[data-id]")?.dataset.id;
    for (const item of view.querySelectorAll("[data-id]")) {
      item.classList.toggle("same", item.dataset.id === id);
    }
  };
  view.addEventListener("pointerover", markSame);
  view.addEventListener("focusin", markSame);
  return view;
}
