// Why a hit has its score: each stage's and each word's share.

import { make } from "./dom.js";

function rowsOf(part, scale, depth = 0) {
  const bar = element("span", part.share < 0 ? "bar down" : "bar");
  bar.style.width = `${Math.min(Math.abs(part.share) / scale, 1) * 100}%`;
  const [share, score] = [part.share, part.score].map((figure) => figure.toFixed(3));
  const note = [score !== share && `${score} on its own scale`, part.note].filter(Boolean).join("; ");
  const row = element(
    "div",
    "part",
    make("bdi", { className: "name" }, part.name),
    element("span", "track", bar),
    element("span", "share", share),
    note ? element("span", "quiet", note) : null,
  );
  row.style.setProperty("--depth", depth);
  // The parts add up to its own score, and their bars to its bar.
  const inner = scale * Math.abs(part.score / part.share) || Infinity;
  return [row, ...part.parts.flatMap((each) => rowsOf(each, inner, depth + 1))];
}

export function why({ score, explanation }) {
  const parts = element("div", "parts");
  const details = element("details", "why", make("summary", {}, `score ${score.toFixed(3)}`), parts);
  details.ontoggle = () => {
    if (!details.open) return;
    parts.replaceChildren(...rowsOf(explanation, Math.abs(explanation.share) || 1));
    if (getComputedStyle(parts).position !== "absolute") return;
    // On a phone it lies across both lists, where two would cover each other.
    for (const other of document.querySelectorAll(".why[open]")) other.open = other === details;
  };
  return details;
}
