//! Commands with no model, `run_code`, and profiles that grant only some commands.

use std::time::Duration;

use serde_json::json;

use super::bench::{Bench, Person, assert_has};
use crate::agent::Profile;
use crate::agent::tools::{CommandError, CommandLine, Decision, Mode, Refusal, Toolset, run_command};

fn words(words: &[&str]) -> CommandLine {
    CommandLine::Arguments(words.iter().map(|word| word.to_string()).collect())
}

#[tokio::test]
async fn a_list_of_words_reaches_the_program_as_it_is() {
    let bench = Bench::new();
    let agent = bench.agent(Mode::Auto);
    let run = async |command| run_command(&command, None, &agent.0).await;
    let echoed = run(words(&["printf", "%s|", "$(touch a); b", "*", ""])).await.unwrap();
    assert_eq!((echoed.code, echoed.output.as_str()), (0, "$(touch a); b|*||"));
    assert_eq!(run(words(&["no-such-program"])).await.unwrap().code, 127);
    for (command, cause) in
        [(words(&[]), "no program"), (words(&["-l"]), "no program"), (words(&["echo", "\0"]), "NUL")]
    {
        assert_has(&run(command).await.unwrap_err().to_string(), cause);
    }
    assert_eq!(bench.sh("ls -A"), "");
}

#[tokio::test]
async fn a_refusal_and_a_time_out_are_told_apart() {
    let bench = Bench::new();
    let refused = run_command(&words(&["touch", "a"]), None, &bench.agent(Mode::Ask).0).await;
    assert_eq!(refused, Err(CommandError::Refused(Refusal::NobodyToAsk { unconfined_because: None })));
    let limit = Some(Duration::from_millis(50));
    let late = run_command(&words(&["sleep", "600"]), limit, &bench.agent(Mode::Auto).0).await;
    assert!(matches!(late, Err(CommandError::TimedOut { .. })), "{late:?}");
}

#[tokio::test]
async fn python_keeps_its_state_for_one_agent_and_is_confined() {
    let bench = Bench::new();
    bench.write("json.py", "raise SystemExit('the workspace stood in for the library')");
    bench.write("mine.py", "SIX = 6");
    let (agent, other) = (bench.agent(Mode::Auto), bench.agent(Mode::Auto));
    let run = |code| agent.call("run_code", json!({"code": code}));
    assert_eq!(run("import mine, os\nx = mine.SIX").await, "[no output]");
    assert_eq!(run("print('é', end=' ')\nos.system('echo child')\nx * 7").await, "é child\n42\n");
    let failure = run("y = 1\nopen('../leak', 'w')").await;
    assert!(failure.starts_with("error: Traceback") && !failure.contains("<string>"), "{failure}");
    assert_has(&failure, "Read-only file system");
    assert_has(&run("def (").await, "SyntaxError");
    assert_has(&run("input()").await, "EOFError");
    assert_has(&run("raise SystemExit(3)").await, "SystemExit: 3");
    assert_has(&run("print('a' * 1_000_000)").await, "bytes left out");
    assert_eq!(run("x + y").await, "7\n");
    assert_has(&other.call("run_code", json!({"code": "x"})).await, "new process");

    assert_has(&run("os._exit(5)").await, "ended with code 5");
    let late = agent.call("run_code", json!({"code": "while True: pass", "timeout": 0.2})).await;
    assert_has(&late, "timed out after 0.2 s");
    run("import fcntl; held = open('held', 'w'); fcntl.flock(held, fcntl.LOCK_EX)").await;
    let is_held = || std::fs::File::open(bench.root.join("held")).unwrap().try_lock().is_err();
    assert!(is_held());
    agent.0.end_jobs().await;
    assert!(!is_held() && !bench.exists("../leak") && !bench.exists("__pycache__"));
}

#[tokio::test]
async fn python_needs_permission_for_each_call() {
    let (bench, person) = (Bench::new(), Person::who(|| Decision::Allow));
    let write = json!({"code": "open('a', 'w').close()"});
    assert_has(&bench.agent(Mode::Ask).call("run_code", write.clone()).await, "nobody to ask");
    assert_has(&bench.agent(Mode::ReadOnly).call("run_code", write.clone()).await, "read-only");
    assert!(!bench.exists("a"));
    let agent = bench.agent_asking(Mode::Ask, &person);
    agent.call("run_code", json!({"code": "1"})).await;
    agent.call("run_code", write).await;
    let asked = person.asked.lock().unwrap();
    assert_eq!((asked.len(), asked[1].detail(), bench.exists("a")), (2, "open('a', 'w').close()", true));
}

#[tokio::test]
async fn a_pattern_grants_just_its_commands() {
    let bench = Bench::repository();
    let agent = bench.agent(Mode::Auto);
    let profile =
        Profile::new("a", "").with_tools(&["Bash(git log *)".into(), "Bash(head:*)".into()]).unwrap();
    let tools = Toolset::new(&profile, &[], &agent.0).await.unwrap();
    assert!(tools.find("run_code").is_err());
    let run = |command| tools.find("shell").unwrap().run(json!({"command": command}), &agent.0);
    assert_eq!(run("git log --format=%s 2>&1 | head -1").await.unwrap().text, "first\n");
    for command in [
        "touch b",
        "git log; touch b",
        "git log && touch b",
        "git log\ntouch b",
        "git log & touch b",
        "git log $(touch b)",
        "git log \"`touch b`\"",
        "git log > b",
        "git log | tee b",
        "GIT_PAGER='touch b' git log",
        "git -c 'alias.log=!touch b' log",
    ] {
        assert_has(&run(command).await.unwrap_err().0, "git log *");
    }
    assert!(!bench.exists("b"));
}
