// Show the view that the address names, and give it the keys.

import { current, currentPicture, leadTo } from "./address.js";
import { call } from "./api.js";
import { byId, handler, plural, showFailure } from "./dom.js";
import { onJudgeKey, showJudge } from "./judge.js";
import { onSearchKey, showSearch } from "./search.js";
import { showViewer } from "./viewer.js";

let info = null;

function showInfo(latest) {
  info = latest;
  const name = info.index.path.split("/").pop();
  byId("about").textContent = `${name} · ${plural(info.index.documents, "document")}`;
}

const show = handler(async (event) => {
  const again = event?.detail?.again;
  if (!info) showInfo(await call("info"));
  else if (again) call("info").then(showInfo, showFailure);
  const state = { ...current(), picture: currentPicture() };
  const view = state.view === "judge" ? "judge" : "search";
  for (const name of ["search", "judge"]) {
    byId(name).hidden = name !== view;
    const tab = leadTo(byId(`to-${name}`), { view: name === "judge" && name, doc: "", by: "" });
    tab.ariaCurrent = name === view ? "page" : null;
  }
  document.title = [view === "judge" ? "Judge" : state.q, "searchlab"].filter(Boolean).join(" · ");
  await Promise.all([(view === "judge" ? showJudge : showSearch)(state, info, again), showViewer(state)]);
});

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  if (event.target.matches("input:not([type=checkbox]), textarea, select")) {
    const hit = event.key === "ArrowDown" && event.target.id === "q" && !event.isComposing;
    if (hit && onSearchKey("j")) event.preventDefault();
    return;
  }
  const onKey = current().view === "judge" ? onJudgeKey : onSearchKey;
  if (onKey(event.key, event.repeat)) event.preventDefault();
});
addEventListener("popstate", show);
addEventListener("moved", show);
show();
