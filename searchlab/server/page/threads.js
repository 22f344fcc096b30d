// Lines from each hit of the first list to the same document in the second.

const SVG = "http://www.w3.org/2000/svg";
const HEADING = 20; // pixels from a hit's top to the middle of its title

let watcher = null;

export function drawThreads(view) {
  const [first, second] = [...view.querySelectorAll(".list")].map((list) => [...list.querySelectorAll("li")]);
  const canvas = view.appendChild(document.createElementNS(SVG, "svg"));
  canvas.classList.add("threads");
  canvas.ariaHidden = "true";
  const places = new Map(first.map((item, place) => [item.dataset.id, place]));
  const threads = second.flatMap((to, place) => {
    const before = places.get(to.dataset.id);
    if (before === undefined) return [];
    const path = canvas.appendChild(document.createElementNS(SVG, "path"));
    path.classList.add(before > place ? "up" : before < place ? "down" : "level");
    path.dataset.id = to.dataset.id;
    return [[first[before], to, path]];
  });
  watcher?.disconnect();
  watcher = new ResizeObserver(() => {
    const { x, y } = canvas.getBoundingClientRect();
    for (const [from, to, path] of threads) {
      const [left, right] = [from.getBoundingClientRect(), to.getBoundingClientRect()];
      const [x1, y1, x2, y2] = [left.right - x, left.top - y + HEADING, right.left - x, right.top - y + HEADING];
      const middle = (x1 + x2) / 2;
      path.setAttribute("d", `M${x1} ${y1}C${middle} ${y1} ${middle} ${y2} ${x2} ${y2}`);
    }
  });
  for (const part of [view, ...first, ...second]) watcher.observe(part);
}
