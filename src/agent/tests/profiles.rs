//! Profile files, as people write them.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use super::bench::assert_has;
use crate::agent::tools::builtin_tools;
use crate::agent::{Effort, Profile, Profiles};

fn write(root: &Path, name: &str, text: impl AsRef<[u8]>) {
    let path = root.join(name);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, text).unwrap();
}

/// The file takes the place of the bundled profile that has every tool.
fn load(text: impl AsRef<[u8]>) -> (Result<Arc<Profile>, String>, String) {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), ".claude/agents/general.md", text);
    let profiles = Profiles::discover(folder.path(), None);
    (profiles.get(None), profiles.warnings().join("\n"))
}

fn with_fields(fields: &str) -> Result<Arc<Profile>, String> {
    load(format!("---\nname: general\n{fields}\n---\nBody.\n")).0
}

#[test]
fn the_bundled_profiles_name_real_tools() {
    let profiles = Profiles::bundled();
    assert_eq!(profiles.iter().count(), 8);
    for profile in profiles.iter() {
        assert!(profile.allows("git"));
        assert_eq!(profile.may_write(), ["general", "coder", "planner"].contains(&profile.name.as_str()));
        for name in profile.tools.iter().flatten() {
            assert!(builtin_tools().iter().any(|tool| tool.name() == name), "{} names {name}", profile.name);
        }
    }
    assert_has(&profiles.get(Some("reseacher")).unwrap_err(), &["unknown profile", "researcher"]);
}

#[test]
fn the_highest_root_wins() {
    let folder = tempfile::tempdir().unwrap();
    for root in ["home/.claude", "home/.kin", "work/.claude", "work/.kin"] {
        write(folder.path(), &format!("{root}/agents/coder.md"), format!("---\nname: other\n---\n{root}"));
        let profiles = Profiles::discover(&folder.path().join("work"), Some(&folder.path().join("home")));
        assert_eq!(profiles.get(Some("coder")).unwrap().prompt, root);
    }
}

#[test]
fn a_bom_crlf_and_loose_yaml_change_nothing() {
    let clean = "---\nname: general\ndescription: Use when: reviewing. Example:\nuser: \"hi\"\ncolor: red\ntools: Read, Grep\n---\nOne.\n---\nTwo.\n";
    let (profile, warnings) = load(clean);
    let profile = profile.unwrap();
    assert_eq!(
        (profile.description.as_str(), profile.prompt.as_str()),
        ("Use when: reviewing. Example: user: \"hi\"", "One.\n---\nTwo.")
    );
    assert!(warnings.ends_with("general.md: ignored fields: `color`"), "{warnings}");
    assert_eq!(
        load(format!("\u{feff}{}", clean.replace('\n', "\r\n"))).0.unwrap().digest(),
        profile.digest()
    );
    assert_ne!(load(clean.replace("Grep", "Glob")).0.unwrap().digest(), profile.digest());
    assert_eq!(with_fields("description: >\n  Folded\n  text").unwrap().description, "Folded text");
}

#[test]
fn lists_of_tools_in_every_form() {
    for (fields, expected) in [
        ("tools: Read, Grep", Some("grep read_file")),
        ("tools: Read Grep # both", Some("grep read_file")),
        ("tools: [Read, \"Grep\"]", Some("grep read_file")),
        ("tools:\n  - Read\n  # a remark\n  - grep", Some("grep read_file")),
        ("tools:\n- Read\n- Task", Some("agent_kill agent_list agent_message agent_output read_file task")),
        ("Allowed-Tools: 'Read, WebFetch(domain:a.test)'", Some("read_file")),
        (
            "tools: Bash(git log *), Bash(a:*, b)",
            Some("shell(a:*) shell(b) shell(git log *) shell_kill shell_output"),
        ),
        ("tools: Bash", Some("shell shell_kill shell_output")),
        ("tools: mcp__db__query, NotebookEdit", Some("mcp__db__query")),
        ("tools: none", Some("")),
        ("tools:", None),
        ("tools: []", None),
        ("tools: \"*\"", None),
        ("description: Knows many\n  tools and their uses", None),
    ] {
        assert_eq!(
            with_fields(fields).unwrap().tools.as_ref().map(|tools| tools.join(" ")).as_deref(),
            expected,
            "{fields}"
        );
    }
    let denying = with_fields("disallowedTools: Write, Bash(rm:*)").unwrap();
    assert!(denying.allows("grep") && !denying.allows("write_file") && !denying.allows("shell"));
    assert!(!denying.allows("run_code") && with_fields("disallowedTools: NotebookEdit").is_ok());
    assert_has(&load("---\nname: a\ntools: Raed\n---\n").1, &["unknown tools", "Raed"]);
    assert_has(&with_fields("disallowedTools: Wrtie").unwrap_err(), &["Wrtie", "write_file"]);
}

