//! Choosing a model, an endpoint and a key.

use super::bench::*;
use crate::agent::*;
use crate::mock_model::{MockModel, Response};

fn build(model: Option<&str>, config: &str, variables: &[(&str, &str)]) -> Result<Router, String> {
    let flags = ModelFlags { model: model.map(String::from), ..ModelFlags::default() };
    let variable =
        |wanted: &str| variables.iter().find(|(name, _)| *name == wanted).map(|(_, value)| value.to_string());
    Router::with_variables(flags, &Config::parse(config)?, &variable)
}

#[test]
fn what_is_missing_or_malformed_gets_one_clear_message() {
    let problem = |model, config, variables| {
        build(model, config, variables).and_then(|router| router.check_model(None)).unwrap_err()
    };
    assert_has(&problem(None, "", &[]), &["no model", "--model", "--simulate"]);
    assert_has(&problem(Some("gpt-5"), "", &[]), &["names no provider", "openai:NAME"]);
    assert_has(&problem(Some("openai:"), "", &[]), &["no name"]);
    assert_has(&problem(Some("openai:m"), "", &[("OPENAI_API_KEY", " ")]), &["no key", "OPENAI_API_KEY"]);
    assert_has(
        &problem(Some("anthropic:m"), "", &[("ANTHROPIC_API_KEY", "sk\u{200b}1")]),
        &["a character that no key has"],
    );
    assert_has(
        &problem(Some("openai:m"), "", &[("OPENAI_BASE_URL", "localhost:8080")]),
        &["no http or https address"],
    );
    assert_has(&problem(Some("lab:m"), "[endpoints.lab]", &[]), &["needs a `base-url`"]);
    assert_has(&problem(None, "\nmax-paralel = 3", &[]), &["line 2", "max-parallel"]);
    assert_has(&problem(None, "timeout = -1", &[]), &["`timeout`", "above zero"]);
    assert_has(&problem(None, "[endpoints.openai]\nretry-delay = -1", &[]), &["`retry-delay`"]);
    assert_has(&problem(None, "timeout = '10m'", &[]), &["a number of seconds"]);
    assert_has(&problem(None, "base-url = 'x'", &[]), &["under [endpoints.NAME]"]);
    assert_has(&problem(None, "api-key = 'x'", &[]), &["OPENAI_API_KEY"]);
    let flags = ModelFlags { base_url: Some("http://127.0.0.1:1/v1".into()), ..ModelFlags::default() };
    assert_has(&Router::with_variables(flags, &Config::default(), &|_| None).err().unwrap(), &["--model"]);
    assert!(!problem(None, "[endpoints.openai]\nkey = \"sk-pasted\"", &[]).contains("sk-pasted"));
}

#[test]
fn flags_come_before_the_environment_and_that_before_the_config() {
    let config = "\u{feff}model = \"openai:config\"\r\nmode = \"read-only\"\r\ntimeout = 60\r\n";
    let variables = [("KINFLOW_MODEL", "openai:variable")];
    assert_eq!(build(Some("openai:flag"), config, &variables).unwrap().model(), Some("openai:flag"));
    assert_eq!(build(None, config, &variables).unwrap().model(), Some("openai:variable"));
    assert_eq!(build(None, config, &[]).unwrap().model(), Some("openai:config"));
}

#[tokio::test]
async fn each_call_goes_to_its_own_provider_with_that_providers_key() {
    let mut bench = Bench::new("openai", |seen| Response::text(seen.body["model"].as_str().unwrap()));
    let lab = MockModel::start(|_| Response::text("from the lab"));
    let config =
        format!("[endpoints.lab]\nwire = \"anthropic\"\nbase-url = \"{}/v1/\"", lab.base_url("anthropic"));
    let variables = [
        ("OPENAI_BASE_URL", &*bench.model.base_url("openai")),
        ("OPENAI_API_KEY", "one\n"),
        ("ANTHROPIC_API_KEY", "two"),
    ];
    bench.router = build(Some("openai:own"), &config, &variables).unwrap();
    for (model, expected) in [
        (None, "own"),
        (Some("qwen3:8b"), "qwen3:8b"),
        (Some("openai:a:b"), "a:b"),
        (Some("lab:x"), "from the lab"),
    ] {
        let outcome = bench.run(request("task", |setup| setup.model = model.map(String::from))).await;
        assert_eq!(outcome.reply, text(expected));
    }
    assert_eq!(bench.model.seen()[0].headers["authorization"], "Bearer one");
    let seen = &lab.seen()[0];
    assert_eq!(
        (seen.path.as_str(), seen.headers.get("x-api-key"), seen.headers.get("authorization")),
        ("/v1/messages", None, None)
    );
}
