use serde_json::json;

use super::bench::{Bench, assert_has};
use crate::agent::tools::Mode;

fn project(bench: Bench) -> Bench {
    bench.write(".gitignore", "build/\n*.gen.rs\n");
    for path in ["src/main.rs", "src/deep/lib.rs", "src/a.gen.rs", "build/out.rs", ".github/ci.yml"] {
        bench.write(path, "first\r\nNeedle here\r\nlast\r\n");
    }
    bench.write("image.bin", b"Needle\n\0");
    bench
}

#[tokio::test]
async fn glob_respects_gitignore_with_or_without_a_repository() {
    for bench in [project(Bench::new()), project(Bench::repository())] {
        let agent = bench.agent(Mode::Ask);
        for (arguments, expected) in [
            (json!({"pattern": "*.rs"}), "src/deep/lib.rs\nsrc/main.rs"),
            (json!({"pattern": "./src/*.rs"}), "src/main.rs"),
            (json!({"pattern": "src/main.rs"}), "src/main.rs"),
            (json!({"pattern": "**/*.{yml,bin}"}), ".github/ci.yml\nimage.bin"),
            (json!({"pattern": "*/*.rs", "path": "src"}), "src/deep/lib.rs"),
            (json!({"pattern": "*.gen.rs", "include_ignored": true}), "src/a.gen.rs"),
            (json!({"pattern": "HEAD"}), "[no file matches]"),
        ] {
            assert_eq!(agent.call("glob", arguments).await, expected);
        }
        assert_has(&agent.call("glob", json!({"pattern": "[a"})).await, "error: ");
    }
}

#[tokio::test]
async fn ls_marks_folders_and_links() {
    let bench = project(Bench::new());
    bench.sh("ln -s main.rs src/link");
    let agent = bench.agent(Mode::Ask);
    assert_eq!(agent.call("ls", json!({"path": "src"})).await, "a.gen.rs\ndeep/\nlink@\nmain.rs");
    assert_has(&agent.call("ls", json!(null)).await, "build/");
}

#[tokio::test]
async fn grep_has_the_usual_options() {
    let bench = project(Bench::repository());
    let agent = bench.agent(Mode::Ask);
    for (arguments, expected) in [
        (
            json!({"pattern": "^Needle.*e$", "glob": "*.rs"}),
            "src/deep/lib.rs:2:Needle here\nsrc/main.rs:2:Needle here",
        ),
        (
            json!({"pattern": "Needle", "files_only": true}),
            ".github/ci.yml:1\nsrc/deep/lib.rs:1\nsrc/main.rs:1",
        ),
        (
            json!({"pattern": "needle", "ignore_case": true, "path": "build/out.rs", "context": 1}),
            "build/out.rs-1-first\nbuild/out.rs:2:Needle here\nbuild/out.rs-3-last",
        ),
        (json!({"pattern": "^one$"}), "a.txt:1:one"),
        (json!({"pattern": "N.edle(", "literal": true}), "[no match]"),
    ] {
        assert_eq!(agent.call("grep", arguments).await, expected);
    }
    assert_has(&agent.call("grep", json!({"pattern": "f("})).await, "bad pattern");
    assert_has(&agent.call("grep", json!({"pattern": "a", "path": "nowhere"})).await, "does not exist");
}

#[tokio::test]
async fn a_cut_answer_holds_the_first_paths_and_the_totals() {
    let bench = Bench::new();
    for number in 0..1200 {
        bench.write(&format!("{}/{number:04}", number % 7), "hit\nhit\n");
    }
    bench.write("wide", format!("{}rare{}", "x".repeat(5000), "y".repeat(5000)));
    let agent = bench.agent(Mode::Ask);
    assert_eq!(
        agent.call("grep", json!({"pattern": "hit", "limit": 3})).await,
        "0/0000:1:hit\n0/0000:2:hit\n0/0007:1:hit\n\
         [2400 matching lines in 1200 files in all; narrow the pattern, the path or the glob]"
    );
    let wide = agent.call("grep", json!({"pattern": "rare"})).await;
    assert!(wide.contains("xrarey") && wide.len() < 400, "{wide}");
    let paths = agent.call("glob", json!({"pattern": "*"})).await;
    assert!(paths.starts_with("0/0000\n0/0007\n") && paths.ends_with("[1201 in all; narrow the pattern]"));
}

#[tokio::test]
async fn search_ranks_rare_words_and_names_first() {
    let bench = Bench::new();
    bench.write("auth/session.py", "import os\ndef refreshToken(user):\n    return user.token_expiry\n");
    bench.write("notes.md", "a user, the user and every other user\n".repeat(20));
    bench.write("unrelated.py", "abuser = 1\n");
    let agent = bench.agent(Mode::Ask);
    let answer = agent.call("search_workspace", json!({"query": "where are user tokens refreshed"})).await;
    assert!(answer.starts_with("auth/session.py\n  2: def refreshToken(user):\n"), "{answer}");
    assert!(answer.contains("notes.md") && !answer.contains("unrelated"), "{answer}");
    assert_eq!(agent.call("search_workspace", json!({"query": "sessions"})).await, "auth/session.py\n");
    assert_has(&agent.call("search_workspace", json!({"query": "=>"})).await, "no word");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_search_names_what_it_could_not_open() {
    use super::bench::{assert_passes, leave_root, own_process};
    if let Some(mut command) = own_process(&[]) {
        return assert_passes(command.current_dir("/").env("PATH", "/usr/bin:/bin"));
    }
    leave_root();
    let bench = Bench::new();
    bench.sh("mkdir shut; echo needle > shut/a.rs; echo needle > locked.txt; echo hay > open.txt; chmod 0 shut locked.txt");
    let agent = bench.agent(Mode::Ask);
    for (tool, arguments, named) in [
        (
            "grep",
            json!({"pattern": "needle"}),
            "locked.txt: Permission denied (os error 13); shut: Permission",
        ),
        (
            "search_workspace",
            json!({"query": "needle"}),
            "locked.txt: Permission denied (os error 13); shut: ",
        ),
        ("glob", json!({"pattern": "*.rs"}), "shut: Permission denied"),
        ("grep", json!({"pattern": "needle", "path": "shut"}), "shut: Permission denied"),
    ] {
        let answer = agent.call(tool, arguments).await;
        assert!(answer.starts_with("error: ") && answer.contains(named), "{tool}: {answer}");
    }
    assert_has(
        &agent.call("grep", json!({"pattern": "hay"})).await,
        "open.txt:1:hay\n[incomplete; not searched: locked",
    );
    bench.sh("chmod 700 shut");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_search_that_runs_out_of_files_never_says_that_nothing_matches() {
    if let Some(mut command) = super::bench::own_process(&["prlimit", "--nofile=64"]) {
        return super::bench::assert_passes(&mut command);
    }
    let bench = project(Bench::new());
    let agent = bench.agent(Mode::Ask);
    agent.call("ls", json!({})).await;
    let mut files: Vec<_> = std::iter::from_fn(|| std::fs::File::open("/dev/null").ok()).collect();
    let mut answers = Vec::new();
    while files.pop().is_some() {
        answers.push(agent.call("grep", json!({"pattern": "Needle"})).await);
    }
    let whole = answers.last().unwrap();
    assert_has(whole, "src/main.rs");
    for answer in &answers {
        assert!(
            answer.contains("src/main.rs:2") && answer.contains("src/deep/lib.rs:2")
                || answer.contains("Too many open files"),
            "{answer}"
        );
    }
}
