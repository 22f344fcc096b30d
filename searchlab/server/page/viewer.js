// The document that the address names, over the hits.

import { addressWith, current, go } from "./address.js";
import { readDocument, showDocument } from "./documents.js";
import { byId, turns } from "./dom.js";

const dialog = byId("viewer");
const article = dialog.querySelector("article");
const takeTurn = turns();

dialog.onclose = () => {
  if (!current().doc || dialog.open) return;
  if (history.state?.isOverHits) history.back();
  else go({ doc: "", by: "" }, { replace: true });
};
dialog.onclick = (event) => {
  if (event.target === dialog) dialog.close(); // Only its backdrop is not covered.
};

export async function showViewer({ doc, q, syntax, by }) {
  const isLatest = takeTurn();
  if (!doc) return dialog.close();
  const asked = { id: doc, q: [...q].slice(0, 1000).join(""), syntax, ranker: by };
  const found = await readDocument(asked).catch((error) => {
    if (isLatest()) history.replaceState(history.state, "", addressWith({ doc: "", by: "" }));
    throw error;
  });
  if (!isLatest()) return;
  showDocument(article, found, asked);
  if (!dialog.open) dialog.showModal();
  dialog.scrollTop = 0;
  const passage = article.querySelector(".passage");
  if (passage?.getBoundingClientRect().bottom > dialog.getBoundingClientRect().bottom) {
    passage.scrollIntoView({ block: "center" });
  }
}
