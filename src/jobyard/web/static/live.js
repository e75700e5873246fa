// Keeps a page up to date by morphing it, which leaves focus, selection and scrolling as they were.
"use strict";

const live = () => document.getElementById("live");
const away = document.getElementById("away");
let timer;
let heard = new Date();

function refreshLater() {
  clearTimeout(timer);
  const seconds = live().dataset.seconds;
  if (seconds && !document.hidden) timer = setTimeout(() => htmx.trigger(live(), "refresh"), 1000 * seconds);
}

function showAway(reason) {
  away.hidden = !reason || live().querySelector(".notice") !== null;
  away.textContent = reason && `${reason} · This page is as it was at ${heard.toLocaleTimeString()}.`;
  document.body.classList.toggle("stale", !away.hidden);
}

Object.assign(Idiomorph.defaults.callbacks, {
  beforeAttributeUpdated: (name) => name !== "open",
  // What the reader or a script fills in takes only its data from the server.
  beforeNodeMorphed(old, fresh) {
    if (!old.hasAttribute?.("data-keep")) return true;
    Object.assign(old.dataset, fresh.dataset);
    return false;
  },
});

document.addEventListener("htmx:afterRequest", ({ detail: { xhr } }) => {
  if (xhr.status === 200) heard = new Date();
  showAway(xhr.status === 200 ? "" : xhr.responseText || "The dashboard does not answer. Has it, or its tunnel, ended?");
  refreshLater();
});
document.addEventListener("visibilitychange", () => (document.hidden ? clearTimeout(timer) : htmx.trigger(live(), "refresh")));
document.addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

const outcome = document.getElementById("outcome");
if (outcome) {
  history.replaceState(null, "", live().getAttribute("hx-get"));
  setTimeout(() => outcome.remove(), 8000);
}
refreshLater();
