use super::bench::{Bench, assert_has};
use crate::agent::tools::{Mode, ToolSettings, project_instructions};

/// The text, and the footprint as JSON, which has the reads and the notices.
async fn instructions(bench: &Bench) -> (String, String) {
    let agent = bench.agent(Mode::Ask);
    let text = project_instructions(&agent.0).await.unwrap_or_default();
    (text, serde_json::to_string(&agent.0.footprint()).unwrap())
}

#[tokio::test]
async fn agents_md_goes_before_claude_md_and_a_missing_file_counts_as_read() {
    let bench = Bench::new();
    let (text, footprint) = instructions(&bench).await;
    assert!(text.is_empty() && footprint.contains("file:AGENTS.md") && footprint.contains("file:CLAUDE.md"));
    bench.write("CLAUDE.md", "Second.");
    assert_has(&instructions(&bench).await.0, "Second.");
    bench.write("AGENTS.md", "\u{feff}First.\r\nRule.\r\n");
    assert_eq!(
        instructions(&bench).await.0,
        "Follow this project's instructions.\n\n# AGENTS.md\nFirst.\nRule."
    );
}

#[tokio::test]
async fn imports_stay_in_the_workspace_and_come_once() {
    let bench = Bench::new();
    bench.write(
        "AGENTS.md",
        "See @docs/a.md, ask @alice.\n`@code.md` me@code.md\n```\n@code.md\n```\n@../home/out.md @link.md",
    );
    bench.write("docs/a.md", "IN-A @b.md @../AGENTS.md");
    bench.write("docs/b.md", "IN-B @a.md");
    bench.write("code.md", "IN-CODE");
    bench.write("../home/out.md", "OUTSIDE");
    bench.sh("ln -s ../home/out.md link.md");
    let (text, footprint) = instructions(&bench).await;
    assert_eq!(
        ["IN-A", "IN-B", "See", "IN-CODE", "OUTSIDE"].map(|part| text.matches(part).count()),
        [1, 1, 1, 0, 0]
    );
    assert_has(&footprint, "file:docs/b.md");
    assert_has(&footprint, "link.md is left out");
    assert!(!footprint.contains("alice is left out"));
}

#[tokio::test]
async fn long_instructions_are_cut_with_a_notice() {
    let bench = Bench::new();
    bench.write("AGENTS.md", "é".repeat(500_000));
    let (text, footprint) = instructions(&bench).await;
    assert!(text.len() < 64_200 && text.ends_with("for the rest]"));
    assert_has(&footprint, "pass 64 KB in AGENTS.md");
}

#[tokio::test]
async fn a_worktree_without_instructions_gets_the_projects() {
    let bench = Bench::new();
    bench.write("../project/CLAUDE.md", "Not committed.");
    let project = Some(bench.outside.join("project"));
    let agent = bench.agent_with(ToolSettings { project, ..bench.settings(Mode::Auto) });
    assert_has(&project_instructions(&agent.0).await.unwrap(), "Not committed.");
}
