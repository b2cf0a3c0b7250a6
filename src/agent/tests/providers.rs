//! What hosted providers and their imitators demand, refuse and report.

use std::sync::Arc;

use serde_json::{Value, json};

use super::bench::*;
use crate::agent::*;
use crate::mock_model::{Response, Seen};

/// A model that gives `first`, and then an answer.
fn after(wire: &str, first: Response) -> Bench {
    Bench::new(wire, move |seen| if seen.earlier == 0 { first.clone() } else { Response::text("done") })
}

fn chunk(delta: Value) -> Value {
    json!({"choices": [{"delta": delta}]})
}

fn chat_reply(usage: Value) -> Response {
    events(&[json!({"choices": [{"delta": {"content": "done"}, "finish_reason": "stop"}], "usage": usage})])
}

#[tokio::test]
async fn a_turn_goes_back_as_it_came() {
    let thinking = |signature| json!({"type": "thinking", "thinking": "hm", "signature": signature});
    let call = |id| json!({"type": "tool_use", "id": id, "name": "probe", "input": {"say": id}});
    let blocks = json!([thinking("1"), call("a"), {"type": "text", "text": "and"}, thinking("2"), call("b")]);
    let bench = after(
        "anthropic",
        events(&[json!({"type": "message", "content": blocks, "stop_reason": "tool_use"})]),
    );
    assert_eq!(bench.reply("task").await, text("done"));
    assert_eq!(bench.bodies()[1]["messages"][1]["content"], blocks);

    let items = [
        json!({"type": "reasoning", "id": "rs", "summary": [], "encrypted_content": "sealed"}),
        json!({"type": "function_call", "id": "fc", "call_id": "a", "name": "probe", "arguments": "{ }"}),
    ];
    let done = items.iter().map(|item| json!({"type": "response.output_item.done", "item": item}));
    let stream: Vec<_> =
        done.chain([json!({"type": "response.completed", "response": {"output": []}})]).collect();
    let bench = after("responses", events(&stream));
    assert_eq!(bench.reply("task").await, text("done"));
    let second = &bench.bodies()[1];
    assert_eq!((&second["input"].as_array().unwrap()[2..4], &second["store"]), (&items[..], &json!(false)));
}

#[tokio::test]
async fn each_kind_of_reasoning_on_chat_completions_goes_back_whole() {
    let detail = |text, signature: Value| json!([{"type": "reasoning.text", "index": 0, "text": text, "signature": signature}]);
    let call = json!({"id": "a", "function": {"name": "probe", "arguments": "{}"}, "extra_content": {"signature": "g"}});
    let first = events(&[
        chunk(json!({"reasoning": "h", "reasoning_details": detail("h", Value::Null)})),
        chunk(json!({"reasoning": "m", "reasoning_details": detail("m", json!("s"))})),
        json!({"choices": [{"delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"}]}),
    ]);
    let bench = after("openai", first);
    assert_eq!(bench.reply("task").await, text("done"));
    let sent = &bench.bodies()[1]["messages"][2];
    assert_eq!((&sent["reasoning"], &sent["reasoning_details"]), (&json!("hm"), &detail("hm", json!("s"))));
    assert_eq!(sent["tool_calls"][0]["extra_content"], json!({"signature": "g"}));
}

