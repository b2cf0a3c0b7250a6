/** @import { Step, Usage } from "./types.js" */

/** @param {number} number */
export const grouped = (number) => number.toLocaleString("en-US");

/** @type {(count: number, noun: string) => string} */
export const counted = (count, noun) => `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number} ms */
export function duration(ms) {
  const seconds = Math.floor(ms / 1000);
  const padded = (/** @type {number} */ part) => String(Math.floor(part)).padStart(2, "0");
  if (seconds < 1) return `${Math.max(0, Math.floor(ms))}ms`;
  if (seconds < 60) return `${seconds}.${Math.floor((ms % 1000) / 100)}s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)}m ${padded(seconds % 60)}s`;
  return `${Math.floor(seconds / 3600)}h ${padded((seconds % 3600) / 60)}m`;
}

/** @param {number} count */
export function compact(count) {
  if (count < 1000) return String(count);
  const [unit, suffix] = count < 1e6 ? [1e3, "k"] : [1e6, "M"];
  return (Math.floor((count * 10) / unit) / 10).toFixed(1) + suffix;
}

/** @param {number} amount */
export const dollars = (amount) => `$${amount.toFixed(amount > 0 && amount < 0.1 ? 4 : 2)}`;

/** @param {Usage | undefined} usage */
export const tokensOf = (usage) => (usage ? usage.input_tokens + usage.output_tokens : 0);

/**
 * Empty where nothing was spent or a price is unknown.
 * @param {Usage | undefined} usage
 */
export const cost = (usage) => (usage?.cost_usd == null ? "" : dollars(usage.cost_usd));

/**
 * The cost, or the tokens where it is unknown.
 * @param {Usage | undefined} usage
 */
export const spent = (usage) => (tokensOf(usage) ? cost(usage) || `${compact(tokensOf(usage))} tok` : "");

/** @param {Usage} usage */
export const cachedShare = (usage) =>
  usage.input_tokens ? `${Math.floor((100 * usage.cache_read_tokens) / usage.input_tokens)}%` : "";

/** @param {number} unixMs */
export function age(unixMs) {
  const minutes = Math.floor((Date.now() - unixMs) / 60_000);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes}m ago`;
  return minutes < 1440 ? `${Math.floor(minutes / 60)}h ago` : `${Math.floor(minutes / 1440)}d ago`;
}

const DATE = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

/** @param {number | string} time */
export function date(time) {
  const parsed = new Date(time);
  return Number.isNaN(parsed.getTime()) ? String(time) : DATE.format(parsed);
}

/** @param {string} status Of a run or a step. */
export const isLive = (status) => ["queued", "running", "waiting", "paused"].includes(status);

/**
 * How long a step has been out of the queue.
 * @param {Step} step
 * @param {number} now
 */
export function timeTaken(step, now) {
  if (step.status === "queued") return 0;
  return Math.max(0, (isLive(step.status) ? now : step.ended_ms) - step.started_ms);
}
