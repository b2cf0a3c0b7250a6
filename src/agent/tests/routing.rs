//! Choosing a model, an endpoint and a key.

use std::sync::Arc;

use serde_json::json;

use super::bench::*;
use crate::agent::*;
use crate::mock_model::{MockModel, Response, Seen};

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

#[tokio::test]
async fn an_alias_is_the_users_own_or_anthropics_or_else_the_runs_model() {
    let named = |seen: &Seen| Response::text(seen.body["model"].as_str().unwrap());
    let aliased =
        |settings: &mut ModelSettings| settings.aliases = [("haiku".to_owned(), "small-1".to_owned())].into();
    let local = Bench::new("openai", named).with(aliased);
    let claude = Bench::new("anthropic", named).with_model("claude-x").with(aliased);
    for (bench, model, expected) in [
        (&local, "haiku", "small-1"),
        (&local, "inherit", "qwen-high"),
        (&claude, "haiku", "small-1"),
        (&claude, "opus", "claude-opus-"),
        (&local, "opus", "qwen-high"),
    ] {
        assert!(!bench.log.text().contains("Notice"));
        let of_profile = |setup: &mut Setup| Arc::make_mut(&mut setup.profile).model = Some(model.to_owned());
        let Reply::Text(name) = bench.run(request("task", of_profile)).await.reply else { panic!() };
        assert!(name.starts_with(expected), "{model} was sent as {name}");
    }
    assert_has(&local.log.text(), &["the model `opus` is taken as the run's own"]);
}

#[tokio::test]
async fn an_endpoint_has_its_own_headers_body_and_address() {
    let lines =
        "headers = { api-key = '{key}', x-team = 'a' }\nbody = { top_k = 3, output_config = { other = 1 } }";
    let bench = Bench::new("anthropic", |_| Response::text("ok")).with_endpoint(lines).with_model("../a/b@1");
    let address = bench.model.base_url("anthropic") + "/models/{model}:stream?v=1";
    let bench =
        bench.with(|settings| (settings.base_url, settings.effort) = (Some(address), Some(Effort::Low)));
    assert_eq!(bench.reply("task").await, text("ok"));
    let seen = &bench.model.seen()[0];
    assert_eq!((&*seen.path, seen.body.get("model")), ("/models/%2Fa%2Fb@1:stream?v=1", None));
    assert_eq!((&*seen.headers["api-key"], &*seen.headers["x-team"]), (KEY, "a"));
    assert!(!seen.headers.contains_key("authorization") && !seen.headers.contains_key("x-api-key"));
    assert_eq!(
        (&seen.body["top_k"], &seen.body["output_config"]),
        (&json!(3), &json!({"effort": "low", "other": 1}))
    );
}

#[tokio::test]
async fn an_endpoints_body_can_replace_the_tools() {
    let bench = Bench::new("openai", |_| Response::text("ok")).with_endpoint("body = { tools = [] }");
    assert_eq!(bench.reply("task").await, text("ok"));
    assert_eq!(bench.model.seen()[0].body["tools"], json!([]));
}

#[tokio::test]
async fn a_key_command_runs_once_for_all_and_again_when_its_key_expires() {
    let bench = Bench::new("openai", |seen| match &*seen.headers["authorization"] {
        "Bearer token-000000-1" => Response::status(401, "expired"),
        key => Response::text(key),
    });
    let runs = bench.folder.path().join("runs");
    let command = format!("echo >> {0}; echo token-000000-$(($(wc -l < {0})))", runs.display());
    let bench = bench.with_endpoint(&format!("key-command = '{command}'"));
    assert_eq!(bench.fan_out(12).await.unwrap(), vec![text("Bearer [key]"); 12]);
    assert_eq!(std::fs::read_to_string(runs).unwrap(), "\n\n");

    let bench = bench.with_endpoint("key-command = 'echo token-000000-1'");
    assert_has(&bench.fan_out(1).await.unwrap_err(), &["refused the key", "`key-command`"]);
    let bench = bench.with_endpoint("key-command = 'echo hush-12345678; exit 3'");
    let message = bench.fan_out(1).await.unwrap_err();
    assert!(message.contains("`key-command` failed") && !message.contains("hush"), "{message}");
}

#[tokio::test]
async fn an_unknown_models_error_lists_the_endpoints() {
    let bench = Bench::new("openai", |seen| match seen.path.ends_with("/models") {
        true => {
            Response::raw(200, "application/json", json!({"data": [{"id": "llama"}, {"id": "qwen-low"}]}))
        }
        false => Response::status(404, "no such model"),
    });
    assert_has(&bench.fan_out(6).await.unwrap_err(), &["has no model", "It has: qwen-low, llama"]);
}
