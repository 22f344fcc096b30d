// The report's list of queries: filter it, sort it, and open one for its lists.

const data = JSON.parse(document.getElementById("data").textContent);
const PAGE = 20;

function columnsOf(query) {
  const hit = (number, grade) => {
    const [id, title, text] = data.documents[number];
    return { id, title, text, grade: data.metric ? grade : undefined };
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
  row.addEventListener("toggle", () => row.append(sideBySide(columnsOf(query))), { once: true });
  return row;
}

// Each order is a name, and a key of which the lowest comes first.
const orders = [];
if (data.metric) {
  const scores = (query) => query.lists.map((list) => list.score);
  orders.push(["Largest differences", (q) => Math.min(...scores(q)) - Math.max(...scores(q))]);
  data.rankers.slice(1).forEach((name, place) => {
    const gain = (query) => scores(query)[place + 1] - scores(query)[0];
    orders.push([`Where ${name} gains most`, (query) => -gain(query)]);
    orders.push([`Where ${name} loses most`, gain]);
  });
  orders.push(["Hardest for all", (query) => Math.max(...scores(query))]);
}
orders.push(["Least alike", (query) => query.agreement], ["As given", () => 0]);

const filter = Object.assign(element("input", ""), {
  type: "search",
  placeholder: "Filter by words or id",
  ariaLabel: "Filter the queries",
});
const order = element("select", "", ...orders.map(([name]) => element("option", "", name)));
order.ariaLabel = "Order of the queries";
const rows = element("div", "");
const more = element("button", "");
const made = new Map();
let limit = PAGE;

function show(pinned = null) {
  const [wanted, key] = [filter.value.toLowerCase(), orders[order.selectedIndex][1]];
  const matching = [...data.queries.entries()]
    .filter(([, query]) => `${query.id} ${query.text}`.toLowerCase().includes(wanted))
    .sort(([, one], [, other]) => key(one) - key(other))
    .map(([number]) => number);
  const shown = matching.slice(0, limit);
  if (pinned !== null && !shown.includes(pinned)) shown.unshift(pinned);
  for (const number of shown.filter((own) => !made.has(own))) {
    made.set(number, rowOf(data.queries[number], number));
  }
  rows.replaceChildren(...shown.map((number) => made.get(number)));
  if (!shown.length) rows.append(element("p", "note", "No query matches."));
  more.hidden = matching.length <= limit;
  more.textContent = `Show more of the ${matching.length.toLocaleString("en")}`;
}

function follow() {
  const number = Number(/^#query-(\d+)$/.exec(location.hash)?.[1]);
  if (!data.queries[number]) return false;
  show(number);
  made.get(number).open = true;
  made.get(number).scrollIntoView();
  return true;
}

for (const control of [filter, order]) {
  control.addEventListener("input", () => {
    limit = PAGE;
    show();
  });
}
more.addEventListener("click", () => {
  limit *= 5;
  show();
});
window.addEventListener("hashchange", follow);
document.getElementById("queries").append(element("div", "controls", filter, order), rows, more);
if (!follow()) {
  show();
  rows.firstChild.open = true;
}
