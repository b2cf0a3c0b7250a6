use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::json;

use super::bench::{Agent, Bench, Person, assert_has, assert_passes, own_process};
use crate::agent::tools::{CommandSettings, Decision, Mode, ToolSettings, Workspace};

const FILES: [&str; 7] = [
    ".ssh/id_ed25519",
    ".aws/credentials",
    ".netrc",
    ".config/gh/hosts.yml",
    ".claude/.credentials.json",
    ".codex/auth.json",
    ".local/share/opencode/auth.json",
];

fn fill_home(bench: &Bench, home: &str) {
    for file in FILES {
        bench.write(&format!("{home}/{file}"), format!("dummy {file}\n"));
    }
    bench.write(&format!("{home}/.claude/skills/a/run.sh"), "harmless\n");
}

#[tokio::test]
async fn confined_commands_find_no_credential_file_unless_it_is_passed() {
    let bench = Bench::new();
    fill_home(&bench, "../home");
    bench.write("../home/.ssh/known_hosts", "dummy hosts\n");
    bench.sh("mv ../home/.aws ../elsewhere; ln -s ../elsewhere ../home/.aws");
    let look = "grep -Rhs . ../home ../elsewhere | sort -u";
    for mode in [Mode::Auto, Mode::ReadOnly] {
        assert_eq!(bench.agent(mode).shell(look).await, "harmless\n");
    }
    let pass_files = ["~/.ssh/known_hosts", ".netrc"].map(PathBuf::from).into();
    let commands = CommandSettings { pass_files, ..CommandSettings::default() };
    let agent = bench.agent_with(ToolSettings { commands, ..bench.settings(Mode::Auto) });
    assert_eq!(agent.shell(look).await, "dummy .netrc\ndummy hosts\nharmless\n");
    let approved = bench.agent_asking(Mode::Ask, &Person::who(|| Decision::Allow));
    assert_has(&approved.shell(look).await, "id_ed25519");
}

#[tokio::test]
async fn confined_commands_get_no_credential_variable_unless_it_is_passed() {
    if let Some(mut command) = own_process(&[]) {
        command
            .env("GITHUB_TOKEN", "dummy-token-one")
            .env("COPY", "a dummy-token-one")
            .env("NPM_TOKEN", "passed")
            .env("USE_AUTH", "false");
        command.env("DATABASE_URL", "postgres://me:dummy@db/app").env("AWS_SECRET_ACCESS_KEY", "dummy");
        command.env("GIT_CONFIG_COUNT", "1").env("GIT_CONFIG_KEY_0", "http.extraHeader");
        return assert_passes(command.env("GIT_CONFIG_VALUE_0", "Authorization: dummy"));
    }
    let bench = Bench::repository();
    let commands = CommandSettings { pass_variables: vec!["NPM_TOKEN".into()], ..CommandSettings::default() };
    let agent = bench.agent_with(ToolSettings { commands, ..bench.settings(Mode::Auto) });
    let seen = agent.shell("env && git log --format=%s").await;
    assert!(
        seen.contains("NPM_TOKEN=passed")
            && seen.contains("USE_AUTH=false")
            && seen.ends_with("first\n")
            && !seen.contains("dummy"),
        "{seen}"
    );
}

#[tokio::test]
async fn kinflows_folders_and_the_users_services_are_hidden_but_for_what_a_command_needs() {
    if let Some(mut command) = own_process(&[]) {
        let bench = Bench::new();
        let path = format!("{}/run/programs/bin:{}", bench.outside.display(), std::env::var("PATH").unwrap());
        command.env("XDG_RUNTIME_DIR", bench.outside.join("run")).env("PATH", path);
        return assert_passes(command.env("HOME", bench.outside.join("home")).env("OUTSIDE", &bench.outside));
    }
    let mut bench = Bench::new();
    bench.outside = std::env::var_os("OUTSIDE").unwrap().into();
    bench.root = bench.outside.join("home/.local/state/kinflow/worktrees/one");
    bench.write("a.txt", "mine\n");
    bench.write("../../viewer/open.html", "dummy\n");
    bench.sh("cd ~; mkdir -p .config/kinflow ../run/programs/bin; echo dummy > .config/kinflow/config.toml
        echo 'echo found' > ../run/programs/bin/tool; chmod +x ../run/programs/bin/tool");
    let _service = UnixListener::bind(bench.outside.join("run/bus")).unwrap();
    let look = "grep -rh [a-z] ~; ls $XDG_RUNTIME_DIR; tool";
    assert_eq!(bench.agent(Mode::ReadOnly).shell(look).await, "mine\nprograms\nfound\n");
    let agent = bench.agent(Mode::Auto);
    assert_eq!(agent.shell(&format!("{look}; touch b")).await, "mine\nprograms\nfound\n");
    assert_has(&agent.shell("touch ../../forged").await, "Read-only file system");
}

#[tokio::test]
async fn credentials_stay_hidden_when_the_workspace_is_the_home_folder() {
    let bench = Bench::new();
    if let Some(mut command) = own_process(&[]) {
        fill_home(&bench, ".");
        return assert_passes(command.env("HOME", &bench.root));
    }
    let home = std::env::home_dir().unwrap();
    let settings = ToolSettings { home: Some(home.clone()), ..bench.settings(Mode::Auto) };
    let agent = Agent::new(&Arc::new(Workspace::new(home, None)), settings);
    assert_has(&agent.read(".ssh/id_ed25519").await, "credentials");
    assert_has(&agent.write(".ssh/authorized_keys", "a").await, "credentials");
    assert_eq!(agent.call("grep", json!({"pattern": "dummy"})).await, "[no match]");
    agent.shell("mv .local/share moved; mv .ssh moved").await;
    assert_eq!(agent.shell("touch a && grep -rh [a-z] .").await, "harmless\n");
}
