//! Each state of each view, at 40 and at 200 columns.

use std::time::Duration;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::card::view::{folded, live, unfolded};
use super::chat::view::{Standing, note, task, unfolded_task};
use super::panel::runs_view::{self, Selection};
use super::panel::{Cursor, agents, footer, pages};
use super::question::{Answer, Form, Question};
use super::rows::{Row, cleaned, fit, fit_name, row, wrap};
use super::terminal::Key;
use super::theme::Look;
use super::{approval, highlight};
use crate::agent::tools::{Action, Mode, PermissionRequest};
use crate::agent::{Message, Usage};
use crate::frontend::{Diagnostic, Source, Span};
use crate::harness::{ChatEvent, SubagentCall, SubagentRow, SubagentStatus};
use crate::run::{AgentDetail, Outcome, RunState};

/// Also draws the view in every cramped size, where it must fit its width and not panic.
#[track_caller]
fn snapshot(name: &str, view: impl Fn(Look) -> Vec<Row>) {
    let draw = |width, height| view(Look { width, height, spinner: "⠹" }).into_iter().map(cleaned);
    for (width, height) in (1..=24).flat_map(|width| [0, 1, 2, 5, 9].map(|height| (width, height))) {
        draw(width, height).for_each(drop);
    }
    for width in 30..=150 {
        // Only a worktree's path is left for the terminal to wrap.
        for row in draw(width, 24).filter(|row| !row.to_string().contains('⎇')) {
            assert!(row.width() <= width, "wider than {width}: {row}");
        }
    }
    let sizes = [40, 200].map(|columns| {
        let rows = draw(columns - 1, 24).map(|row| row.to_string().trim_end().to_owned() + "\n");
        format!("[{columns} columns]\n{}", rows.collect::<String>())
    });
    insta::with_settings!({
        snapshot_path => "../../tests/snapshots/ui", prepend_module_to_snapshot => false, omit_expression => true
    }, { insta::assert_snapshot!(name, sizes.join("\n")) });
}

/// A run, told as its events.
struct Story(RunState);

impl Story {
    fn begin() -> Self {
        let info = json!({
            "type": "run_started", "run_id": "1mbbambj3rj5ek", "name": "review.py", "model": "openai:gpt-5",
            "goal": "review each file of the parser", "phases": ["Scan", "Review", "Verify", "Synthesize"],
        });
        Self(RunState::default()).then(info).then(json!({"type": "phase", "title": "Scan"}))
    }

    fn then(mut self, event: Value) -> Self {
        let ms = self.0.elapsed_ms + 300;
        self.0.apply(ms, &serde_json::from_value(event).unwrap());
        self
    }

    /// `steps` names the events that follow its queueing. `text` is its activity or its cause.
    fn agent(self, label: &str, steps: &str, text: &str) -> Self {
        let agent = self.0.agents.len();
        ["queued"].into_iter().chain(steps.split_whitespace()).fold(self, |story, step| {
            story.then(json!({
                "type": format!("agent_{step}"), "agent": agent, "label": label, "line": 1, "prompt": "",
                "path": format!("parallel#0[{agent}]/agent#0"), "text": text, "cause": text, "delay_ms": 20_000,
                "usage": {"input_tokens": 3200, "output_tokens": 250},
            }))
        })
    }

    fn agents(self, count: usize, steps: &str) -> Self {
        (0..count).fold(self, |story, _| {
            let label = format!("review src/parse/part_{}.rs", story.0.agents.len());
            story.agent(&label, steps, "grep unwrap")
        })
    }

    fn mixed() -> Self {
        Self::begin()
            .agent("list files", "replayed", "")
            .then(json!({"type": "phase", "title": "Review"}))
            .agent("review lexer.rs", "started usage finished", "")
            .agent(
                "review errors.rs",
                "started failed",
                "subagent review errors.rs hit its turn cap (15 turns)",
            )
            .agent("review strings.rs", "started usage activity", "read_file src/parse/strings.rs")
            .agent("review patterns.rs", "started waiting", "HTTP 429: rate limit reached")
            .agent("review mod.rs", "", "")
            .then(json!({"type": "log", "message": "lexer.rs: 3 findings"}))
    }