#[tokio::test]
async fn what_a_server_has_refused_is_not_sent_to_it_again() {
    type IsRefused = fn(&Seen) -> bool;
    let cases: [(&str, IsRefused, &str, &str, Value); 9] = [
        (
            "openai",
            |seen| seen.path.contains("chat"),
            "Function tools with reasoning_effort are not supported. Use /v1/responses",
            "/reasoning/effort",
            json!("xhigh"),
        ),
        (
            "openai",
            |seen| seen.body["max_tokens"].is_u64(),
            "'max_tokens' is not supported with this model. Use 'max_completion_tokens'",
            "/max_completion_tokens",
            json!(64000),
        ),
        (
            "openai",
            |seen| seen.body["max_tokens"] == 64000,
            "'max_tokens' is too large: 64000. This model's maximum context length is 32768 tokens",
            "/max_tokens",
            json!(4096),
        ),
        (
            "openai",
            |seen| seen.body["stream_options"].is_object(),
            "Unrecognized request argument: stream_options",
            "/stream_options",
            Value::Null,
        ),
        (
            "openai",
            |seen| seen.body["reasoning_effort"] == "xhigh",
            "'reasoning_effort' does not support 'xhigh'",
            "/reasoning_effort",
            json!("high"),
        ),
        (
            "openai",
            |seen| {
                seen.body["messages"][2].is_object()
                    && seen.body["messages"][2]["reasoning_content"].is_null()
            },
            "The reasoning_content in the thinking mode must be passed back to the API.",
            "/messages/2/reasoning_content",
            json!(" "),
        ),
        (
            "anthropic",
            |seen| seen.body["max_tokens"] != 8192,
            "max_tokens: 64000 > 8192, the most for claude-20241022",
            "/max_tokens",
            json!(8192),
        ),
        (
            "responses",
            |seen| seen.body.to_string().contains("explicit"),
            "prompt_cache_options is not supported on this model",
            "/prompt_cache_options",
            Value::Null,
        ),
        (
            "responses",
            |seen| seen.body["include"].is_array(),
            "Encrypted content is not supported with this model.",
            "/include",
            Value::Null,
        ),
    ];
    for (wire, is_refused, message, place, expected) in cases {
        let bench = Bench::new(wire, move |seen| match seen.tool_results().len() {
            _ if is_refused(seen) => Response::status(400, message),
            0 => Response::call("probe", "{}"),
            _ => Response::text("done"),
        });
        let bench = bench
            .with_endpoint("max-output-tokens = 64000")
            .with(|settings| settings.effort = Some(Effort::XHigh));
        assert_eq!(
            (bench.reply("one").await, bench.reply("two").await),
            (text("done"), text("done")),
            "{message}"
        );
        let bodies = bench.bodies();
        assert_eq!(
            (bodies.len(), bodies[4].pointer(place).unwrap_or(&Value::Null)),
            (5, &expected),
            "{message}"
        );
    }
}

#[tokio::test]
async fn effort_is_the_calls_or_the_profiles_or_the_runs_and_a_model_without_it_gets_a_notice() {
    for (wire, place) in
        WIRES.into_iter().zip(["/reasoning_effort", "/reasoning/effort", "/output_config/effort"])
    {
        let bench = Bench::new(wire, move |seen| match seen.body.pointer(place).and_then(Value::as_str) {
            Some(_) if seen.prompt() == "plain" => {
                Response::status(400, "This model does not support the effort parameter.")
            }
            effort => Response::text(effort.unwrap_or("none")),
        });
        let bench = bench.with(|settings| settings.effort = Some(Effort::Low));
        for (call, profile, expected) in [
            (Some(Effort::Max), Some(Effort::High), "max"),
            (None, Some(Effort::High), "high"),
            (None, None, "low"),
        ] {
            let chosen = request("task", |setup| {
                (setup.effort, Arc::make_mut(&mut setup.profile).effort) = (call, profile)
            });
            assert_eq!(bench.run(chosen).await.reply, text(expected));
        }
        assert_eq!(bench.reply("plain").await, text("none"));
        assert_has(&bench.log.text(), &["does not take the effort `low`"]);
    }
}

#[tokio::test]
async fn odd_usage_figures_never_fail_an_answer() {
    for (usage, expected) in [
        (json!({"prompt_tokens": 10.0, "completion_tokens": "2", "total_tokens": 40}), (10, 30, 0)),
        (
            json!({"prompt_tokens": 10, "completion_tokens": -1, "prompt_tokens_details": {"cached_tokens": 99}}),
            (10, 1, 10),
        ),
        (
            json!({"prompt_tokens": 10, "completion_tokens": 1e30, "prompt_tokens_details": null, "cost": "free"}),
            (10, 1, 0),
        ),
        (json!({"prompt_tokens": 10, "completion_tokens": 2, "prompt_cache_hit_tokens": 4}), (10, 2, 4)),
    ] {
        let Outcome { reply, usage, .. } =
            after("openai", chat_reply(usage)).run(request("task", |_| {})).await;
        assert_eq!(
            (reply, (usage.input_tokens, usage.output_tokens, usage.cache_read_tokens)),
            (text("done"), expected)
        );
    }
    assert_eq!(after("openai", chat_reply(json!([1]))).reply("task").await, text("done"));
}

