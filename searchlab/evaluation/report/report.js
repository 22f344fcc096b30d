// The report's list of queries: filter it, sort it, and open one for its lists.

const data = JSON.parse(document.getElementById("data").textContent);
const PAGE = 20;
const TIE = 1e-9;
const LIST_WIDTH = 210; // the fewest pixels for a list, unless there are only two

function columnsOf(query) {
  const hit = (number, grade) => {
    const [id, title, text] = data.documents[number];
    const isModelLabelled = query.modelLabelled?.includes(number);
    return { id, title, text, grade: data.metric ? grade : undefined, isModelLabelled };
  };
  return query.lists.map((list, place) => ({
    name: data.rankers[place],
    note: data.metric ? list.score.toFixed(3) : "",
    hits: list.hits.map(([number, grade, before]) => ({ ...hit(number, grade), before })),
    lost: list.lost.map(([number, grade, rank, reason]) => ({ ...hit(number, grade), rank, reason })),
  }));
}

function figuresOf(query) {
  if (!data.metric) {
    return query.agreement === null ? [] : [`${Math.round(100 * query.agreement)}% alike`];
  }
  return query.lists.map((list, place) => {
    const score = element("span", `ranker c${place % 8}`, list.score.toFixed(2));
    score.title = `${data.metric} of ${data.rankers[place]}`;
    return score;
  });
}

function rowOf(query, number) {
  const text = element("span", "text", query.text);
  text.dir = "auto";
  const figures = element("span", "scores", ...figuresOf(query));
  const summary = element("summary", "", element("span", "id", query.id), text, figures);
  const row = element("details", "query", summary);
  row.id = `query-${number}`;
  row.dataset.number = number;
  row.addEventListener("toggle", () => row.open && unfold(row));
  return row;
}

function unfold(row) {
  row.open = true;
  if (!row.querySelector(".lists")) row.append(sideBySide(columnsOf(data.queries[row.dataset.number])));
  pair();
}

// An order has a `key` of which the lowest comes first. One of a ranker's gains or losses lists
// only those, and says `none` if it has none.
const orders = [];
if (data.metric) {
  const scores = (query) => query.lists.map((list) => list.score);
  orders.push({ name: "Largest differences", key: (q) => Math.min(...scores(q)) - Math.max(...scores(q)) });
  for (const [place, ranker] of [...data.rankers.entries()].slice(1)) {
    for (const [outcome, verb, sign] of [["won", "gains", 1], ["lost", "loses", -1]]) {
      const key = (query) => sign * (scores(query)[0] - scores(query)[place]);
      const none = `${ranker} ${verb} on no query.`;
      orders.push({ name: `Where ${ranker} ${verb} most`, hash: `#${outcome}-${place}`, place, key, none });
    }
  }
  orders.push({ name: "Hardest for all", key: (query) => Math.max(...scores(query)) });
}
orders.push({ name: "Least alike", key: (query) => query.agreement }, { name: "As given", key: () => 0 });

const filter = Object.assign(element("input", ""), {
  type: "search",
  placeholder: "Filter by words or id",
  ariaLabel: "Filter the queries",
});
const order = element("select", "", ...orders.map(({ name }) => element("option", "", name)));
order.ariaLabel = "Order of the queries";
const beside = element("select", "", ...data.rankers.slice(1).map((name) => element("option", "", name)));
const pairing = element("label", "pairing", element("span", "ranker c0", data.rankers[0]), " beside ", beside);
const section = document.getElementById("queries");
const rows = element("div", "");
const more = element("button", "");
const made = new Map();
let limit = PAGE;

// Where all the lists do not fit, the baseline stands beside one other.
function pair() {
  pairing.hidden = data.rankers.length <= Math.max(section.clientWidth / LIST_WIDTH, 2);
  for (const parent of rows.querySelectorAll(".lists, .scores:has(.ranker)")) {
    for (const [place, part] of [...parent.children].entries()) {
      part.hidden = !pairing.hidden && place !== 0 && place !== beside.selectedIndex + 1;
    }
  }
}

function show(pinned = null) {
  const [wanted, { key, none }] = [filter.value.toLowerCase(), orders[order.selectedIndex]];
  const listed = [...data.queries.entries()].filter(([, query]) => !none || key(query) < -TIE);
  const matching = listed
    .filter(([, query]) => `${query.id} ${query.text}`.toLowerCase().includes(wanted))
    .sort(([, one], [, other]) => key(one) - key(other))
    .map(([number]) => number);
  const shown = matching.slice(0, limit);
  if (pinned !== null && !shown.includes(pinned)) shown.unshift(pinned);
  for (const number of shown.filter((number) => !made.has(number))) {
    made.set(number, rowOf(data.queries[number], number));
  }
  rows.replaceChildren(...shown.map((number) => made.get(number)));
  if (!shown.length) rows.append(element("p", "note", (!listed.length && none) || "No query matches."));
  more.hidden = matching.length <= limit;
  more.textContent = `Show more of the ${matching.length.toLocaleString("en")}`;
  pair();
}

function showFromTheTop() {
  limit = PAGE;
  show();
}

function reorder() {
  const { place } = orders[order.selectedIndex];
  if (place) beside.selectedIndex = place - 1;
  showFromTheTop();
}

// A link names a query and a ranker, or a ranker's gains or losses.
function follow(hash) {
  const [, number, place = 1] = /^#query-(\d+)(?:-(\d+))?$/.exec(hash)?.map((part) => part && Number(part)) ?? [];
  const named = orders.findIndex((each) => each.hash === hash);
  if (named >= 0) {
    [order.selectedIndex, filter.value] = [named, ""];
    reorder();
    section.scrollIntoView();
  } else if (data.queries[number]) {
    if (data.rankers[place]) beside.selectedIndex = Math.max(place - 1, 0);
    show(number);
    unfold(made.get(number));
    made.get(number).scrollIntoView();
  } else {
    return false;
  }
  return true;
}

filter.addEventListener("input", showFromTheTop);
order.addEventListener("input", reorder);
beside.addEventListener("input", pair);
more.addEventListener("click", () => {
  limit *= 5;
  show();
});
window.addEventListener("resize", pair);
window.addEventListener("hashchange", () => follow(location.hash));
document.addEventListener("click", (event) => {
  // Choosing the same bar again changes no address.
  if (event.target.closest("a")?.getAttribute("href") === location.hash) follow(location.hash);
});
section.append(element("div", "controls", filter, order), pairing, rows, more);
if (!follow(location.hash)) {
  show();
  if (made.size) unfold(rows.firstChild);
}
