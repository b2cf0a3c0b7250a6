//! Answers in a schema's shape.

use serde_json::{Value, json};

use super::bench::*;
use crate::agent::*;
use crate::mock_model::{Response, Seen};

fn count() -> Value {
    json!({"type": "object", "properties": {"n": {"type": "integer"}, "x": {"type": "number"}, "note": {"type": "string"}}, "required": ["n"]})
}

fn json_reply(json: &str) -> Reply {
    Reply::Json(json.to_owned())
}

#[tokio::test]
async fn the_forced_call_keeps_the_text_of_the_value() {
    const VALUE: &str = r#"{"x": 1.0, "n": 123456789012345678901234567890}"#;
    for wire in WIRES {
        let bench = Bench::new(wire, |seen| {
            if seen.is_forced() { Response::structured(VALUE) } else { Response::text("prose") }
        });
        let outcome = bench.shaped(count()).await;
        assert_eq!((outcome.reply, outcome.usage.total()), (json_reply(VALUE), 220));
    }
}

#[tokio::test]
async fn prose_that_already_is_the_value_costs_no_second_call() {
    let bench = Bench::new("openai", |_| Response::text("```json\n{\"n\": 1}\n```\n"));
    assert_eq!(bench.shaped(count()).await.reply, json_reply("{\"n\": 1}"));
    assert_eq!(bench.model.seen().len(), 1);
    assert_eq!(bench.bodies()[0]["tools"][1]["function"]["parameters"], count());
}