    fn end(self, status: &str, more: Value) -> Self {
        let totals = self.0.totals;
        let mut event = json!({
            "type": "run_ended", "run_id": self.0.info.run_id, "status": status, "result": null, "error": null,
            "agents": {"live": totals.done + totals.failed + totals.running, "replayed": totals.replayed, "failed": totals.failed},
            "failures": self.0.failures, "worktrees": [], "usage": self.0.usage,
        });
        event.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        self.then(event)
    }

    fn outcome(&self) -> &Outcome {
        self.0.outcome.as_ref().unwrap()
    }
}

fn partial() -> Story {
    let worktree = json!({
        "type": "worktree_kept", "path": "/home/me/.local/state/kinflow/worktrees/3", "branch": "kin-wf/1mbb/3", "label": "fix",
    });
    let ending = json!({"result": "Three findings.\nAll in the lexer.", "worktrees": [worktree]});
    Story::mixed().then(worktree).end("partial", ending)
}

fn waiting() -> Story {
    let question = json!({"type": "approval_requested", "number": 1, "question": "Accept the verdict?"});
    Story::begin().agents(1, "started finished").then(question)
}

#[test]
fn live_card() {
    let many_phases = (1..=30).fold(Story::begin(), |story, round| {
        story.then(json!({"type": "phase", "title": format!("Round {round}")}))
    });
    let odd_text = Story::begin()
        .agent("日本語のファイルをひとつずつ丁寧に確認する", "started activity", "grep 🦀 全角")
        .agent("\x1b[2Jcleared\r\nand\u{202e}turned", "started failed", "\x1b]0;title\x07\u{9b}31m")
        .then(json!({"type": "log", "message": "one\ntwo\tthree\x08"}));
    for (name, story) in [
        ("card_starting", Story::begin()),
        ("card_every_status", Story::mixed()),
        ("card_six_running_six_queued", Story::begin().agents(6, "started activity").agents(6, "")),
        (
            "card_overflow",
            Story::begin()
                .agents(9, "replayed")
                .agents(20, "started finished")
                .agents(5, "started failed")
                .agents(2, "started")
                .agents(9, ""),
        ),
        ("card_waiting_for_approval", waiting()),
        ("card_many_phases", many_phases),
        ("card_wide_and_control_characters", odd_text),
    ] {
        snapshot(name, |look| live(&story.0, false, "/workflows", look));
    }
    let story = Story::mixed();
    snapshot("card_cancelling_on_a_low_screen", |look| {
        live(&story.0, true, "tab", Look { height: 8, ..look })
    });
}

#[test]
fn the_card_shows_commands_questions_cost_and_reuse() {
    let usage = json!({"input_tokens": 9000, "output_tokens": 400, "cost_usd": 0.25});
    let queued = |agent: usize, kind, label| json!({"type": "agent_queued", "agent": agent, "kind": kind, "label": label, "path": "", "line": 1});
    let started = |agent: usize, goes_on: bool| json!({"type": "agent_started", "agent": agent, "label": "", "prompt": "", "goes_on": goes_on});
    let events = [
        queued(0, "agent", "plan the fix"),
        json!({"type": "agent_replayed", "agent": 0, "label": "", "saved": usage}),
        queued(1, "command", "cargo test"),
        started(1, false),
        json!({"type": "agent_finished", "agent": 1, "label": "", "exit_code": 101}),
        queued(2, "agent", "fix"),
        started(2, true),
        json!({"type": "agent_usage", "agent": 2, "usage": usage}),
        queued(3, "agent", "write"),
        started(3, false),
        json!({"type": "agent_waiting", "agent": 3, "delay_ms": 0, "cause": "for permission"}),
        queued(4, "question", "Ship it?"),
        started(4, false),
        json!({"type": "paused", "cap": "--max-cost"}),
    ];
    let story = events.into_iter().fold(Story::begin(), Story::then);
    snapshot("card_steps_of_every_kind", |look| live(&story.0, false, "tab", look));
}