fn priced(settings: &mut ModelSettings) {
    settings.prices =
        toml::from_str("qwen-high = { input = 2, cache-write = 2.5, cache-read = 0.1, output = 10 }")
            .unwrap();
}

#[tokio::test]
async fn a_cost_is_the_providers_figure_or_else_from_the_users_price_and_never_guessed() {
    let details = json!({"cached_tokens": 5000, "cache_write_tokens": 2000});
    let counted =
        json!({"prompt_tokens": 10_000, "completion_tokens": 100, "prompt_tokens_details": details});
    let stated = json!({"prompt_tokens": 10, "completion_tokens": 1, "cost": 0.25});
    let cost = async |bench: Bench| bench.run(request("task", |_| {})).await.usage.cost_usd.map(f64::from);
    assert_eq!(cost(after("openai", chat_reply(counted.clone())).with(priced)).await, Some(0.0125));
    assert_eq!(cost(after("openai", chat_reply(stated)).with(priced)).await, Some(0.25));
    let local = after("openai", chat_reply(counted)).with_model("gpt-oss-120b");
    assert_has(&local.router.check_price(None).unwrap_err(), &["[prices.\"gpt-oss-120b\"]"]);
    assert_eq!(cost(local).await, None);
}

#[test]
fn the_models_that_aliases_stand_for_have_a_price_at_their_providers() {
    let settings = ModelSettings { model: Some("anthropic:sonnet".to_owned()), ..ModelSettings::default() };
    let router = Router::from_settings(settings, &|_| None).unwrap();
    let cached = Usage { cache_read_tokens: 900, cache_write_tokens: 50, ..Usage::new(1000, 10) };
    for model in ["opus", "sonnet", "haiku", "openai:gpt-6.2-sol", "claude-code:claude-haiku-5-5"] {
        let [cached, fresh] =
            [cached, Usage::new(1000, 10)].map(|usage| router.cost_of(Some(model), usage).expect(model));
        assert!(Dollars::ZERO < cached && cached < fresh, "{model}");
    }
}

#[tokio::test]
async fn openrouters_errors_give_their_cause_and_its_budget_is_waited_for() {
    let error = |status, error| Response::raw(status, "application/json", json!({"error": error}));
    let busy =
        error(402, json!({"message": "Try again", "metadata": {"reason": "in_flight_budget_exhausted"}}));
    assert_eq!(after("openai", busy.header("retry-after", "0.01")).reply("task").await, text("done"));
    let raw = json!({"error": {"message": "the real cause"}}).to_string();
    let failed = error(400, json!({"message": "Provider returned error", "metadata": {"raw": raw}}));
    assert_has(
        &failure(after("openai", failed).reply("task").await),
        &["Provider returned error: the real cause"],
    );
}

#[tokio::test]
async fn a_prompt_that_ollama_has_cut_is_a_failure() {
    let reply = |server| {
        let choices = json!([{"delta": {"content": "done"}, "finish_reason": "stop"}]);
        events(&[json!({"system_fingerprint": server, "choices": choices, "usage": {"prompt_tokens": 4096}})])
    };
    let cut = after("openai", reply("fp_ollama")).reply(&"a word ".repeat(3000)).await;
    assert_has(&failure(cut), &["Ollama cut the prompt to 4096 tokens", "OLLAMA_CONTEXT_LENGTH"]);
    assert_eq!(after("openai", reply("fp_ollama")).reply(&"a word ".repeat(2000)).await, text("done"));
    assert_eq!(after("openai", reply("other")).reply(&"a word ".repeat(3000)).await, text("done"));
}

#[tokio::test]
async fn a_picture_reaches_a_model_that_takes_it_and_is_a_tool_error_for_any_other() {
    let places = [
        "/messages/4/content/0/image_url/url",
        "/input/3/output/1/image_url",
        "/messages/2/content/0/content/1/source/data",
    ];
    for (wire, place) in WIRES.into_iter().zip(places) {
        let bench =
            Bench::new(wire, move |seen| match (seen.tool_results().pop(), seen.body.pointer(place)) {
                (None, _) => Response::call("probe", json!({"do": "look"})),
                (_, Some(_)) if seen.prompt() == "blind" => {
                    Response::status(500, "image input is not supported")
                }
                (_, Some(picture)) => {
                    Response::text(picture.as_str().unwrap().trim_start_matches("data:image/png;base64,"))
                }
                (Some(result), None) => Response::text(result),
            });
        assert_eq!(bench.reply("task").await, text("AAAA"));
        for requests in [5, 7] {
            let Reply::Text(result) = bench.reply("blind").await else { panic!() };
            assert!(
                result.starts_with("error: this model takes no pictures")
                    && bench.model.seen().len() == requests
            );
        }
    }
}

