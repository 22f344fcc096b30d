// The verdict so far, and the rankers that it is about. The index keeps the choice for every tab.

import { current, go } from "./address.js";
import { call, send } from "./api.js";
import { byId, make, plural, setText, showFailure } from "./dom.js";
import { showModelStanding } from "./model_standing.js";
import { showScores } from "./scores.js";

const boxes = byId("pooled");
let offered = [];
let choosing = Promise.resolve(); // Choices reach the server in the order in which they were made.
let unsaved = 0;
let saves = 0;

const saveRankers = (rankers) => send("judging/rankers", {}, { method: "PUT", body: { rankers } });

function showRankers(pooled) {
  const names = [...new Set([...offered, ...pooled])];
  if (String(names) !== boxes.dataset.names) {
    const box = (value) => make("label", {}, make("input", { type: "checkbox", value }), value);
    boxes.replaceChildren(...names.map(box));
    boxes.dataset.names = String(names);
  }
  for (const input of boxes.querySelectorAll("input")) {
    input.checked = pooled.includes(input.value);
    input.disabled = input.checked && pooled.length === 1;
  }
}

// A reply that was asked for before the latest tick had been saved would take that tick back.
async function askAndTick(request, rankersOf) {
  const seen = saves;
  const reply = await call(...request);
  if (!unsaved && seen === saves) showRankers(rankersOf(reply));
  return reply;
}

export function nextTurn(signal) {
  return askAndTick(["judging/next", { ranker: current().pool }, { signal }], (turn) => turn.standing.rankers);
}

// They show before the first pools are searched, and also if that fails.
export async function offerRankers(names) {
  offered = names;
  const { pool } = current();
  if (pool.length) showRankers(pool);
  else await askAndTick(["judging/rankers"], (reply) => reply.rankers);
}

// Rankers that the address names become the index's once they are graded for.
export async function adoptRankers() {
  const { pool } = current();
  if (!pool.length) return;
  await saveRankers(pool);
  const address = new URL(location);
  address.searchParams.delete("pool");
  history.replaceState(history.state, "", address);
}

export function showStanding({ standing, command }) {
  const { graded, queries, queries_settled: settled, disputed_left: disputed, pool_left: left } = standing;
  const searched = queries - standing.queries_unpooled;
  byId("outcome").classList.toggle("won", Boolean(standing.winner));
  for (const id of ["verdict", "progress", "standing"]) byId(id).hidden = !queries;
  for (const id of ["verdict", "advice", "lead", "outlook"]) setText(id, standing[id]);
  showScores(byId("scores"), standing.scores, standing.leader);
  Object.assign(byId("progress"), { max: queries || 1, value: settled });
  byId("standing").textContent =
    `${plural(graded, "grade")}; ${settled} of ${plural(queries, "query", "queries")} settled. ` +
    `The rankers disagree on ${disputed} of the ${plural(left, "hit")} left` +
    (searched < queries ? ` in the ${plural(searched, "query", "queries")} searched so far.` : ".");
  byId("command").textContent = command;
  showModelStanding(standing.judge);
}

boxes.onchange = () => {
  const rankers = [...boxes.querySelectorAll(":checked")].map((input) => input.value);
  unsaved++;
  choosing = choosing.then(async () => {
    const failure = await saveRankers(rankers).then(() => null, (error) => error);
    saves++;
    if (!--unsaved) go({ pool: [] }, { replace: true });
    if (failure) showFailure(failure);
  });
};