#[test]
fn a_long_wait_names_the_time_that_it_ends() {
    let limit = json!({"type": "agent_waiting", "agent": 0, "delay_ms": 7_800_000, "cause": "usage limit"});
    let story = Story::begin().agents(1, "started").then(limit);
    let rows = live(&story.0, false, "tab", Look { width: 120, height: 24, spinner: "⠹" });
    let end = jiff::Timestamp::from_second(7801).unwrap().to_zoned_datetime(jiff::tz::TimeZone::system());
    let expected = format!("waiting until {:02}:{:02} (2h 10m): usage limit", end.hour(), end.minute());
    assert!(rows.iter().any(|row| row.to_string().contains(&expected)), "{rows:?}");
}

#[test]
fn many_kept_worktrees_take_few_lines() {
    let tree = json!({"path": "/trees/1", "branch": "kin-wf/1mbb/1", "label": "fix"});
    let story = Story::begin().end("done", json!({"worktrees": vec![tree; 30]}));
    let rows = folded(&story.0, story.outcome(), 5000, Look { width: 80, height: 24, spinner: "⠹" });
    assert_eq!(rows.len(), 7);
    assert!(rows[6].to_string().contains("… and 25 more: `kinflow worktrees list 1mbb"));
}

#[test]
fn folded_card() {
    for (name, story) in [
        ("folded_done", Story::begin().agents(4, "started usage finished").end("done", json!({}))),
        ("folded_partial", partial()),
        ("folded_error", Story::begin().agents(22, "started failed").end("error", json!({}))),
        ("folded_cancelled", Story::begin().agents(2, "started").end("cancelled", json!({}))),
    ] {
        snapshot(name, |look| folded(&story.0, story.outcome(), story.0.elapsed_ms, look));
    }
    let talkative = (1..=22).fold(Story::begin(), |story, number| {
        story.then(
            json!({"type": "log", "message": format!("line {number}{}", "\nof two".repeat(number / 22))}),
        )
    });
    let story = talkative.end("done", json!({}));
    snapshot("folded_too_quick_to_read", |look| folded(&story.0, story.outcome(), 20, look));
    let story = partial();
    snapshot("unfolded", |look| unfolded(&story.0, look));
}

#[test]
fn a_failure_is_unfolded_however_many_came_before_it() {
    let story = Story::begin().agents(150, "started finished").agent("broken", "started failed", "why");
    let rows = unfolded(&story.0, Look { width: 80, height: 24, spinner: "⠹" });
    assert_eq!(rows.len(), 102);
    assert!(rows[100].to_string().contains("broken"));
    assert_eq!(rows[101].to_string().trim(), "… +51 done · /workflows shows all");
}

#[test]
fn runs_panel() {
    let error = "Traceback (most recent call last):\n  review.py:4 in main\nKeyError: 'findings'";
    let stories =
        [Story::mixed(), waiting(), partial(), Story::begin().end("error", json!({"error": error}))];
    let summaries = stories.each_ref().map(|story| story.0.summary());
    let check = |name, index: usize, is_in_agents, shows_only_failures| {
        snapshot(name, |look| {
            let mut selection = Selection { is_in_agents, shows_only_failures, ..Selection::default() };
            selection.run = Cursor::at(index);
            let listed: Vec<_> = summaries.iter().filter(|run| selection.lists(run)).collect();
            let footer = footer(None, &[("↑↓", "pick"), ("esc", "close")], look);
            runs_view::draw(&listed, Some(&stories[index].0), &mut selection, footer, 300_000, look)
        });
    };
    check("panel_running", 0, false, false);
    check("panel_waiting", 1, false, false);
    check("panel_partial_in_agents", 2, true, false);
    check("panel_error", 3, false, false);
    check("panel_failures_only", 0, true, true);
    snapshot("panel_empty", |look| {
        runs_view::draw(&[], None, &mut Selection::default(), Vec::new(), 0, Look { height: 3, ..look })
    });
}

