use serde_json::json;

use super::bench::{Agent, Bench, assert_has};
use crate::agent::Profile;
use crate::agent::tools::{Mode, SearchProvider, Toolset};

async fn toolset(agent: &Agent) -> Toolset {
    Toolset::new(&Profile::new("all", ""), &[], &agent.0).await.unwrap()
}

#[tokio::test]
async fn a_tool_that_cannot_work_is_left_out_and_says_why_if_it_is_called() {
    let bench = Bench::new();
    let conditional = ["write_file", "edit_file", "write_plan", "skill", "web_search", "web_context"];
    let count =
        |tools: &Toolset| tools.offered().iter().filter(|tool| conditional.contains(&tool.name())).count();
    let agent = bench.agent(Mode::ReadOnly);
    let tools = toolset(&agent).await;
    assert_eq!(count(&tools), 0);
    assert_has(&serde_json::to_string(&agent.0.footprint()).unwrap(), "tool:skill");
    let write = tools.find("write_file").unwrap().run(json!({"path": "a", "content": ""}), &agent.0);
    assert_has(&write.await.unwrap_err().0, "read-only");

    bench.write(".claude/skills/a/SKILL.md", "");
    let mut settings = bench.settings(Mode::Ask);
    settings.web.search = Some(SearchProvider::Searxng { url: String::new() });
    let expected = if cfg!(feature = "network") { 6 } else { 4 };
    assert_eq!(count(&toolset(&bench.agent_with(settings)).await), expected);
}

#[tokio::test]
async fn small_pages_fit_what_the_agent_clis_pass_on() {
    let bench = Bench::new();
    bench.write("short", "x\n".repeat(50_000));
    bench.write("long", format!("{}\n", "x".repeat(200)).repeat(5000));
    let agent = bench.agent(Mode::Auto);
    agent.0.use_small_pages();
    for path in ["short", "long"] {
        for (tool, arguments) in [
            ("read_file", json!({"path": path, "limit": 100_000})),
            ("grep", json!({"pattern": "x", "path": path, "limit": 100_000})),
            #[cfg(target_os = "linux")]
            ("shell", json!({"command": format!("cat {path}")})),
        ] {
            let page = agent.call(tool, arguments).await;
            assert!((3000..31_000).contains(&page.len()) && page.lines().count() < 2000, "{tool} {path}");
        }
    }
}
