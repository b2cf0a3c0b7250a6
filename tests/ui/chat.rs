use rustix::process::Signal;
use serde_json::json;

use crate::card::HELD;
use crate::common::script;
use crate::terminal::{Terminal, call};

fn chat() -> Terminal {
    let terminal = Terminal::new(120, 50);
    terminal.enter("k chat $model");
    at_prompt(&terminal);
    terminal
}

#[track_caller]
fn at_prompt(terminal: &Terminal) -> String {
    terminal.wait_until("an empty prompt", |text| text.trim_end().lines().nth_back(1) == Some("›"))
}

fn task(prompt: &str, is_background: bool) -> String {
    call("task", json!({"prompt": prompt, "subagent_type": "general", "run_in_background": is_background}))
}

#[test]
fn replies_history_completion_and_the_badge() {
    let terminal = chat();
    terminal.enter("hello");
    terminal.wait_for("› hello\nre: hello\n");
    at_prompt(&terminal);
    terminal.press("Up BSpace Enter");
    terminal.wait_for("re: hell\n");
    at_prompt(&terminal);
    terminal.press("/ul Tab Enter");
    terminal.wait_for_row(&["⬡ ultracode", "openai:mock", "220 tokens"]);
    assert_eq!(at_prompt(&terminal).matches("ask mode").count(), 1);
    terminal.press("C-d");
    terminal.wait_for_exit(0);
}

#[test]
fn escape_stops_a_turn_and_what_was_typed_is_kept() {
    let terminal = chat();
    terminal.enter("hold");
    terminal.wait_for("▸ grep needle");
    terminal.press("next");
    terminal.wait_for("› next");
    terminal.press("Escape");
    terminal.wait_until("the draft", |text| text.contains("interrupted\n\n› next\n"));
    terminal.press("Enter");
    terminal.wait_for("re: next");
}

#[test]
fn a_line_entered_during_a_turn_is_sent_after_it() {
    let terminal = chat();
    terminal.enter("hold");
    terminal.wait_for("▸ grep needle");
    terminal.enter("queued");
    terminal.wait_for("› queued");
    terminal.release();
    terminal.wait_for("released\n\n› queued\nre: queued");
}

#[test]
fn a_task_is_one_row_and_the_panel_reads_kills_and_dismisses_it() {
    let terminal = chat();
    terminal.enter(&task("hold on", false));
    terminal.wait_for("⬡ task ▸ grep needle · 1 call");
    terminal.press("C-o");
    terminal.wait_for("✓ grep needle");
    terminal.press("o");
    terminal.wait_for("› hold on");
    terminal.press("q x");
    terminal.wait_for_row(&["agent1", "killed"]);
    terminal.press("x");
    terminal.wait_for("0 agents");
    terminal.press("Escape");
    terminal.wait_for("called it");
    let text = at_prompt(&terminal);
    assert!(text.matches("⬡ task").count() == 1 && text.contains("⬡ task ⊘ hold on"), "{text}");
}

#[test]
fn a_background_agent_asks_while_the_user_is_typing() {
    let terminal = chat();
    let write = call("write_file", json!({"path": "made.txt", "content": "x"}));
    terminal.enter(&task(&format!("later {write}"), true));
    terminal.wait_for("1 task running");
    at_prompt(&terminal);
    terminal.press("half");
    terminal.wait_for("› half");
    terminal.release();
    terminal.wait_for("Allow it? [y/a/N]");
    terminal.enter("y");
    terminal.wait_until("the draft, once", |text| {
        text.contains("yes\n") && text.matches("› half\n").count() == 1
    });
    terminal.press("C-o");
    terminal.wait_for_row(&["agent1", "idle", "bg"]);
    assert_eq!(terminal.sandbox.read("made.txt"), "x");
    terminal.press("Escape");
    terminal.wait_until("the draft, once", |text| text.matches("› half\n").count() == 1);
    // Output that is not urgent waits for the line to be empty.
    terminal.press("C-u");
    terminal.wait_for_row(&["⬡ task ✓", "in the background"]);
}

#[test]
fn a_workflow_is_approved_watched_and_found_in_the_panel() {
    let terminal = chat();
    terminal.enter(&call("workflow", json!({"script": script(HELD), "goal": "wait a while"})));
    terminal.wait_for("Run this workflow? [y/N]");
    terminal.enter("y");
    terminal.wait_for("◇ holder");
    terminal.release();
    terminal.wait_for_row(&["⚙ workflow · wait a while", "✓ 1 agent"]);
    terminal.wait_for("released\n   ▸ agents · tab\ncalled it");
    at_prompt(&terminal);
    terminal.enter("/workflows");
    terminal.wait_for_row(&["✓ done", "wait a while"]);
    terminal.press("r y");
    terminal.wait_for("Run this workflow? [y/N]");
    terminal.enter("y");
    terminal.wait_for("1 replayed");
}

#[test]
fn every_way_out_of_the_editor_restores_the_terminal() {
    let terminal = chat();
    terminal.press("C-c");
    terminal.wait_for("ctrl+c again leaves");
    terminal.press("C-c");
    terminal.wait_for_exit(0);
    for (signal, code) in [(Signal::TERM, 0), (Signal::QUIT, 131)] {
        let terminal = chat();
        terminal.signal(signal);
        terminal.wait_for_exit(code);
    }
}

