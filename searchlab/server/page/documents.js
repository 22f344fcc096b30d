// A document as the viewer and the judge show it.

import { call, queryString, send } from "./api.js";
import { handler, make, marked } from "./dom.js";

const PART = 20000; // characters that are shown at once
const shownWith = new WeakMap(); // each article's latest `params`

// An <img> cannot send the token, so the picture is fetched.
export function thumbnail(id, alt, size, signal, seconds) {
  const image = make("img", { alt, className: "thumbnail" });
  image.onload = () => URL.revokeObjectURL(image.src);
  send("thumbnail", { id, size, seconds }, { signal })
    .then(async (reply) => (image.src = URL.createObjectURL(await reply.blob())))
    .catch((error) => image.replaceWith(make("p", { className: "note" }, error.message)));
  return image;
}

// Nor can a <video>, so its address has a ticket, which is good for this one file.
function player({ id, title, metadata }, seconds) {
  const video = make("video", { controls: true, playsInline: true, preload: "metadata", ariaLabel: title });
  const showFrame = (cause) =>
    video.replaceWith(thumbnail(id, title, 1024, null, seconds), make("p", { className: "note" }, cause));
  video.autoplay = seconds !== undefined;
  video.onerror = () => showFrame("This video cannot be played here; open its file in a player.");
  // A browser counts from the file's first timestamp, which need not be zero.
  const start = seconds ? `#t=${seconds + (metadata.start_time ?? 0)}` : "";
  call("video/ticket", { id })
    .then(({ ticket }) => video.isConnected && (video.src = `api/video?${queryString({ id, ticket })}${start}`))
    .catch((error) => showFrame(error.message));
  return video;
}

// Or it would go on playing and loading out of sight.
export function stopVideo(article) {
  const video = article.querySelector("video");
  video?.remove();
  video?.removeAttribute("src");
  video?.load();
}

export function fields(metadata) {
  return Object.entries(metadata)
    .filter(([, value]) => value !== null && value !== "")
    .map(([name, value]) => {
      const items = [value].flat().map((item) => (typeof item === "object" ? JSON.stringify(item) : item));
      return [name, items.join(", ")];
    });
}

export function readDocument(params, signal) {
  return call("document", { ...params, size: PART }, { signal });
}

function textOf({ text, start, highlights, passage }) {
  const characters = [...text];
  const cut = (from, to) => {
    const inside = highlights.filter(([begin, end]) => begin < to && end > from);
    return marked(characters.slice(from, to).join(""), inside.map((range) => range.map((place) => place - from)));
  };
  const [opening, from, to] = [passage?.section_start, passage?.start, passage?.end].map((place = 0) =>
    Math.min(Math.max(place - start, 0), characters.length),
  );
  const found = from < to ? make("span", { className: "passage" }, cut(from, to)) : "";
  const heading = passage?.section.length ? make("span", { className: "section-start" }) : "";
  return [cut(0, opening), heading, cut(opening, from), found, cut(to, characters.length)];
}

// `params` is what `found` was read with, by which the rest of a long text is read.
// A video plays from `seconds`, if that is given.
export function showDocument(article, found, params, seconds) {
  const end = found.start + [...found.text].length;
  const pager = (label, start) => {
    const onclick = handler(async () => {
      const part = await readDocument({ ...params, start });
      if (!button.isConnected) return;
      showDocument(article, part, params, seconds);
      article.scrollIntoView();
      article.focus();
    });
    const button = make("button", { onclick }, label);
    return button;
  };
  const facts = fields(found.metadata).map(([name, value]) =>
    make("div", {}, make("dt", {}, name), make("dd", { dir: "auto" }, value)),
  );
  // Another part of the same text leaves the video as it is.
  const playing = shownWith.get(article) === params ? article.querySelector("video") : null;
  if (!playing) stopVideo(article);
  shownWith.set(article, params);
  const parts = [
    make("h2", { dir: "auto" }, marked(found.title || found.id, found.title_highlights)),
    make("dl", {}, make("div", {}, make("dt", {}, "id"), make("dd", {}, webLink(found.source, "", found.id))), ...facts),
    found.is_picture && thumbnail(found.id, found.title, 1024),
    found.is_video && (playing ?? player(found, seconds)),
    found.start > 0 && pager("Earlier text", Math.max(found.start - PART, 0)),
    make("div", { className: "text", dir: "auto" }, ...textOf(found)),
    end < found.length && pager("Later text", end),
  ];
  article.replaceChildren(...parts.filter(Boolean));
}
