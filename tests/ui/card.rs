use rustix::process::Signal;
use serde_json::json;

use crate::common::mock_model::{MockModel, Response};
use crate::common::{Sandbox, eventually};
use crate::terminal::{Terminal, call};

pub const HELD: &str = "return await agent('hold', {'label': 'holder', 'agentType': 'explorer'})";

fn with_held_run() -> Terminal {
    let terminal = Terminal::new(80, 24);
    terminal.run(HELD, "--yes");
    terminal.wait_for_row(&["◇ holder", "grep needle"]);
    terminal
}

#[test]
fn the_card_shows_the_run_and_folds_with_its_failures() {
    let terminal = Terminal::new(100, 30);
    let script = "
        phase('Scan')
        await agent('fail', {'label': 'broken'})
        phase('Review')
        log('twelve to go')
        await parallel([agent(f'hold {n}', {'label': f'file {n}'}) for n in range(12)])
        phase('Report')
        return 'the result'";
    terminal.run(script, "--yes > ../result");
    terminal.wait_for("13 agents · 1 failed · 6 running · 6 queued · 660 tokens");
    terminal.wait_for_row(&["✓ Scan", "Review", "· Report"]);
    terminal.wait_for_row(&["◇ file 5", "grep needle"]);
    terminal.wait_for_row(&["◇ broken", "✗", "out of order"]);
    terminal.wait_for_row(&["log", "twelve to go"]);
    terminal.wait_until("8 rows", |text| {
        text.matches('◇').count() == 8 && text.contains("… +5 queued · tab shows all")
    });
    terminal.release();
    let text = terminal.wait_for("partial: 1 failure above");
    assert!(text.contains("! partial · 13 agents · 1 failed · 3 phases"), "{text}");
    assert!(text.contains("✗ broken: HTTP 400: out of order") && !text.contains('◇'), "{text}");
    assert!(text.matches('⚙').count() == 1 && text.contains("▸ agents · kinflow runs show "), "{text}");
    eventually("the result", || (terminal.sandbox.read("../result") == "the result\nexit=3\n").then_some(()));
    terminal.assert_restored();
}

#[test]
fn a_row_says_that_it_waits_out_a_rate_limit() {
    let terminal = Terminal::new(80, 24);
    terminal.run("return await agent('limit')", "--yes");
    terminal.wait_for_row(&["◇ limit", "◷", "waiting", "429"]);
}

#[test]
fn replayed_agents_are_marked() {
    let terminal = Terminal::new(80, 24);
    let first = "await agent('one')";
    terminal.sandbox.run(&terminal.model, &format!("{first}\nreturn ''"), &[]);
    terminal.run(&format!("{first}\n{HELD}"), "--yes --resume last");
    terminal.wait_for_row(&["◇ one", "↺ cached"]);
}

#[test]
fn escape_and_control_c_cancel() {
    for key in ["Escape", "C-c"] {
        let terminal = with_held_run();
        terminal.press(key);
        let text = terminal.wait_for_exit(130);
        assert!(text.contains("⊘ cancelled") && text.contains("kinflow runs resume"), "{text}");
    }
}

#[test]
fn signals_leave_the_terminal_restored() {
    for (signal, code) in [(Signal::TERM, 130), (Signal::HUP, 130), (Signal::QUIT, 131), (Signal::ABORT, 134)]
    {
        let terminal = with_held_run();
        terminal.press("Tab");
        terminal.wait_for("Workflows");
        terminal.signal(signal);
        terminal.wait_for_exit(code);
    }
}

#[test]
fn control_z_gives_the_terminal_back_until_fg() {
    let terminal = with_held_run();
    terminal.press("C-z");
    terminal.wait_for("exit=");
    terminal.assert_restored();
    terminal.enter("fg");
    terminal.wait_for("◇ holder");
    terminal.press("Escape");
    terminal.wait_for("⊘ cancelled");
}

