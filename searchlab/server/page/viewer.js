// The document that the address names, over the hits.

import { addressWith, current, go, NO_DOCUMENT } from "./address.js";
import { readDocument, showDocument, stopVideo } from "./documents.js";
import { byId, latestOnly } from "./dom.js";

const DOUBLE_TAP = { milliseconds: 500, pixels: 12 };
const dialog = byId("viewer");
const article = dialog.querySelector("article");
const startRequest = latestOnly();

let press = null; // the latest pointerdown, anywhere
let isSecondPress = false;

function isOnBackdrop({ clientX: x, clientY: y }) {
  const { left, right, top, bottom } = dialog.getBoundingClientRect();
  return x < left || x > right || y < top || y > bottom;
}

addEventListener("pointerdown", (event) => {
  isSecondPress =
    Boolean(press) &&
    event.timeStamp - press.timeStamp < DOUBLE_TAP.milliseconds &&
    Math.hypot(event.clientX - press.clientX, event.clientY - press.clientY) < DOUBLE_TAP.pixels;
  press = event;
});

dialog.onclick = (event) => {
  if (!event.detail) return; // It came from the keyboard.
  // A double click on a hit ends on whatever the viewer has put there. Not every phone counts taps.
  if (event.detail > 1 || isSecondPress) event.preventDefault();
  // A drag that selects text can end on the backdrop, and is a click on the dialog all the same.
  else if (event.target === dialog && isOnBackdrop(press) && isOnBackdrop(event)) dialog.close();
};

dialog.onclose = () => {
  if (!dialog.open) stopVideo(article);
  if (!current().doc || dialog.open) return;
  if (history.state?.isOverHits) history.back();
  else go(NO_DOCUMENT, { replace: true });
};

// Of a passage that is taller than the screen, the first match matters most.
function reveal(passage) {
  for (const part of [passage, passage.querySelector("mark") ?? passage]) {
    const [inner, outer] = [part, dialog].map((box) => box.getBoundingClientRect());
    if (inner.top >= outer.top && inner.bottom <= outer.bottom) continue;
    part.scrollIntoView({ block: inner.height < outer.height ? "center" : "start" });
  }
}

export async function showViewer({ doc, q, like, syntax, by, span, t }) {
  const isLatest = startRequest();
  if (!doc) return dialog.close();
  const query = [...q].slice(0, 1000).join("");
  const params = { id: doc, q: query, like, syntax, ranker: by, span: span.match(/^(\d+)-(\d+)$/)?.slice(1) ?? [] };
  const found = await readDocument(params, isLatest.signal).catch((error) => {
    if (isLatest()) history.replaceState(history.state, "", addressWith(NO_DOCUMENT));
    throw error;
  });
  if (!isLatest()) return;
  showDocument(article, found, params, Math.max(Number(t) || 0, 0));
  if (!dialog.open) dialog.showModal();
  dialog.scrollTop = 0;
  const passage = article.querySelector(".passage");
  // Subtitles scroll in a box of their own, so that the video stays in sight.
  if (found.is_video) return passage?.parentNode.scrollTo(0, passage.offsetTop - 8);
  // The section's heading goes to the top, unless that would leave the passage out of sight.
  article.querySelector(".section-start")?.scrollIntoView({ block: "start" });
  if (passage) reveal(passage);
}
