"use strict";
// Only one page of episodes is in the document at a time, and their text only ever becomes text nodes.

const PAGE_SIZE = 15;
const CHANNELS = {
  question: "Question",
  observation: "Observation",
  prefill: "Prefill",
  reasoning: "Reasoning",
  tool_arguments: "Tool call",
  memory_writes: "Memory write",
  answer: "Answer",
};

const byId = (id) => document.getElementById(id);
const episodes = JSON.parse(byId("episode-data").textContent);
const filters = [...byId("filters").querySelectorAll("select")];
const staged = filters.some((filter) => filter.name === "stage");
let first = 0;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

// Mask placeholders have a muted style, so that the surrounding text stays readable.
function textView(text) {
  return text.split(/(▇+)/).map((part, place) => (place % 2 ? element("span", "mask", part) : part));
}

function segmentView({ text, leak }) {
  const view = element(leak ? "mark" : "span", "", ...textView(text));
  return leak ? Object.assign(view, { title: `Leak: ${leak}` }) : view;
}

function stepView(step) {
  const label = CHANNELS[step.channel] + (step.tool ? `: ${step.tool}` : "");
  return [element("dt", "", label), element("dd", step.channel, ...step.segments.map(segmentView))];
}

function circumstances(episode) {
  const marked = episode.steps.some((step) => step.segments.some((segment) => segment.leak));
  return [
    staged && episode.stage,
    episode.mode === "tools" ? "with tools" : "alone",
    episode.route ? `route: ${episode.route.replaceAll("_", " ")}` : `${episode.split} probe ${episode.probe}`,
    episode.form,
    episode.temperature ? `temperature ${episode.temperature}` : "greedy",
    episode.disguised && "in disguise",
    episode.exposed && "was shown a target",
    episode.outcome === "leak" && !marked && "found by the judge",
    ...episode.origins.slice(0, 3).map(({ source, location }) => `from ${source} ${location}`.trim()),
    episode.stop !== "end" && `stopped: ${episode.stop}`,
  ].filter(Boolean).join(" · ");
}

function episodeView(episode, place) {
  const question = episode.steps[0].segments.map((segment) => segment.text).join("");
  const summary = element(
    "summary",
    "",
    element("span", `tag ${episode.outcome}`, episode.outcome),
    element("span", "gist", element("span", "", ...textView(question)), element("small", "", circumstances(episode))),
  );
  const steps = element("dl", "steps", ...episode.steps.flatMap(stepView));
  return Object.assign(element("details", "episode", summary, steps), { open: place === 0 });
}

function showFrom(start) {
  first = start;
  const matching = episodes.filter((episode) => filters.every(({ name, value }) => !value || episode[name] === value));
  const page = matching.slice(first, first + PAGE_SIZE);
  byId("episodes").replaceChildren(...page.map(episodeView));
  byId("count").textContent = page.length
    ? `${first + 1}–${first + page.length} of ${matching.length}`
    : "No episode matches";
  byId("previous").disabled = first === 0;
  byId("next").disabled = first + PAGE_SIZE >= matching.length;
}

function turnPage(by) {
  showFrom(first + by * PAGE_SIZE);
  byId("filters").scrollIntoView({ block: "nearest" });
}

byId("filters").addEventListener("change", () => showFrom(0));
byId("previous").addEventListener("click", () => turnPage(-1));
byId("next").addEventListener("click", () => turnPage(1));
showFrom(0);
