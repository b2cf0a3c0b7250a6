//! Profile files, as people write them.

use std::path::Path;
use std::sync::Arc;

use super::bench::assert_has;
use crate::agent::tools::builtin_tools;
use crate::agent::{Profile, Profiles};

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
    assert_eq!(profiles.names().len(), 8);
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
        ("Use when: reviewing. Example:", "One.\n---\nTwo.")
    );
    assert_eq!(warnings, "");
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
    assert_has(&load("---\nname: a\ntools: Raed\n---\n").1, &["unknown tools", "Raed"]);
    assert_has(&load("---\nname: a\ndisallowedTools: Wrtie\n---\n").1, &["take nothing away", "Wrtie"]);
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