#[test]
fn pages_of_the_panel() {
    let story = partial();
    let mut detail = AgentDetail::default();
    detail.prompt = "Review lexer.rs.\nGive one finding to a line, or say that there is none.".into();
    detail.answer = Some("line 40: \x1b[31mpanics on a lone backslash".into());
    let call = json!({"id": "1", "name": "read_file", "arguments": r#"{"path":"lexer.rs"}"#});
    let messages: Vec<Message> = serde_json::from_value(json!([
        {"role": "user", "text": detail.prompt},
        {"role": "assistant", "text": "Reading it.", "calls": [call]},
        {"role": "tool", "call_id": "1", "text": "1 use std::str;\n2 struct Lexer;", "failed": false},
        {"role": "tool", "call_id": "2", "text": "error: no such file", "failed": true},
    ]))
    .unwrap();
    snapshot("page_agent", |look| pages::agent(&story.0.agents[1], Some(&detail), &messages, look.width));
    snapshot("page_output", |look| pages::output(&story.0, look.width));
}

#[test]
fn prompts() {
    let text = "async def main():\n    # \x1b[8mhidden\u{202e}\n\treturn await agent(f\"Review {args} for bugs, one finding to a line\")\n";
    let source = Source::new("review.py", text);
    let warnings = [Diagnostic::warning("unused", Span::new(10, 14), "nothing reads this")];
    let asked = |mut rows: Vec<Row>, text, look| {
        rows.extend(Question::new(text, Form::NoByDefault).0.rows(look));
        rows
    };
    snapshot("prompt_approval", |look| {
        let rows = approval::proposal_rows(
            &source,
            &warnings,
            "src/a.rs",
            &[("depth".into(), "3".into())],
            "review.py · 1 agent",
            look.width,
        );
        asked(rows, "Run this workflow?", look)
    });
    let write = Action::Write { path: "a.txt".into(), diff: "@@ -1 +1 @@\n-one\n+two\x1b[1A\n".into() };
    let command = "cargo test --workspace --all-features -- --nocapture\nrm -r target".into();
    let command = Action::Command { command, folder: ".".into(), unconfined_because: None };
    for (name, action) in [("prompt_write", write), ("prompt_command", command)] {
        let request = PermissionRequest { agent: "fixer".into(), action };
        snapshot(name, |look| asked(approval::permission_rows(&request, look.width), "Allow it?", look));
    }
}

#[test]
fn chat() {
    let calls = [("read_file a.rs", Some(false)), ("read_file b.rs", Some(true)), ("grep TODO", None)];
    let statuses =
        [SubagentStatus::Running, SubagentStatus::Idle, SubagentStatus::Failed, SubagentStatus::Killed];
    let usage = Usage { input_tokens: 4100, output_tokens: 200, ..Usage::default() };
    let tasks = statuses.map(|status| SubagentRow {
        id: format!("agent{}", status as u8 + 1),
        profile: "explorer".into(),
        title: "Find what is left to do in the parser".into(),
        depth: 1,
        is_background: status == SubagentStatus::Idle,
        status,
        cause: (status == SubagentStatus::Failed).then(|| "hit its turn cap".into()),
        tool_calls: Vec::from(calls.map(|(line, failed)| SubagentCall {
            id: String::new(),
            line: line.into(),
            failed,
        }))
        .into(),
        last_line: "Now the comments.".into(),
        elapsed: Duration::from_secs(12),
        usage,
    });
    let standing = Standing { model: "openai:gpt-5".into(), mode: Mode::Ask, is_ultracode: true, usage };
    snapshot("chat_rows", |look| {
        let events = [
            ChatEvent::ToolCall("read_file a.rs"),
            ChatEvent::ToolFailed("error: no such file"),
            ChatEvent::Waiting { delay: Duration::from_secs(4), cause: "HTTP 429" },
            ChatEvent::Error("there is no command /nope; /help lists them"),
        ];
        let notes = events.into_iter().flat_map(|event| note(event, look));
        notes.chain(tasks.iter().map(|row| task(row, look))).chain([standing.row(1, look.width)]).collect()
    });
    snapshot("chat_task_unfolded", |look| unfolded_task(&tasks[1], look));
    snapshot("chat_agent_panel", |look| {
        agents::list(&tasks, &mut Cursor::default(), Look { height: 16, ..look })
    });
}

#[test]
fn a_question_takes_only_a_whole_answer_typed_after_it_was_shown() {
    let (mut question, _answer) = Question::new("Allow it?", Form::YesOrNo);
    let enter = |question: &mut Question, text: &str| {
        text.chars().for_each(|letter| assert_eq!(question.press(Key::Char(letter)), None));
        question.press(Key::Enter)
    };
    assert_eq!(enter(&mut question, "y"), None);
    assert!(question.is_shown_first_now());
    question.press(Key::Paste("y".into()));
    assert_eq!(
        ["", "you said", "Y", "no"].map(|text| enter(&mut question, text)),
        [None, None, Some(Answer::Yes), Some(Answer::No)]
    );
}

#[test]
fn a_choice_is_picked_by_its_text_before_its_number() {
    let form = Form::among(&["2".into(), "Ship".into(), "ship".into()]);
    let picked = |typed| form.read(typed).map(|answer| format!("{answer:?}"));
    let expected = ["2", "2", "ship", "ship", "Ship"].map(|choice| Some(format!("Text({choice:?})")));
    assert_eq!(["1", "2", "3", "ship", "SHIP"].map(picked), expected);
    assert_eq!(["", "0", "4", "y"].map(picked), [None, None, None, None]);
    let rows: Vec<_> = form.choice_rows(40).iter().map(Row::to_string).collect();
    assert_eq!(rows, ["  1. 2", "  -  Ship", "  3. ship"]);
}

#[test]
fn long_args_are_cut_in_the_approval() {
    let source = Source::new("a.py", "pass");
    for args in ["é".repeat(700_000), "x\n".repeat(700_000)] {
        let rows = approval::proposal_rows(&source, &[], &args, &[], "", 80);
        assert!(rows.len() < 50 && rows.iter().any(|row| row.to_string().ends_with("more bytes")));
    }
}

#[test]
fn totals_tell_a_dropped_branch_from_a_subagents_failure() {
    let failures =
        ["parallel#0[1]", "agent#0"].map(|path| json!({"path": path, "label": path, "cause": "why"}));
    let story = Story::begin().agents(1, "started finished").end("partial", json!({"failures": failures}));
    let rows = live(&story.0, false, "tab", Look { width: 80, height: 24, spinner: "⠹" });
    assert!(rows.iter().any(|row| row.to_string().contains("1 done · 1 dropped · 1 incomplete")));
}

#[test]
fn a_failure_stays_on_the_card_behind_a_long_queue() {
    let story = Story::begin().agent("broken", "started failed", "why").agents(6, "started").agents(50, "");
    let rows = live(&story.0, false, "tab", Look { width: 80, height: 24, spinner: "⠹" });
    assert_eq!(rows.iter().filter(|row| row.to_string().contains('◇')).count(), 8);
    assert!(rows.iter().any(|row| row.to_string().contains("broken")));
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(9), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn rows_fit_and_wrapping_loses_nothing(text in "[a-z 語🦀\u{301}\t\n\x1b]{0,60}", width in 2..30usize) {
        let whole = cleaned(row![text.clone()]).to_string();
        let wrapped = wrap(row![text.clone()], width);
        prop_assert_eq!(wrapped.iter().map(Row::to_string).collect::<String>(), whole);
        for row in wrapped.into_iter().chain([fit(row![text.clone()], width), fit_name(text.into(), width)]) {
            prop_assert!(row.width() <= width && !row.to_string().contains(char::is_control));
        }
    }

    #[test]
    fn highlighting_shows_the_whole_script(script in "[afr1é#'\"\\\\( \n]{0,40}x") {
        let rows = highlight::script_rows(&script, 1000);
        let lines: Vec<String> = rows.iter().map(|row| row.to_string().split_once("│ ").unwrap().1.into()).collect();
        prop_assert_eq!(lines.join("\n"), script);
    }
}