#[tokio::test]
async fn strict_mode_makes_optional_properties_nullable_and_its_nulls_go_again() {
    let bench = Bench::new("openai", |seen| {
        if seen.is_forced() {
            Response::structured(r#"{"x": 2.50, "note": null, "n": 1}"#)
        } else {
            Response::text("prose")
        }
    });
    assert_eq!(bench.shaped(count()).await.reply, json_reply(r#"{"x":2.50,"n":1}"#));
    let function = &bench.model.seen()[1].body["tools"][1]["function"];
    assert_eq!(
        (&function["strict"], &function["parameters"]["required"]),
        (&json!(true), &json!(["n", "x", "note"]))
    );
    assert_eq!(
        function["parameters"]["properties"]["note"],
        json!({"anyOf": [{"type": "string"}, {"type": "null"}]})
    );

    bench.shaped(json!({"type": "object", "additionalProperties": {"type": ["number", "null"]}})).await;
    assert_eq!(bench.model.seen()[3].body["tools"][1]["function"].get("strict"), None);
}

#[tokio::test]
async fn a_schema_that_is_no_object_is_wrapped_for_the_call() {
    let schema =
        json!({"type": "array", "items": {"$ref": "#/$defs/n"}, "$defs": {"n": {"type": "integer"}}});
    let bench = Bench::new("anthropic", |seen| {
        if seen.is_forced() { Response::structured(r#"{"value": [1, 2]}"#) } else { Response::text("prose") }
    });
    assert_eq!(bench.shaped(schema).await.reply, json_reply("[1, 2]"));
    let sent = Schema::try_from(bench.model.seen()[1].body["tools"][1]["input_schema"].clone()).unwrap();
    assert!(sent.accepts(&json!({"value": [1]})) && !sent.accepts(&json!({"value": ["1"]})));
}

#[tokio::test]
async fn a_tool_that_is_there_from_the_first_request_records_the_answer() {
    for wire in WIRES {
        let bench = Bench::new(wire, |seen| match seen.earlier {
            0 => Response::structured(r#"{"n": 1}"#).and_call("probe", json!({"say": "2"})),
            1 => Response::structured(r#"{"n": "two"}"#),
            _ => Response::structured(r#"{"n": 2}"#),
        });
        assert_eq!(bench.shaped(count()).await.reply, json_reply(r#"{"n": 2}"#));
        let seen = bench.model.seen();
        assert_has(&seen[2].tool_results().join("|"), &["call it alone", "|2|", "is not of type"]);
        assert!(seen.len() == 3 && seen.iter().all(|each| each.body["tools"] == seen[0].body["tools"]));
    }
}

#[tokio::test]
async fn a_hosted_model_is_held_to_its_part_of_the_schema_and_the_rest_is_checked_here() {
    let schema =
        json!({"type": "object", "properties": {"n": {"type": "integer", "minimum": 5}}, "required": ["n"]});
    for (wire, model, place, minimum) in [
        ("anthropic", "claude-x", "/output_config/format/schema", Value::Null),
        ("responses", "gpt-x", "/text/format/schema", json!(5)),
    ] {
        let bench = Bench::new(wire, |seen| Response::text(json!({"n": 4 + seen.earlier}).to_string()))
            .with_model(model);
        assert_eq!(bench.shaped(schema.clone()).await.reply, json_reply(r#"{"n":5}"#));
        assert_eq!(bench.shaped(schema.clone()).await.reply, json_reply(r#"{"n":6}"#));
        let seen = bench.model.seen();
        let sent = seen[0].body.pointer(place).unwrap();
        assert_eq!(
            (&sent["additionalProperties"], &sent["properties"]["n"]["minimum"]),
            (&json!(false), &minimum)
        );
        assert_eq!((seen.len(), seen[0].tool_names()), (3, vec!["probe".to_owned()]));
        assert_has(&seen[1].user_texts().concat(), &["less than the minimum"]);
    }
}

#[tokio::test]
async fn a_schema_that_cannot_be_enforced_or_was_refused_goes_in_a_tool() {
    let respond = |seen: &Seen| match seen.body.pointer("/output_config/format") {
        Some(_) => Response::status(400, "output_config.format: Extra inputs are not permitted"),
        None => Response::structured(r#"{"n": 1}"#),
    };
    let open = json!({"type": "object", "additionalProperties": {"type": "integer"}});
    let bench = Bench::new("anthropic", respond).with_model("claude-x");
    for (schema, requests) in [(open, 1), (count(), 3), (count(), 4)] {
        assert_eq!(bench.shaped(schema).await.reply, json_reply(r#"{"n": 1}"#));
        assert_eq!(bench.model.seen().len(), requests);
    }
}

#[tokio::test]
async fn asking_in_words_follows_a_call_that_is_ignored_refused_or_cut() {
    for wire in WIRES {
        for forced in [
            Response::text("no"),
            Response::status(400, "tool_choice is unsupported"),
            Response::status(404, "No endpoints found that can do that"),
            Response::structured(r#"{"n": 9}"#).at_limit(),
        ] {
            let bench = Bench::new(wire, move |seen| match seen.user_texts().concat() {
                _ if seen.is_forced() => forced.clone(),
                _ if seen.body.get("response_format").is_some() => {
                    Response::status(400, "response_format is unsupported")
                }
                asked if asked.contains("is not of type") => {
                    Response::text("Sure {as asked}: {\"n\": 4} [done]")
                }
                asked if asked.contains("as JSON") => Response::text(r#"{"n": "four"}"#),
                _ => Response::text("prose"),
            });
            assert_eq!(bench.shaped(count()).await.reply, json_reply("{\"n\": 4}"));
            assert_eq!(bench.model.seen().iter().filter(|seen| seen.is_forced()).count(), 1);
        }
    }
}

#[tokio::test]
async fn no_call_is_forced_where_that_would_change_the_tools_that_reasoning_is_bound_to() {
    let blocks =
        json!([{"type": "thinking", "thinking": "hm", "signature": "s"}, {"type": "text", "text": "prose"}]);
    let bench = Bench::new("anthropic", move |seen| match seen.earlier {
        0 => events(&[json!({"type": "message", "content": blocks})]),
        _ => Response::text(r#"{"n": 1}"#),
    });
    let bench = bench.with_model("claude-x");
    assert_eq!(bench.shaped(count()).await.reply, json_reply(r#"{"n": 1}"#));
    let [first, second] = &bench.model.seen()[..] else { panic!() };
    assert!(
        !second.is_forced()
            && first.body["tools"] == second.body["tools"]
            && first.system() == second.system()
    );
}

#[tokio::test]
async fn a_schema_that_is_not_met_keeps_the_raw_answer() {
    let bench = Bench::new("openai", |seen| {
        Response::text(if seen.earlier == 0 { "prose" } else { r#"{"n": "four"}"# })
    });
    let cause = r#"at /n: "four" is not of type "integer""#.to_owned();
    assert_eq!(
        bench.shaped(count()).await.reply,
        Reply::SchemaUnmet { cause, raw: r#"{"n": "four"}"#.to_owned() }
    );
    assert_eq!(bench.model.seen().len(), 4);
}

#[test]
fn a_value_is_found_in_prose_but_never_in_a_broken_one() {
    let schema = Schema::try_from(count()).unwrap();
    for (prose, expected) in [
        (r#"See [1] and {this}: {"n": 1, "note": "}"}."#, Some(r#"{"n": 1, "note": "}"}"#)),
        (r#"<think>maybe {"n": 1}</think> So {"n": 2}"#, Some(r#"{"n": 2}"#)),
        (r#"{"n": 1, "parts": [{"n": 2}, {"n"#, None),
        (r#"{"n": "x", "inner": {"n": 2}}"#, None),
        (&"[".repeat(1_000_000), None),
        (&"{ ".repeat(1_000_000), None),
    ] {
        assert_eq!(schema.extract(prose).ok(), expected);
    }
}

#[test]
fn a_schema_fetches_nothing_and_its_digest_ignores_key_order() {
    assert!(Schema::compile(r#"{"$ref": "other.json"}"#).is_err());
    assert_has(&Schema::compile(r#"{"type": "obj"}"#).unwrap_err(), &["not a valid JSON Schema"]);
    let digest = |json| Schema::compile(json).unwrap().digest();
    assert_eq!(
        digest(r#"{"type": "object", "required": ["a"]}"#),
        digest(r#"{"required": ["a"], "type": "object"}"#)
    );
    assert_ne!(digest(r#"{"required": ["a"]}"#), digest(r#"{"required": ["b"]}"#));
}