#[test]
fn a_broken_file_never_grants_more() {
    for fields in [
        "tools: [Read",
        "tools:\n  write: false",
        "tools: Read\ntools: Bash",
        "tool: Read",
        "tools Read",
        "tools = [\"Read\"]",
        "description: d\n  tools: Read",
        "max-turns: many",
        "isolation: container",
        "isolaton: worktree",
        "description: d\n  isolation: worktree",
        "permissionMode: plan",
        "readonly: true",
        "hooks:\n  PreToolUse: []",
        "blockedTools: Bash",
    ] {
        assert_has(&with_fields(fields).expect_err(fields), &["general.md"]);
    }
    for text in [
        &b"---\nname: a\ntools: Read\nBody"[..],
        b"tools: Read",
        b"---\ntools: Read\n---\n",
        b"\xff\xfe-\0-\0-\0",
        b"",
    ] {
        let (profile, warnings) = load(text);
        assert_eq!(profile.unwrap_err(), warnings);
    }
}

#[test]
fn a_file_in_another_form_is_named_as_such() {
    assert_has(&load("---\rname: a\r---\r").1, &["CR alone"]);
    assert_has(&load(b"---\nname: a\n---\ncaf\xe9").1, &["not UTF-8"]);
}

#[test]
fn a_toml_file_is_skipped_and_turns_are_clamped() {
    let (profile, warnings) = load("+++\nname = \"general\"\n+++\nBody");
    assert_eq!(profile.unwrap().source, None);
    assert_has(&warnings, &["skipped", "+++"]);
    for (fields, turns) in
        [("", 100), ("max-turns: 0", 1), ("maxTurns: \"15\"", 15), ("max_turns: 99999999999", 1000)]
    {
        assert_eq!(with_fields(fields).unwrap().max_turns, turns);
    }
}

#[test]
fn fields_mean_what_they_say() {
    let profile =
        with_fields("model: \"haiku\" # cheap\neffort: Low\nisolation: worktree\nreadonly: false").unwrap();
    assert_eq!(
        (profile.model.as_deref(), profile.effort, profile.is_isolated),
        (Some("haiku"), Some(Effort::Low), true)
    );
    assert_has(
        &with_fields("permissionMode: acceptEdits\neffort: lots").unwrap().notes.join("\n"),
        &["`permissionMode`", "lots"],
    );
    let digests =
        ["", "effort: low", "isolation: worktree"].map(|fields| with_fields(fields).unwrap().digest());
    assert_eq!(BTreeSet::from(digests).len(), 3);
    assert_eq!(with_fields("model: haiku\ncolor: red").unwrap().digest(), digests[0]);
}

#[test]
fn stored_keys_keep_their_digests() {
    assert_eq!(
        hex::encode(with_fields("tools: Read").unwrap().digest()),
        "1ca93813df35d3ac40ab8a54a7974ca207c38e20d79bb1ec597ef2ae829b9492"
    );
    let general = Profiles::bundled().get(None).unwrap();
    assert_eq!(
        hex::encode(general.digest()),
        "f3165cec46d1a674e1b4ebdeb55189aa940a365192667511971b2b44270e5051"
    );
    assert_ne!(general.with_tools(&[]).unwrap().digest(), general.digest());
}

#[test]
fn a_profile_goes_by_its_name_and_its_files_in_any_subfolder() {
    let folder = tempfile::tempdir().unwrap();
    let agents = folder.path().join(".claude/agents");
    let late_name = format!("---\ndescription: {}\nname: late\n---\nLate", "long ".repeat(500));
    for (file, text) in [
        ("team/Safe_Editor.md", "---\nname: safe-editor\n---\nSafe"),
        ("a/reviewer.md", "---\nname: first\n---\nFirst"),
        ("b/reviewer.md", "---\nname: \"second\"\n---\nSecond"),
        ("b/01.md", &late_name),
        ("mine.md", "---\nname: first\n---\nMine"),
        ("README.md", "# Our agents"),
        ("b/coder.md", "Notes, with no front matter."),
    ] {
        write(&agents, file, text);
    }
    std::os::unix::fs::symlink("..", agents.join("a/up")).unwrap();
    let profiles = Profiles::discover(folder.path(), None);
    for (name, prompt) in [
        ("safe-editor", "Safe"),
        ("Safe_Editor", "Safe"),
        ("first", "First"),
        ("second", "Second"),
        ("late", "Late"),
        ("mine", "Mine"),
    ] {
        assert_eq!(profiles.get(Some(name)).unwrap().prompt, prompt);
        assert!(profiles.names().iter().any(|known| known == name));
    }
    assert_eq!((profiles.iter().count(), profiles.warnings()), (8 + 5, Vec::new()));
    for (alias, name) in
        [("Explore", "explorer"), ("Plan", "planner"), ("general-purpose", "general"), ("coder", "coder")]
    {
        assert_eq!(profiles.get(Some(alias)), Profiles::bundled().get(Some(name)));
    }
}
