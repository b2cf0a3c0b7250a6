// The frame of the page, and its start.

import { chosen, go, replace } from "./address.js";
import { refusal } from "./controls.js";
import { connection, followRun, followRunList, forgetUnused, isExport, runList } from "./data.js";
import { h, mount, redraw } from "./dom.js";
import { isLive } from "./format.js";
import { press, shortcuts, showShortcuts } from "./keys.js";
import { runView } from "./run.js";
import { inGroups, needsPerson, runItems, titleOf } from "./runs.js";
import { inspector } from "./step.js";
import { banner, code, emptyState, icon, iconButton, whenLoaded } from "./widgets.js";

/** How often the clocks and bars of a live run move on. */
const TICK_MS = 250;

function switchTheme() {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
  sessionStorage.setItem("theme", dataset.theme);
}

function topBar() {
  const toggleList = () => go({ list: chosen("list") ? null : 1 });
  return h(
    "header.top",
    null,
    !isExport && h(".list-toggle", null, iconButton("menu", "All runs", toggleList)),
    h("span.brand", null, icon("logo"), "kinflow"),
    h("span.faint.cut", null, isExport ? "Exported run" : runList.value?.folder),
    iconButton("keys", "Keyboard shortcuts", showShortcuts),
    iconButton("theme", "Switch between light and dark", switchTheme),
  );
}

function connectionAlert() {
  const advice = h(
    "p",
    null,
    "This is the last state that arrived. Start ",
    code("kinflow ui"),
    " again, and open its new address.",
  );
  const title = connection.state === "lost" ? "Disconnected" : "This page has no access any more";
  return connection.state !== "open" && h(".disconnected", null, banner("error", title, advice));
}

function noRuns() {
  return emptyState(
    "No runs in this folder yet",
    "Start one, and it appears here at once: ",
    code("kinflow run SCRIPT --simulate"),
    " needs no model.",
  );
}

function page() {
  const runs = runList.value?.runs ?? [];
  const first = inGroups(runs).flatMap(([, runs]) => runs)[0];
  if (!chosen("run") && first) replace({ run: first.run_id });
  const id = chosen("run");
  const loaded = id ? followRun(id) : undefined;
  const run = loaded?.value;
  const step = run?.byNumber.get(Number(chosen("step") ?? -1));
  const waiting = runs.filter(needsPerson).length;
  document.title = `${waiting ? `(${waiting}) ` : ""}${run ? `${titleOf(run)} · ` : ""}kinflow`;
  const view = h(
    ".app",
    { class: [step && "has-step", chosen("list") && "shows-list"].filter(Boolean).join(" ") },
    topBar(),
    connectionAlert(),
    h(
      ".panes",
      null,
      !isExport && h("nav.runs", { "aria-label": "Runs" }, runList.value && runItems(runList.value)),
      h(
        "main",
        { key: id ?? "" },
        loaded ? whenLoaded(loaded, "the run", runView) : whenLoaded(runList, "the runs", noRuns),
      ),
      run && step && inspector(run, step),
    ),
    refusal(),
    shortcuts(),
  );
  forgetUnused();
  return view;
}

const theme = sessionStorage.getItem("theme");
if (theme) document.documentElement.dataset.theme = theme;
addEventListener("hashchange", redraw);
addEventListener("resize", redraw);
addEventListener("keydown", press);
setInterval(() => !isExport && runList.value?.runs.some((run) => isLive(run.status)) && redraw(), TICK_MS);
followRunList();
mount(/** @type {HTMLElement} */ (document.getElementById("root")), page);