#[test]
fn a_resize_leaves_one_card() {
    let terminal = Terminal::new(200, 30);
    terminal.enter("seq 100");
    terminal.run(HELD, "--yes");
    terminal.wait_for("◇ holder");
    for (columns, header) in [(40, "⚙ ../flow.py"), (200, "⚙ workflow")] {
        terminal.resize(columns, 30);
        let is_whole = |row: &str| row.starts_with(header) && row.contains("running");
        terminal.wait_until("one card", |text| text.lines().any(is_whole) && text.matches('⚙').count() == 1);
    }
    assert!(terminal.text().contains("\n99\n100\n"));
}

#[test]
fn a_click_opens_the_panel_and_the_wheel_frees_the_mouse() {
    let terminal = with_held_run();
    terminal.click_below_cursor(1);
    terminal.wait_for("Workflows · 1 run · 1 live");
    terminal.press("Escape");
    terminal.wait_until("one card", |text| text.matches("◇ holder").count() == 1);
    assert_eq!(terminal.property("mouse_any_flag"), "1");
    terminal.tmux(&["send", "-l", "\x1b[<64;5;5M"]);
    eventually("a free mouse", || (terminal.property("mouse_any_flag") == "0").then_some(()));
}

#[test]
fn approval_shows_the_script_and_the_plan_first() {
    for (keys, code) in [("y Enter", 0), ("n Enter", 2), ("Enter", 2), ("Escape", 2), ("C-c", 130)] {
        let terminal = Terminal::new(80, 24);
        terminal.run("return await agent('hi')  # \x1b[8m", "");
        let text = terminal.wait_for("Run this workflow? [y/N]");
        assert!(
            text.contains("2 │     return await agent('hi')  # \u{fffd}[8m") && text.contains("── plan"),
            "{text}"
        );
        terminal.press(keys);
        terminal.wait_for_exit(code);
        assert_eq!(terminal.model.seen().len(), usize::from(code == 0));
    }
}

#[test]
fn permission_is_asked_above_a_whole_card() {
    let terminal = Terminal::new(80, 40);
    let prompts =
        ["yes.txt", "no.txt"].map(|path| call("write_file", json!({"path": path, "content": "new\n"})));
    terminal.run(
        &format!("for p in {prompts:?}:\n    await agent(p, {{'label': 'writer'}})\nreturn ''"),
        "--yes",
    );
    for (path, answer) in [("yes.txt", "y"), ("no.txt", "n")] {
        terminal.wait_until("the question and one card", |text| {
            let asked =
                text.split_once(&format!("writer wants to write {path}")).map_or("", |(_, rest)| rest);
            ["│ +new", "Allow it? [y/a/N]", "esc cancel"].iter().all(|part| asked.contains(part))
                && text.matches('⚙').count() == 1
        });
        terminal.enter(answer);
    }
    terminal.wait_for_exit(0);
    assert_eq!(terminal.sandbox.read("yes.txt"), "new\n");
    assert!(!terminal.sandbox.workspace.join("no.txt").exists());
}

#[test]
fn control_characters_are_shown_and_not_obeyed() {
    let terminal = Terminal::new(80, 24);
    let written = terminal.record();
    let script = r"
        odd = '\x1b]2;taken\x07'
        phase(odd)
        log(odd)
        await agent('hold', {'label': odd})
        return odd";
    terminal.run(script, "--yes");
    terminal.wait_until("three of them", |text| text.matches("\u{fffd}]2;taken\u{fffd}").count() == 3);
    terminal.press("Tab");
    terminal.wait_for("Workflows");
    terminal.release();
    terminal.wait_for_exit(0);
    assert!(!written().contains("\x1b]2;"));
}

#[test]
fn colour_motion_and_the_mouse_can_be_turned_off() {
    let has_colour = |written: &str| written.contains("\x1b[38;");
    let has_spinner = |written: &str| written.contains(|letter| ('⠀'..='⣿').contains(&letter));
    for (variables, is_on) in [("", true), ("NO_COLOR=1 NO_MOTION=1 KINFLOW_NO_MOUSE=1", false)] {
        let terminal = Terminal::new(80, 24);
        let written = terminal.record();
        terminal.enter(&format!("{variables} k run {} $model --yes", terminal.sandbox.script(HELD)));
        terminal.wait_for("◇ holder");
        terminal.press("Tab");
        terminal.wait_for("Workflows");
        terminal.release();
        let written = written();
        assert_eq!([has_colour(&written), has_spinner(&written), written.contains("?1002h")], [is_on; 3]);
    }
}

