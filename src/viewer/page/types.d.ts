// The documents that the server sends. `records.rs`, `text.rs` and `documents.rs` make them.

export interface Usage {
  input_tokens: number;
  output_tokens: number;
  cache_read_tokens: number;
  cost_usd: number | null;
}

export interface RunSummary {
  run_id: string;
  name: string;
  goal: string | null;
  model: string | null;
  simulated: boolean;
  resumed_from: string | null;
  started_at: number;
  status: string;
  elapsed_ms: number;
  phase: string | null;
  agents: { live: number; replayed: number; failed: number };
  usage: Usage;
  saved?: Usage;
}

export interface RunList {
  revision: number;
  folder: string;
  runs: RunSummary[];
  total: number;
  problems: string[];
}

export interface Step {
  number: number;
  kind: "agent" | "command" | "question";
  status: string;
  label: string;
  path: string;
  line: number;
  queued_ms: number;
  started_ms: number;
  ended_ms: number;
  phase?: string;
  model?: string;
  detail?: string;
  waiting_until_ms?: number;
  waits?: [number, number][];
  usage?: Usage;
  saved?: Usage;
  is_continued?: true;
  not_replayed?: string;
  exit_code?: number;
  branch?: string;
}

export interface Question {
  number: number;
  kind: "approval" | "ask" | "cap" | "permission";
  question: string;
  choices?: string[];
  agent?: number;
  context?: string;
  standing_permission?: string;
}

export interface Share {
  name: string;
  steps: number;
  usage: Usage;
}

export interface Run extends RunSummary {
  revision: number;
  is_package: boolean;
  damaged_lines: number;
  trail: { title: string; started_ms: number | null }[];
  steps: Step[];
  /** Added by the page. */
  byNumber: Map<number, Step>;
  skipped_nodes: string[];
  question: Question | null;
  paused_at: string | null;
  caps: Record<string, number | null> | null;
  costs: { by_phase: Share[]; by_model: Share[] };
  dearest: number[];
  result: Text | null;
  error: string | null;
  resume_command: string | null;
  fail_reasons: string[];
  failures: { path: string; label: string; cause: string }[];
  notices: string[];
  artifacts: string[];
  worktrees: { path: string; branch: string; label: string }[];
  log: string[];
}

/** Text, the start of an element, or the end of one. */
export type MarkdownToken = string | { tag: string; href?: string; start?: number } | null;

export interface Text {
  text: string;
  is_json?: true;
  is_decision_packet?: true;
  markdown?: MarkdownToken[];
}

export interface Script {
  /** The kind and the text of each piece of each line. */
  lines: [string, string][][];
  args: string;
  parameters: [string, string][];
  /** The source of each workflow that it calls, by name. */
  called: Record<string, string>;
}

export interface PlanStep {
  kind: string;
  line: number;
  text: string;
  steps: PlanStep[];
  title?: string | null;
  label?: string;
  /** The nodes that it waits for, each with the choice that leads here. */
  after?: [string, string | null][];
}

export interface Plan {
  steps: PlanStep[];
}

export interface Chain {
  runs: RunSummary[];
  usage: Usage;
}

export interface StepDetail {
  prompt?: Text;
  answer?: Text | null;
  raw_answer?: string | null;
  artifacts: string[];
}

export interface ToolCall {
  id: string;
  name: string;
  summary: string;
  arguments: Text;
}

export interface Message {
  role: "user" | "assistant" | "tool";
  text: Text;
  calls: ToolCall[];
  call_id?: string;
  failed?: boolean;
}

export interface TranscriptPage {
  messages: Message[];
  total: number;
}

export type Control =
  | { action: "pause" | "cancel" }
  | { action: "continue"; caps?: Record<string, string> }
  | { action: "stop" | "restart"; agent: string }
  | { action: "decide"; number: number; approved: boolean }
  | { action: "allow_for_run"; number: number }
  | { action: "answer"; number: number; text: string };

interface Summarised {
  summary: string;
}

interface Metric {
  name: string;
  value: string | number | boolean;
  unit?: string;
  source: { label: string; reference?: string };
  asOf: string;
  maturity: string;
}

export interface Packet {
  subject: { type: string; name: string; id?: string };
  objective: string;
  observations: (Summarised & { id: string; metrics: Metric[] })[];
  evaluation: Summarised & {
    inferences: (Summarised & { basedOn: string[] })[];
    guardrails: { name: string; status: string; detail: string; basedOn: string[] }[];
  };
  recommendation: Summarised & { rationale: string };
  alternatives: (Summarised & { tradeoffs: string })[];
  risks: (Summarised & { severity: string })[];
  unknowns: Summarised[];
  proposedActions: (Summarised & { rationale: string })[];
  review: { recommendedAt: string; reason: string };
}
