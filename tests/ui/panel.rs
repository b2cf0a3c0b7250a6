use crate::card::HELD;
use crate::common::eventually;
use crate::terminal::Terminal;

const MIXED: &str = "
    log('two calls')
    await parallel([agent('first prompt', {'label': 'good'}), agent('fail', {'label': 'bad'})])
    return 'the result'";

#[test]
fn an_empty_panel_says_so_and_closes() {
    let terminal = Terminal::new(40, 12);
    terminal.enter("k runs");
    terminal.wait_for("No runs in this folder yet.");
    terminal.press("Escape");
    terminal.wait_for_exit(0);
}

#[test]
fn agents_can_be_read_and_filtered() {
    let terminal = Terminal::new(100, 30);
    terminal.sandbox.run(&terminal.model, MIXED, &[]);
    terminal.sandbox.run(&terminal.model, "return await agent('later')", &[]);
    terminal.enter("k runs");
    terminal.wait_for_row(&["❯", "✓ done"]);
    terminal.press("Down");
    terminal.wait_for("two calls");
    terminal.press("Enter Enter");
    terminal.wait_until("the agent", |text| {
        text.contains("Prompt\n   first prompt") && text.contains("● re: first prompt")
    });
    terminal.press("q o");
    terminal.wait_for("Result\n   the result");
    terminal.press("q s");
    terminal.wait_for("1 │ async def main():");
    terminal.press("q f");
    terminal.wait_until("failures", |text| text.contains("1 run · failures only") && !text.contains("good"));
    terminal.wait_for_row(&["❯ bad", "out of order"]);
    terminal.press("C-c");
    terminal.wait_for_exit(0);
}

#[test]
fn another_process_is_followed_cancelled_and_resumed() {
    let terminal = Terminal::new(100, 30);
    terminal.enter("k runs");
    terminal.wait_for("No runs");
    let other = terminal.sandbox.start(&terminal.model, &format!("await agent('one')\n{HELD}"), &[]);
    terminal.wait_for_row(&["holder", "grep needle"]);
    terminal.press("x");
    terminal.wait_for("Cancel this run?");
    terminal.press("y");
    assert_eq!(other.finish().ending(), ("cancelled", 130));
    terminal.wait_for("⊘ cancelled");
    terminal.press("r y");
    terminal.wait_for_row(&["◇ one", "↺ cached"]);
    terminal.wait_for("◇ holder");
    terminal.press("C-c");
    terminal.wait_for_exit(130);
}

const PACKAGE: &str = "schemaVersion: 1
workflow: { id: gate, name: Gate }
nodes:
  - { id: accept, kind: approval, question: Ship it? }
edges: []
";

fn with_package() -> Terminal {
    let terminal = Terminal::new(100, 30);
    terminal.sandbox.write("gate/WORKFLOW.yaml", PACKAGE);
    terminal.sandbox.write("gate/WORKFLOW.md", "---\nname: gate\ndescription: Asks.\n---\nAsks.\n");
    terminal
}

#[test]
fn a_pending_approval_of_another_process_is_answered() {
    for (key, status) in [("y", "done"), ("n", "error")] {
        let terminal = with_package();
        let mut command = terminal.sandbox.command(&["run", "./gate", "--yes", "--json"]);
        let other = crate::common::Started::new(command.args(terminal.model.flags("openai")));
        terminal.enter("k runs");
        terminal.wait_for_row(&["asks", "Ship it?"]);
        terminal.press("a");
        terminal.wait_for("y approve");
        terminal.press(key);
        assert_eq!(other.finish().ending().0, status);
    }
}

#[test]
fn a_question_leaves_the_card_when_it_is_answered_elsewhere() {
    let terminal = with_package();
    terminal.enter("k run ./gate $model --yes");
    terminal.wait_for("Approve? [y/n]");
    terminal.press("Enter");
    assert_eq!(terminal.sandbox.kinflow(&["runs", "approve", "last"]).code, Some(0));
    assert!(terminal.wait_for_exit(0).contains("Approve? (no longer asked)"));
}

#[test]
fn a_package_is_approved_from_the_panel_over_its_own_card() {
    let terminal = with_package();
    terminal.enter("k run ./gate $model --yes");
    terminal.wait_for("Approve? [y/n]");
    terminal.press("Tab");
    terminal.wait_for("a answer");
    terminal.press("a");
    terminal.wait_for("y approve");
    terminal.press("y");
    assert!(terminal.wait_for_exit(0).contains("Approve? (no longer asked)"));
}

#[test]
fn another_process_is_paused_steered_and_continued() {
    let terminal = Terminal::new(100, 30);
    let script = "
        await parallel([agent('later a', {'label': '1'}), agent('later b', {'label': 'second'})])
        return await agent('last')";
    let other = terminal.sandbox.start(&terminal.model, script, &[]);
    let requests = |count| eventually("requests", || (terminal.model.seen().len() == count).then_some(()));
    requests(2);
    terminal.enter("k runs");
    terminal.wait_for("2 running");
    terminal.press("Enter R");
    terminal.wait_for("Restart 1?");
    terminal.press("y");
    requests(3);
    terminal.press("X y");
    terminal.wait_for_row(&["❯ 1", "✗"]);
    terminal.press("p");
    terminal.wait_for("‖ paused");
    terminal.release();
    terminal.wait_for_row(&["second", "✓"]);
    terminal.press("c 2 0 Enter");
    terminal.wait_for("above zero");
    assert_eq!(terminal.model.seen().len(), 3);
    terminal.press("c 1");
    terminal.wait_for("Agents, now 64:");
    terminal.enter("200");
    let finished = other.finish();
    assert_eq!((finished.ending().0, finished.result()), ("partial", "re: last"));
}

#[test]
fn a_scripts_question_is_answered_in_the_panel() {
    let terminal = Terminal::new(100, 30);
    let script = "return await ask('Which test?') + await ask('Go on?', choices=['yes', 'no'])";
    let other = terminal.sandbox.start(&terminal.model, script, &[]);
    terminal.enter("k runs");
    for (question, answer) in [("Which test?", "quick"), ("Go on?", "2")] {
        terminal.wait_for_row(&["asks", question]);
        terminal.press("a");
        terminal.wait_for("Your answer:");
        terminal.enter(answer);
    }
    assert_eq!(other.finish().result(), "quickno");
}
