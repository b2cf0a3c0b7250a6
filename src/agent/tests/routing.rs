//! Choosing a model, an endpoint and a key.

use super::bench::*;
use crate::agent::*;
use crate::mock_model::{MockModel, Response};

fn build(model: Option<&str>, endpoints: &str, variables: &[(&str, &str)]) -> Result<Router, String> {
    let endpoints = toml::from_str(endpoints).map_err(|error| error.to_string())?;
    let settings = ModelSettings { model: model.map(String::from), endpoints, ..ModelSettings::default() };
    let variable =
        |wanted: &str| variables.iter().find(|(name, _)| *name == wanted).map(|(_, value)| value.to_string());
    Router::from_settings(settings, &variable)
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
    assert_has(&problem(Some("lab:m"), "[lab]", &[]), &["needs a `base-url`"]);
    assert_has(&problem(None, "[openai]\nretry-delay = -1", &[]), &["`retry-delay`"]);
    assert_has(
        &problem(Some("openai:m"), "[openai]\nheaders = {'a b' = 'c'}", &[]),
        &["[endpoints.openai]", "\"a b\""],
    );
    assert_has(
        &problem(Some("openai:m"), "[openai]\nkey-variable = 'A'\nkey-command = 'b'", &[]),
        &["keep one"],
    );
    let settings =
        ModelSettings { base_url: Some("http://127.0.0.1:1/v1".into()), ..ModelSettings::default() };
    assert_has(&Router::from_settings(settings, &|_| None).err().unwrap(), &["--model"]);
}

#[tokio::test]
async fn each_call_goes_to_its_own_provider_with_that_providers_key() {
    let mut bench = Bench::new("openai", |seen| Response::text(seen.body["model"].as_str().unwrap()));
    let lab = MockModel::start(|_| Response::text("from the lab"));
    let config = format!("[lab]\nwire = \"anthropic\"\nbase-url = \"{}/v1/\"", lab.base_url("anthropic"));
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
