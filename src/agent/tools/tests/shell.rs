use std::fs::File;

use serde_json::json;

use super::bench::{Agent, Bench, Person, assert_has, assert_passes, eventually, own_process};
use crate::agent::tools::{Decision, Mode};

/// Starts a process that ignores SIGTERM and leaves its session. It holds a lock while it lives.
const START_DAEMON: &str =
    "(trap '' TERM; setsid flock held sh -c 'touch started; sleep 600' >/dev/null 2>&1 &)
    until [ -e started ]; do sleep 0.01; done";

fn daemon_lives(bench: &Bench) -> bool {
    File::open(bench.root.join("held")).unwrap().try_lock().is_err()
}

/// A confined agent and an unconfined one.
fn both_kinds() -> [(Bench, Agent); 2] {
    [Mode::Auto, Mode::Ask].map(|mode| {
        let bench = Bench::new();
        let agent = bench.agent_asking(mode, &Person::who(|| Decision::Allow));
        (bench, agent)
    })
}

#[tokio::test]
async fn output_is_in_order_bounded_and_has_the_exit_code() {
    for (_bench, agent) in both_kinds() {
        assert_eq!(agent.shell("echo a; echo b >&2; cat; echo c; exit 3").await, "a\nb\nc\n[exit code 3]");
        assert_eq!(agent.shell("true").await, "[exit code 0]");
        assert_eq!(agent.shell("kill -9 $$").await, "[exit code 137]");
        assert_eq!(agent.shell("yes | head -1").await, "y\n");
        let long = agent.shell("seq 500000").await;
        assert!(long.starts_with("1\n2\n") && long.ends_with("\n500000\n") && long.len() < 31_000);
        assert_has(&long, "bytes left out");
        assert!(agent.0.footprint().wrote);
    }
}

#[tokio::test]
async fn a_command_gets_the_tests_clean_environment() {
    assert_eq!(Bench::new().agent(Mode::Auto).shell("echo $HOME $CARGO_HOME").await, "/nonexistent\n");
}

#[tokio::test]
async fn nothing_outlives_a_command() {
    for (bench, agent) in both_kinds() {
        agent.shell(START_DAEMON).await;
        assert!(!daemon_lives(&bench));
        let late = agent.call("shell", json!({"command": "trap '' TERM; sleep 600", "timeout": 0.2})).await;
        assert_has(&late, "error: the command timed out after 0.2 s");
    }
}

#[tokio::test]
async fn cancellation_ends_every_process() {
    for (bench, agent) in both_kinds() {
        let cancel = async {
            eventually("the daemon starts", || bench.exists("started")).await;
            assert!(daemon_lives(&bench));
            agent.0.cancel().cancel();
        };
        let command = format!("{START_DAEMON}; sleep 600");
        assert_eq!(tokio::join!(agent.shell(&command), cancel).0, "error: cancelled");
        agent.0.end_jobs().await;
        assert!(!daemon_lives(&bench));
    }
}

#[tokio::test]
async fn background_jobs_are_read_and_killed_and_end_with_the_agent() {
    for (bench, agent) in both_kinds() {
        let start = |command: String| agent.call("shell", json!({"command": command, "background": true}));
        assert_has(&start("echo done".into()).await, "job 1");
        assert_eq!(agent.call("shell_output", json!({"job": 1, "wait": 60})).await, "done\n[exit code 0]");
        start("sleep 600".into()).await;
        assert_eq!(agent.call("shell_output", json!({"job": 2})).await, "[still running]");
        assert_has(&agent.call("shell_kill", json!({"job": 2})).await, "[exit code 1");
        assert_has(&agent.call("shell_kill", json!({"job": 0})).await, "no job 0");

        start(format!("{START_DAEMON}; sleep 600")).await;
        eventually("the daemon starts", || bench.exists("started")).await;
        agent.0.end_jobs().await;
        assert!(!daemon_lives(&bench));
    }
}

#[tokio::test]
async fn a_kill_of_kinflow_ends_every_process_and_leaves_no_stand_in() {
    for mode in ["auto", "ask"] {
        let Some(mut command) = own_process(&[]) else {
            let (mode, root) = (std::env::var("MODE").unwrap(), std::env::current_dir().unwrap());
            let mut bench = Bench::new();
            bench.root = root;
            let agent = bench.agent_asking(mode.parse().unwrap(), &Person::who(|| Decision::Allow));
            agent.shell(&format!("{START_DAEMON}; sleep 600")).await;
            return;
        };
        let bench = Bench::new();
        command.env("MODE", mode).env("TMPDIR", &bench.outside).current_dir(&bench.root);
        let mut kinflow = command.stdout(std::process::Stdio::null()).spawn().unwrap();
        eventually("the daemon starts", || bench.exists("started")).await;
        kinflow.kill().unwrap();
        kinflow.wait().unwrap();
        eventually("all is gone", || !daemon_lives(&bench) && bench.sh("ls -A") == "held\nstarted\n").await;
    }
}

#[tokio::test]
async fn commands_never_see_the_keys() {
    if let Some(mut command) = own_process(&[]) {
        command.env("OPENAI_API_KEY", "dummy-key-7f3a-one").env("COPY", "Bearer dummy-key-7f3a-one");
        return assert_passes(command.env("GATEWAY_TOKEN", "dummy-key-two").env("HARMLESS", "kept"));
    }
    let bench = Bench::new();
    bench.write("saved", "dummy-key-7f3a-one");
    let mut settings = bench.settings(Mode::Auto);
    settings.secret_variables.push("GATEWAY_TOKEN".into());
    let agent = bench.agent_with(settings);
    // Reversed, so that only what the command cannot see is missing from the output.
    let look = "env; grep -q kin-supervisor /proc/$PPID/comm && cat /proc/$PPID/environ";
    let seen = agent.shell(&format!("({look}) 2>&1 | tr '\\0' '\\n' | rev")).await;
    assert!(seen.contains("tpek=") && !seen.contains("yek-ymmud"), "{seen}");
    assert_eq!(agent.shell("cat saved").await, "[key removed]");
}
