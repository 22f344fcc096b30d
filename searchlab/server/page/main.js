// Show the view that the address names, and give it the keys.

import { current, currentPicture, leadTo, NO_DOCUMENT } from "./address.js";
import { call } from "./api.js";
import { showControls, showOffer } from "./controls.js";
import { byId, handler, plural } from "./dom.js";
import { onJudgeKey, showJudge } from "./judge.js";
import { onSearchKey } from "./keys.js";
import { isShown, leaveSearch, showSearch } from "./search.js";
import { showViewer } from "./viewer.js";

let info = null;

const currentState = () => ({ ...current(), picture: currentPicture() });

async function latestInfo() {
  info = await call("info");
  const name = info.index.path.split("/").pop();
  byId("about").textContent = `${name} · ${plural(info.index.documents, "document")}`;
  showOffer(info);
  return info;
}

const show = handler(async (event) => {
  const { again, isNew } = event?.detail ?? {};
  const isFirst = !info;
  if (isFirst) await latestInfo();
  const state = currentState();
  const view = state.view === "judge" ? "judge" : "search";
  for (const name of ["search", "judge"]) {
    byId(name).hidden = name !== view;
    const tab = leadTo(byId(`to-${name}`), { view: name === "judge" && name, ...NO_DOCUMENT });
    tab.ariaCurrent = name === view ? "page" : null;
  }
  document.title = [view === "judge" ? "Judge" : state.q, "searchlab"].filter(Boolean).join(" · ");
  const showing = [showViewer(state)];
  if (view === "judge") {
    leaveSearch();
    showing.push(isFirst ? showJudge(state, info) : latestInfo().then((latest) => showJudge(state, latest)));
  } else if (again || !isShown(state)) {
    showControls(state);
    showOffer(info);
    showing.push(showSearch(state, latestInfo, isNew));
  }
  await Promise.all(showing);
});

// The user is back, perhaps from running `index` or `embed`. A server that is away is told of when
// it is next needed.
async function catchUp() {
  if (!info || document.hidden) return;
  const before = info.index.default_ranker;
  await latestInfo().catch(() => {});
  const state = currentState();
  const isMislabelled = info.index.default_ranker !== before && !state.ranker.length && isShown(state);
  if (isMislabelled) handler(showSearch)(state, latestInfo, false);
}

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  const isToHits = event.key === "ArrowDown" && event.target.id === "q" && !event.isComposing;
  if (event.target.matches("input:not([type=checkbox]), textarea, select") && !isToHits) return;
  const onKey = current().view === "judge" ? onJudgeKey : onSearchKey;
  if (onKey(event.key, event.repeat)) event.preventDefault();
});
addEventListener("popstate", show);
addEventListener("moved", show);
addEventListener("focus", catchUp);
document.addEventListener("visibilitychange", catchUp);
show();
