// The rankers' scores as bars from 0 to 1. They keep their order, so that no row jumps.

import { make } from "./dom.js";

export function showScores(list, scores, leader) {
  const row = ([ranker, score]) => {
    const bar = make("span", { className: "bar" });
    bar.style.width = `${100 * score}%`;
    const className = ranker === leader ? "leads" : "";
    return make("li", { className }, make("bdi", {}, ranker), " ", bar, make("span", {}, score.toFixed(3)));
  };
  list.replaceChildren(...Object.entries(scores).map(row));
}
