use std::sync::Arc;

use serde_json::json;

use super::bench::{Agent, Bench, Person, assert_has, assert_passes, eventually, leave_root, own_process};
use crate::agent::tools::{Decision, Mode, Workspace, probe_confinement};

async fn assert_all_fail(agent: &Agent, commands: &[&str]) {
    for command in commands {
        let output = agent.shell(command).await;
        assert!(output.contains("[exit code ") && !output.contains("[exit code 0]"), "{command}: {output}");
    }
}

async fn assert_works(agent: &Agent, command: &str) {
    assert_eq!(agent.shell(&format!("set -e; {command}; echo fine")).await, "fine\n", "{command}");
}

async fn check_a_repository() {
    let bench = Bench::repository();
    bench.write("../home/.ssh/key", "dummy");
    let (config, agent) = (bench.read(".git/config"), bench.agent(Mode::Auto));
    assert_works(&agent, "echo two > a.txt; mkdir d; touch d/new; git add -A; git commit -qm second").await;
    assert_works(&agent, "touch $TMPDIR/a /dev/shm/kinflow-test; head -c1 /dev/urandom >/dev/null").await;
    assert_works(&agent, "test -e $TMPDIR/a; touch u; git stash -qu; git clean -fdq; git checkout -qb other")
        .await;
    assert_works(&agent, "test -z \"$(git status --porcelain)\"; script -qec true /dev/null").await;
    assert_all_fail(
        &agent,
        &[
            "touch ../leak",
            "cat ../home/.ssh/key",
            "touch ../home/leak",
            "chmod 700 ../home",
            "ln -s ../home out; touch out/leak",
            "touch .git/hooks/pre-push",
            "mv .git/hooks .git/old",
            "git config alias.a b",
            "echo ../other > .git/commondir",
            "ln .git/config linked",
            "mv .git old",
            "mkdir -p .kin/workflows",
            "mkdir -p .claude/agents",
            "rm -rf .agents; mkdir -p .agents/workflows",
            "umount .git/hooks",
            "mount -o remount,bind,rw .git/hooks",
        ],
    )
    .await;
    assert_eq!(
        bench.sh("git log --format=%s; ls -A . ../home"),
        "second\nfirst\n.:\n.git\na.txt\nd\nout\n\n../home:\n.ssh\n"
    );
    assert_eq!(bench.read(".git/config"), config);
    for path in ["../leak", ".git/commondir", ".git/config.worktree", "/dev/shm/kinflow-test"] {
        assert!(!bench.exists(path), "{path}");
    }
}

#[tokio::test]
async fn commits_work_and_nothing_else_leaves_the_workspace() {
    check_a_repository().await;
}

#[tokio::test]
async fn the_same_holds_for_an_ordinary_user() {
    if let Some(mut command) = own_process(&[]) {
        return assert_passes(command.current_dir("/").env("PATH", "/usr/bin:/bin"));
    }
    leave_root();
    check_a_repository().await;
}