#[test]
fn a_dumb_terminal_is_asked_in_plain_lines() {
    let terminal = Terminal::new(80, 24);
    let written = terminal.record();
    terminal
        .enter(&format!("TERM=dumb k run {} $model", terminal.sandbox.script("return await agent('hi')")));
    terminal.wait_for("Run this workflow? [y/N]");
    terminal.enter("y");
    let written = written();
    assert!(
        written.contains("✓ hi") && written.contains("exit=0") && !written.contains('\x1b'),
        "{written:?}"
    );
}

#[test]
fn without_a_terminal_there_are_no_escape_codes() {
    let script = r"phase('\x1b[2J'); return await agent('a', {'label': '\x1b[31m'})";
    let finished = Sandbox::new().simulate(script, &[]);
    assert!(finished.stderr.contains("✓ \u{fffd}[31m") && !finished.stderr.contains('\x1b'), "{finished:?}");
}

#[test]
fn a_simulated_run_leaves_its_log_under_the_card() {
    let terminal = Terminal::new(80, 24);
    let script = terminal.sandbox.script("print('first', 1)\nlog('second')\nreturn 'the result'");
    terminal.enter(&format!("k run {script} --simulate"));
    assert!(terminal.wait_for_exit(0).contains("\n   log    first 1\n          second\nthe result\n"));
}

#[test]
fn ask_shows_the_authors_calls_then_the_script_and_then_the_card() {
    let terminal = Terminal::new(80, 40);
    terminal.enter("k ask draft hold $model");
    let text = terminal.wait_for("Run this workflow? [y/N]");
    assert!(text.contains("▸ ls") && text.contains("return await agent(\"hold\")"), "{text}");
    terminal.enter("y");
    terminal.wait_for_row(&["⚙ workflow · draft hold", "running"]);
    terminal.wait_for_row(&["◇ hold", "grep needle"]);
    terminal.release();
    assert!(terminal.wait_for_exit(0).contains("\nreleased\n   ▸ agents"));
}

#[test]
fn a_fault_that_ends_the_run_is_told_once() {
    let model = MockModel::start(|_| Response::status(401, "wrong key"));
    let finished = Sandbox::new().run(&model, "return await agent('hi')", &[]);
    assert_eq!(finished.stderr.matches("wrong key").count(), 1, "{finished:?}");
    assert!(!finished.stderr.contains("To resume"), "there is no answer to keep: {finished:?}");
}

#[test]
fn a_permission_can_be_given_for_the_rest_of_the_run() {
    let terminal = Terminal::new(80, 40);
    let prompts = ["a.txt", "b.txt"].map(|path| call("write_file", json!({"path": path, "content": "new"})));
    terminal.run(&format!("for p in {prompts:?}:\n    await agent(p)\nreturn ''"), "--yes");
    assert!(terminal.wait_for("Allow it? [y/a/N]").contains("a: allow edits for the rest of the run"));
    terminal.enter("a");
    assert_eq!(terminal.wait_for_exit(0).matches("wants to write").count(), 1);
    assert_eq!(terminal.sandbox.read("b.txt"), "new");
}

#[test]
fn a_script_asks_for_a_text_and_a_choice_beside_its_commands() {
    let terminal = Terminal::new(80, 40);
    let script = "
        await shell('exit 3')
        name = await ask('Which test?')
        return 'got ' + name + await ask('Go on?', choices=[', yes', ', no'])";
    terminal.run(script, "--yes --mode auto");
    terminal.wait_for("? Your answer:");
    terminal.wait_for_row(&["$ exit 3", "exit code 3"]);
    terminal.wait_for_row(&["? Which test?", "waiting for an answer"]);
    terminal.wait_for("1 command · 1 question");
    terminal.enter("the cart");
    assert!(terminal.wait_for("Your answer: [1-2]").contains("2. , no"));
    terminal.press("3 Enter 2 Enter");
    assert!(terminal.wait_for_exit(0).contains("\ngot the cart, no\n"));
}

