// A unified diff, with one fold for each file.

import { cached, h } from "./dom.js";
import { emptyState, fold, paged } from "./widgets.js";

const LONGEST_LINE = 2000;
const FILES_OPEN_AT_FIRST = 5;

/** @typedef {{ kind: string, number: number | null, text: string }} Line */

const filesOf = cached((/** @type {string} */ diff) => {
  /** @type {{ name: string, lines: Line[], added: number, removed: number }[]} */
  const files = [];
  let number = /** @type {number | null} */ (null);
  for (const text of diff.replace(/\n$/, "").split("\n")) {
    const file = files.at(-1);
    if (text.startsWith("diff --git ")) {
      files.push({ name: text.replace(/^.* "?b\/|"$/g, ""), lines: [], added: 0, removed: 0 });
      number = null;
    } else if (text.startsWith("@@")) {
      number = Number(/\+(\d+)/.exec(text)?.[1]);
      file?.lines.push({ kind: "hunk", number: null, text });
    } else if (file && number !== null) {
      const kind = { "+": "added", "-": "removed", "\\": "hunk" }[text[0]] ?? "kept";
      if (kind === "added" || kind === "removed") file[kind] += 1;
      file.lines.push({ kind, number: kind === "added" || kind === "kept" ? number++ : null, text });
    } else if (/^(Binary|GIT binary|new|deleted|rename|old mode)/.test(text)) {
      file?.lines.push({ kind: "hunk", number: null, text });
    }
  }
  return files;
});

/** @param {Line} line */
function diffLine({ kind, number, text }) {
  const shown = text.length > LONGEST_LINE ? `${text.slice(0, LONGEST_LINE)}…` : text;
  return h(".diff-line", { class: kind }, h("span.number", null, number), h("span", null, shown));
}

/**
 * @param {string} key
 * @param {string} text
 */
export function diff(key, text) {
  const files = filesOf(text);
  if (files.length === 0) return emptyState("No changes", "The worktree is as it was when it was made.");
  return paged(key, files, 100, ({ name, lines, added, removed }, index) => {
    const summary = [
      h("strong.cut", null, name),
      h("span", { "data-status": "done" }, `+${added}`),
      h("span", { "data-status": "failed" }, `−${removed}`),
    ];
    const body = () => paged(`${key}/${name}`, lines, 400, diffLine);
    return h(".diff-file", null, fold(`${key}/${name}`, summary, body, index < FILES_OPEN_AT_FIRST));
  });
}