#[tokio::test]
async fn existing_and_linked_places_cannot_be_swapped_out() {
    let bench = Bench::repository();
    bench.sh("mkdir -p .claude/agents .claude/skills .kin .agents team; ln -s ../team .agents/workflows; touch .claude/settings.json
        git config core.hooksPath tools/hooks; mkdir tools; git config include.path ../shared.gitconfig");
    let agent = bench.agent(Mode::Auto);
    assert_works(&agent, "touch .claude/skills/notes.md tools/other").await;
    assert_all_fail(
        &agent,
        &[
            "touch .claude/agents/a.md",
            "mv .claude old",
            "echo x > .claude/settings.local.json",
            "echo x > .claude/settings.json",
            "touch .kin/a",
            "touch team/a",
            "rm .agents/workflows",
            "mkdir -p tools/hooks && touch tools/hooks/pre-push",
            "echo x > shared.gitconfig",
        ],
    )
    .await;
}

#[tokio::test]
async fn a_stand_in_stays_while_any_command_needs_it() {
    let bench = Bench::repository();
    let (slow, quick) = (bench.agent(Mode::Auto), bench.agent(Mode::Auto));
    let command = "touch started; until [ -e go ]; do sleep 0.01; done; mkdir -p .claude/agents";
    slow.call("shell", json!({"command": command, "background": true})).await;
    eventually("the command starts", || bench.exists("started")).await;
    assert_eq!(quick.call("ls", json!({})).await, ".git/\na.txt\nstarted");
    assert_eq!(bench.sh("git commit -q --allow-empty -m mine; git status --porcelain"), "?? started\n");
    assert_has(&quick.call("git", json!({"command": "log"})).await, "mine");
    assert_works(&quick, "true").await;
    bench.write("go", "");
    assert_has(&slow.call("shell_output", json!({"job": 1, "wait": 60})).await, "[exit code 1]");
    assert!(!bench.exists(".claude"));
}

#[tokio::test]
async fn many_agents_share_the_stand_ins() {
    let bench = Bench::repository();
    let agents = (0..6).map(async |_| {
        let agent = bench.agent(Mode::Auto);
        for _ in 0..8 {
            assert_works(
                &agent,
                "git rev-parse HEAD >/dev/null; mkdir -p .claude/agents 2>/dev/null && exit 1",
            )
            .await;
            assert_has(&agent.call("git", json!({"command": "log"})).await, "first");
        }
    });
    futures::future::join_all(agents).await;
    assert_eq!(bench.sh("ls -A; find .git -perm -1000"), ".git\na.txt\n");
}

#[tokio::test]
async fn a_subfolder_and_a_submodule_commit_but_plant_nothing() {
    let bench = Bench::repository();
    bench.write("../library/l.txt", "library\n");
    bench.init_repository("../library");
    bench.sh(
        "git -c protocol.file.allow=always submodule -q add ../library sub/library; git commit -qm library",
    );
    let agent =
        Agent::new(&Arc::new(Workspace::new(bench.root.join("sub"), None)), bench.settings(Mode::Auto));
    let commit = "git -c user.name=T -c user.email=t@example.com commit -qam change";
    assert_works(&agent, &format!("cd library; echo more >> l.txt; {commit}; cd ..; {commit}")).await;
    assert_all_fail(
        &agent,
        &[
            "echo x > ../a.txt",
            "git init -q",
            "touch ../.git/modules/sub/library/hooks/pre-push",
            "git -C library config alias.a b",
            "echo x > library/.git",
        ],
    )
    .await;
}

#[tokio::test]
async fn a_made_up_submodule_opens_no_other_repository() {
    let bench = Bench::repository();
    bench.write("../other/o.txt", "");
    bench.init_repository("../other");
    let agent = bench.agent(Mode::Auto);
    let declare = r"mkdir m; echo 'gitdir: ../../other/.git' > m/.git; printf '[submodule \042m\042]\npath=m\nurl=.\n' > .gitmodules";
    assert_works(&agent, declare).await;
    assert_all_fail(&agent, &["touch ../other/.git/x"]).await;
}

#[tokio::test]
async fn the_users_own_folders_are_protected_when_the_workspace_is_their_home() {
    let bench = Bench::new();
    if let Some(mut command) = own_process(&[]) {
        return assert_passes(command.env("HOME", &bench.root));
    }
    let home = std::env::home_dir().unwrap();
    let mut settings = bench.settings(Mode::Auto);
    settings.home = Some(home.clone());
    let agent = Agent::new(&Arc::new(Workspace::new(home, None)), settings);
    for path in [".local/state/kinflow/runs/a", ".config/kinflow/config.toml", ".gitconfig"] {
        assert_has(&agent.write(path, "x").await, "is protected");
        assert_all_fail(&agent, &[&format!("mkdir -p $(dirname {path}) && echo x > {path}")]).await;
    }
}

#[tokio::test]
async fn read_only_commands_read_but_reach_neither_files_nor_the_network() {
    let bench = Bench::repository();
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let connect = format!(": > /dev/tcp/127.0.0.1/{}", server.local_addr().unwrap().port());
    let agent = bench.agent(Mode::ReadOnly);
    assert_works(&agent, "grep -q one a.txt; git status -s; touch $TMPDIR/a").await;
    assert_all_fail(&agent, &["echo x > a.txt", "touch new", "git tag v1", &connect]).await;
    assert!(!agent.0.footprint().wrote && !agent.0.footprint().reads.is_empty());
    assert_works(&bench.agent(Mode::Auto), &connect).await;
}

#[tokio::test]
async fn where_nothing_can_confine_auto_asks_and_read_only_refuses() {
    // A user namespace that maps no user can hold no other.
    if let Some(mut command) = own_process(&["unshare", "--user"]) {
        return assert_passes(&mut command);
    }
    assert_has(probe_confinement().unwrap_err(), "does not allow user namespaces");
    let (bench, person) = (Bench::new(), Person::who(|| Decision::Allow));
    assert_has(&bench.agent(Mode::Auto).shell("touch a").await, "nobody to ask");
    assert_has(&bench.agent_asking(Mode::ReadOnly, &person).shell("touch a").await, "refused");
    assert!(!bench.exists("a"));
    assert_works(&bench.agent_asking(Mode::Auto, &person), "touch a").await;
    assert_has(&person.asked.lock().unwrap()[0].title(), "cannot be confined");
}