#[test]
fn parameters_are_shown_for_approval_and_a_failed_run_says_why() {
    let terminal = Terminal::new(80, 40);
    terminal
        .sandbox
        .write("a.py", "async def main(depth=1):\n    fail(f'too deep: {depth}')\n    return 'report'\n");
    terminal.enter("k run a.py $model --param depth=7");
    assert!(terminal.wait_for("Run this workflow?").contains("\ndepth = 7\n"));
    terminal.enter("y");
    let text = terminal.wait_for_exit(4);
    assert!(
        text.contains("✗ failed") && text.contains("too deep: 7") && text.contains("\nreport\n"),
        "{text}"
    );
}

#[test]
fn at_a_cap_the_run_asks_whether_to_go_on() {
    for (answer, code, requests) in [("y", 0, 2), ("n", 1, 1)] {
        let terminal = Terminal::new(80, 50);
        let script = "if await agent('one') == 're: one':\n    await agent('two')\nreturn ''";
        terminal.run(script, "--max-agents 1");
        terminal.wait_for("Run this workflow?");
        terminal.enter("y");
        terminal.wait_for("[y/n]");
        terminal.wait_for_row(&["paused", "--max-agents"]);
        terminal.enter(answer);
        terminal.wait_for_exit(code);
        assert_eq!(terminal.model.seen().len(), requests);
    }
}

#[test]
fn cost_is_on_the_card_and_in_the_last_line() {
    let terminal = Terminal::new(100, 30);
    terminal.sandbox.configure("[prices.\"openai:mock\"]\ninput = 1000\noutput = 10000\n");
    terminal.run(HELD, "--yes");
    terminal.wait_for_row(&["◇ holder", "$0.20"]);
    terminal.wait_for_row(&["1 agent", "$0.20"]);
    terminal.release();
    terminal.wait_for_row(&["⚙", "✓ 1 agent", "$0.40"]);
    let piped = terminal.sandbox.run(&terminal.model, "return await agent('hi')", &[]);
    assert!(piped.stderr.contains("done · 1 agent · 110 tokens · $0.20 · run "), "{piped:?}");
}

/// In a session of their own they get no SIGHUP, so nothing but the loss of the keyboard can end them.
#[test]
fn a_prompt_and_the_panel_end_when_their_terminal_is_gone() {
    for (command, shown) in [("runs", "No runs"), ("run ../flow.py $model", "Run this workflow?")] {
        let terminal = Terminal::new(80, 24);
        terminal.sandbox.script("return await agent('hi')");
        let binary = env!("CARGO_BIN_EXE_kinflow");
        terminal.enter(&format!("setsid -w sh -c \"'{binary}' {command}; touch ../ended\""));
        terminal.wait_for(shown);
        terminal.tmux(&["kill-server"]);
        eventually("the end", || terminal.sandbox.workspace.join("../ended").exists().then_some(()));
        assert!(terminal.model.seen().is_empty());
    }
}

#[test]
fn a_resume_is_offered_only_where_it_can_help() {
    let model = MockModel::start(|seen| match seen.user_texts()[0].as_str() {
        "bad" => Response::status(400, "no"),
        _ => Response::text("fine"),
    });
    let last_line = |script: &str, flags: &[&str]| {
        let finished = Sandbox::new().run(&model, script, flags);
        assert!(finished.stderr.matches("To resume").count() <= 1, "{finished:?}");
        finished.stderr.lines().last().unwrap().to_owned()
    };
    let capped =
        last_line("if await agent('a') == 'fine':\n    await agent('b')\nreturn ''", &["--max-agents", "1"]);
    assert!(capped.starts_with("To resume") && capped.contains(" --max-agents 2`"), "{capped}");
    assert!(last_line("return await parallel([agent('bad')])", &[]).starts_with("To resume"));
    assert!(last_line("return (await agent('a'))[99]", &[]).starts_with("Once the cause is mended"));
    assert!(!last_line("fail(await agent('a'))\nreturn ''", &[]).contains("resume"));
}
