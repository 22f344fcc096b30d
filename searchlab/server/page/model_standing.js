// The verdict of the server's judge, if it has one. The server works it out while the user grades.

import { current } from "./address.js";
import { call } from "./api.js";
import { byId, latestOnly, make, setText } from "./dom.js";
import { showScores } from "./scores.js";

const POLL_MS = 1000;
const startRequest = latestOnly();

export function showModelStanding(standing) {
  const isLatest = startRequest();
  const { activity, error, verdict, caveats } = standing ?? {};
  byId("model").hidden = !(activity || error || verdict);
  if (!standing) return;
  setText("model-name", standing.model);
  setText("model-verdict", error ? `No verdict. ${error}` : verdict);
  setText("agreement", standing.agreement);
  showScores(byId("model-scores"), standing.scores, standing.winner);
  byId("model-caveats").replaceChildren(...caveats.map((text) => make("p", {}, text)));
  byId("model-work").hidden = !activity;
  if (!activity) return;
  setText("model-activity", `${activity.name}… You can grade meanwhile.`);
  Object.assign(byId("model-progress"), { max: activity.total || 1, value: activity.done });
  setTimeout(() => isLatest() && !byId("judge").hidden && poll(isLatest), POLL_MS);
}

async function poll(isLatest) {
  try {
    const standing = await call("judging/model", { ranker: current().pool }, { signal: isLatest.signal });
    if (isLatest()) showModelStanding(standing);
  } catch (error) {
    if (isLatest()) setText("model-activity", error.message); // The next grade asks again.
  }
}