#[test]
fn a_draft_of_several_rows_survives_a_suspension_and_a_panel() {
    let terminal = chat();
    let long = "word ".repeat(30);
    terminal.tmux(&["send", "-l", &long]);
    terminal.press("C-j last");
    let draft = |text: &str| text[text.find("ctrl+d leave").unwrap()..].trim_end().to_owned();
    let before = draft(&terminal.wait_for("\nlast\n  openai:mock · ask mode"));
    assert!(before.starts_with("ctrl+d leave\n\n› word"), "{before}");
    terminal.press("C-o");
    terminal.wait_for("Subagents");
    terminal.press("q");
    terminal.wait_until("the same screen", |text| text.contains("ctrl+d leave") && draft(text) == before);
    terminal.press("C-z");
    terminal.wait_for("exit=");
    terminal.assert_restored();
    terminal.enter("fg");
    terminal.wait_for("\nlast\n");
    terminal.press("Enter");
    terminal.wait_for("re: word");
    assert_eq!(terminal.model.seen()[0].prompt(), format!("{long}\nlast"));
}

#[test]
fn on_pipes_the_prose_alone_goes_to_standard_output() {
    let terminal = Terminal::new(80, 24);
    let flags = terminal.model.flags("openai");
    let words: Vec<&str> = ["chat"].into_iter().chain(flags.iter().map(String::as_str)).collect();
    let finished = terminal.sandbox.kinflow_with_input(&words, &format!("one\r\n{}\n", task("two", false)));
    assert_eq!(finished.stdout, "re: one\ncalled it\n");
    assert!(finished.stderr.contains("⬡ task ✓ two") && !finished.stderr.contains('\x1b'), "{finished:?}");
}

#[test]
fn a_workflow_is_approved_saved_and_run_again_by_name() {
    let terminal = chat();
    let type_at_prompt = |line: &str| {
        at_prompt(&terminal);
        terminal.enter(line);
    };
    let say_yes = |question: &str| {
        let is_open = |line: &str| line.contains(question) && line.trim_end().ends_with("[y/N]");
        terminal.wait_until(question, |text| text.lines().any(is_open));
        terminal.enter("y");
    };
    type_at_prompt(&call(
        "workflow",
        json!({"script": script("return await agent('look at ' + (args or 'all'))")}),
    ));
    say_yes("Run this workflow?");
    terminal.wait_for("re: look at all");
    type_at_prompt("/workflow-save look");
    terminal.wait_for("run it with /look");
    type_at_prompt("/look src/auth.py");
    say_yes("Run this workflow?");
    terminal.wait_for("re: look at src/auth.py");
    type_at_prompt("/workflow-save look");
    say_yes("Overwrite it?");
    terminal.wait_until("the second save", |text| text.matches("saved the script").count() == 2);
    type_at_prompt("/quit");
    terminal.wait_for_exit(0);
    assert_eq!(terminal.model.seen().len(), 4);
    let saved = terminal.sandbox.read(".kin/commands/look.md");
    assert!(saved.contains("kind: workflow") && saved.contains("'look at '"), "{saved}");
}

#[test]
fn the_panel_opens_mid_run_by_its_command_and_by_a_click() {
    let terminal = Terminal::new(120, 50);
    terminal.enter("k chat $model --yes");
    at_prompt(&terminal);
    let body = "await parallel([agent(f'hold {n}') for n in range(12)])\nreturn 'all'";
    terminal.enter(&call("workflow", json!({"script": script(body)})));
    terminal.wait_for("… +4 queued · /workflows shows all");
    terminal.enter("/workflows");
    terminal.wait_for("Workflows · 1 run · 1 live");
    terminal.press("q");
    terminal.wait_for("esc cancel");
    terminal.click_below_cursor(2);
    terminal.wait_for("Workflows · 1 run · 1 live");
    terminal.press("q");
    terminal.wait_for("esc cancel");
    terminal.press("Escape");
    terminal.wait_for("To resume: /resume-run ");
    assert!(!at_prompt(&terminal).contains("› /workflows"));
}

#[test]
fn tab_unfolds_a_runs_agents_and_a_tasks_calls() {
    let terminal = Terminal::new(120, 50);
    terminal.enter("k chat $model --yes");
    at_prompt(&terminal);
    let body = "await agent('fail', label='bad')\nreturn await agent('one', label='good')";
    terminal.enter(&call("workflow", json!({"script": script(body), "goal": "two calls"})));
    terminal.wait_for("re: one\n   ▸ agents · tab\n");
    assert!(!at_prompt(&terminal).contains('◇'));
    terminal.press("Tab");
    terminal.wait_for("▾ agents · two calls");
    terminal.wait_for_row(&["◇ bad", "✗", "out of order"]);
    terminal.wait_for_row(&["◇ good", "✓"]);

    at_prompt(&terminal);
    terminal.enter(&task(&call("read_file", json!({"path": "absent.txt"})), false));
    terminal.wait_for("⬡ task ✓");
    at_prompt(&terminal);
    terminal.press("Tab");
    assert_eq!(terminal.wait_for("   ✗ read_file absent.txt").matches("▾ agents").count(), 1);
}
