use std::path::Path;
use std::time::Duration;

use super::{Choices, Config, Settings, Sources};
use crate::agent::{Dollars, Effort};

fn choices(pairs: &[(&str, &str)]) -> Choices {
    let mut choices = Choices::default();
    pairs.iter().for_each(|(key, value)| choices.set(key, value).unwrap().unwrap());
    choices
}

fn resolve(
    config: &str,
    variables: &[(&str, &str)],
    stored: Choices,
    flags: Choices,
) -> Result<Settings, String> {
    let variable =
        |wanted: &str| variables.iter().find(|(name, _)| *name == wanted).map(|(_, value)| value.to_string());
    let sources = Sources { flags, stored, ..Sources::default() };
    Settings::resolve_with(Path::new("/project"), sources, Config::parse(config)?, &variable)
}

#[test]
fn each_source_overrides_those_before_it() {
    let max_agents = |sources: usize| {
        let chosen = |at: usize, value| choices(&[("max-agents", value)][..usize::from(sources > at)]);
        let config = if sources > 0 { "max-agents = 1" } else { "" };
        let variables = &[("WORKFLOW_MAX_AGENTS", "2")][..usize::from(sources > 1)];
        resolve(config, variables, chosen(2, "3"), chosen(3, "4")).unwrap().caps.max_agents
    };
    assert_eq!([0, 1, 2, 3, 4].map(max_agents), [64, 1, 2, 3, 4]);
}

#[test]
fn a_flag_overrides_a_malformed_variable() {
    let variables = [("WORKFLOW_TIMEOUT", "soon")];
    let refusal = resolve("", &variables, choices(&[]), choices(&[])).err().unwrap();
    assert!(refusal.contains("WORKFLOW_TIMEOUT") && refusal.contains("seconds"), "{refusal}");
    let settings = resolve("", &variables, choices(&[]), choices(&[("timeout", "5")])).unwrap();
    assert_eq!(settings.caps.timeout, Duration::from_secs(5));
}

#[test]
fn a_stored_address_goes_only_to_its_provider() {
    let address = |model| {
        let stored = choices(&[("model", "openai:a"), ("base-url", "http://127.0.0.1:1/v1")]);
        resolve("", &[], stored, choices(&[("model", model)])).unwrap().models.base_url
    };
    assert_eq!(address("openai:b").as_deref(), Some("http://127.0.0.1:1/v1"));
    assert_eq!(address("anthropic:b"), None);
}

#[test]
fn a_config_as_windows_saves_it_reads_the_same() {
    let config = "\u{feff}effort = \"high\"\r\nmax-cost = 2.5\r\nmax-tokens = 1_000\r\n[models]\r\nhaiku = 'small'\r\n";
    let Settings { caps, models, .. } = resolve(config, &[], choices(&[]), choices(&[])).unwrap();
    assert_eq!((caps.max_cost, caps.max_tokens), (Some(Dollars::from(2.5)), Some(1000)));
    assert_eq!((models.effort, models.aliases["haiku"].as_str()), (Some(Effort::High), "small"));
}

#[test]
fn a_mistake_in_the_config_is_named_with_its_line() {
    for (config, parts) in [
        ("\nmax-paralel = 3", &["line 2", "`max-parallel`"][..]),
        ("max_parallel = 3", &["`max-parallel`"]),
        ("timeout = -1", &["`timeout`", "above zero"]),
        ("timeout = '10m'", &["a number of seconds"]),
        ("max-cost = 0", &["`max-cost`", "above zero"]),
        ("effort = 'hard'", &["xhigh"]),
        ("model = true", &["`model`", "quotes"]),
        ("base-url = 'x'", &["under [endpoints.NAME]"]),
        ("[endpoints.openai]\nretry-delay = -1", &["line 2", "`retry-delay`"]),
        ("[prices.mock]\ninput = 1", &["line 1", "`output`"]),
        ("[endpoints.openai]\napi-key = 'sk-SECRET'", &["line 2", "keys stay out"]),
    ] {
        let refusal = Config::parse(config).err().unwrap();
        assert!(parts.iter().all(|part| refusal.contains(part)) && !refusal.contains("SECRET"), "{refusal}");
    }
}
