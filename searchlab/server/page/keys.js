// Moving through the hits by keyboard.

import { byId } from "./dom.js";

const STEPS = { j: 1, k: -1, ArrowDown: 1, ArrowUp: -1 };
const [q, results, more] = ["q", "results", "more"].map(byId);

// It says whether it has used the key.
export function onSearchKey(key) {
  if (key === "/") {
    q.focus();
    q.select();
    return true;
  }
  const hits = [...results.querySelectorAll("a.open")];
  const stops = [q, ...hits, ...(more.hidden ? [] : [more])];
  const focused = document.activeElement;
  const place = stops.indexOf(focused.closest("#results li")?.querySelector("a.open") ?? focused);
  const isArrow = key.startsWith("Arrow");
  if (!STEPS[key] || !hits.length || (isArrow && (place < 0 || (focused === q && STEPS[key] < 0)))) return false;
  // Only an arrow leads back to the query, where one `k` too many would be typed.
  const next = stops[Math.min(Math.max(place + STEPS[key], isArrow ? 0 : 1), stops.length - 1)];
  next.focus({ preventScroll: true });
  (next.closest("li") ?? next).scrollIntoView({ block: "nearest" });
  return true;
}

// Call it before the hits are replaced, and what it returns after, so that the focus is not lost.
export function keepFocus() {
  const focused = document.activeElement;
  const count = results.querySelectorAll(".list:first-child li").length;
  const id = focused.closest("#results li")?.dataset.id;
  return () => {
    if (focused !== more && focused.isConnected) return;
    const hits = [...results.querySelectorAll("li")];
    const hit = focused === more ? (hits[count] ?? hits.at(-1)) : hits.find((item) => item.dataset.id === id);
    ((hit ?? hits[0])?.querySelector("a.open") ?? q).focus({ preventScroll: true });
  };
}