#[tokio::test]
async fn a_pdf_goes_in_each_wires_own_form_and_is_a_tool_error_where_it_is_refused() {
    let data = "data:application/pdf;base64,BBBB";
    let parts = [
        (
            "/messages/4/content/0",
            json!({"type": "file", "file": {"filename": "document.pdf", "file_data": data}}),
        ),
        ("/input/3/output/1", json!({"type": "input_file", "filename": "document.pdf", "file_data": data})),
        (
            "/messages/2/content/0/content/1",
            json!({"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": "BBBB"}}),
        ),
    ];
    for (wire, (place, part)) in WIRES.into_iter().zip(parts) {
        let bench =
            Bench::new(wire, move |seen| match (seen.tool_results().pop(), seen.body.pointer(place)) {
                (None, _) => Response::call("probe", json!({"do": "open_pdf"})),
                (_, Some(_)) if seen.prompt() == "text only" => {
                    Response::status(400, "PDF input is not supported")
                }
                (_, Some(_)) => Response::text("read"),
                (Some(result), None) => Response::text(result),
            });
        assert_eq!(bench.reply("task").await, text("read"), "{wire}");
        let mut sent = bench.bodies()[1].pointer(place).unwrap().clone();
        super::bench::remove_marks(&mut sent);
        assert_eq!(sent, part);
        for requests in [5, 7] {
            let Reply::Text(result) = bench.reply("text only").await else { panic!() };
            assert!(result.starts_with("error: this model takes no PDFs"), "{wire}: {result}");
            assert_eq!(bench.model.seen().len(), requests, "{wire}");
        }
    }
}

fn searcher(setup: &mut Setup) {
    Arc::make_mut(&mut setup.profile).tools = Some(vec!["web_search".to_owned()]);
}

#[tokio::test]
async fn the_providers_own_search_is_used_and_paid_for() {
    let paused = json!([{"type": "text", "text": "Let me search."}, {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "q"}}]);
    let usage =
        json!({"input_tokens": 100, "output_tokens": 10, "server_tool_use": {"web_search_requests": 2}});
    let first =
        events(&[json!({"type": "message", "content": paused, "stop_reason": "pause_turn", "usage": usage})]);
    let bench = after("anthropic", first).with(priced);
    let outcome = bench.run(request("task", searcher)).await;
    assert_eq!((outcome.reply, outcome.usage.cost_usd), (text("done"), Some(0.020_543.into())));
    let second = &bench.bodies()[1];
    assert_eq!((&second["messages"][1]["content"], &second["messages"][2]), (&paused, &Value::Null));
    assert_eq!(second["tools"], json!([{"type": "web_search_20250305", "name": "web_search"}]));

    let said = |text| json!({"type": "message", "content": [{"type": "output_text", "text": text}]});
    let output = json!([said("Let me search."), {"type": "web_search_call", "action": {"type": "search"}}, said("found")]);
    let response = json!({"output": output, "usage": {"input_tokens": 100, "output_tokens": 10}});
    let bench = after("responses", events(&[json!({"type": "response.completed", "response": response})]))
        .with(priced);
    let outcome = bench.run(request("task", searcher)).await;
    assert_eq!((outcome.reply, outcome.usage.cost_usd), (text("found"), Some(0.0103.into())));
}

#[tokio::test]
async fn an_agent_works_without_a_search_that_the_server_refuses_or_the_user_forbids() {
    let respond = |seen: &Seen| match seen.tool_names().is_empty() {
        true => Response::text("done"),
        false => Response::status(400, "Web search is not enabled for this organization"),
    };
    for (lines, requests) in [("", 2), ("web-search = false", 1)] {
        let bench = Bench::new("anthropic", respond).with_endpoint(lines);
        assert_eq!(
            (bench.run(request("task", searcher)).await.reply, bench.model.seen().len()),
            (text("done"), requests)
        );
        assert_eq!(bench.log.text().contains("refuses its own web search"), lines.is_empty());
    }
}
