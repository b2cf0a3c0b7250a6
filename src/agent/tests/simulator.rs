//! Simulated answers.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::{Value, json};

use super::bench::*;
use crate::agent::*;

fn shaped(schema: &Value) -> Request {
    request("task", |setup| setup.schema = Some(Arc::new(schema.clone().try_into().unwrap())))
}

fn generated(request: &Request, seed: u64) -> Value {
    match (Simulator { seed, ..Simulator::default() }).reply(request) {
        Reply::Json(json) => serde_json::from_str(&json).unwrap(),
        other => panic!("{other:?} for {}", request.setup.schema.as_ref().unwrap().value()),
    }
}

#[test]
fn generated_values_meet_the_whole_schema() {
    let node = json!({"type": "object", "properties": {"kids": {"type": "array", "items": {"$ref": "#"}}}, "required": ["kids"]});
    let schemas = [
        node,
        json!(true),
        json!({"$defs": {"a b": {"enum": [1, "x", null]}}, "type": "array", "items": {"$ref": "#/$defs/a%20b"}, "minItems": 3, "uniqueItems": true}),
        json!({"$defs": {"n": {"$anchor": "n", "const": 4}}, "properties": {"a": {"$ref": "#n"}}, "required": ["a", "undeclared"]}),
        json!({"properties": {"next": {"anyOf": [{"$ref": "#"}, {"type": "null"}]}}, "required": ["next"], "type": "object"}),
        json!({"oneOf": [{"type": "integer", "multipleOf": 2}, {"type": "integer", "multipleOf": 3}]}),
        json!({"allOf": [{"type": "number", "minimum": 5}, {"type": "integer", "exclusiveMaximum": 7}], "not": {"const": 5}}),
        json!({"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 0.001}),
        json!({"type": "number", "multipleOf": 0.1, "minimum": -1, "maximum": -0.5}),
        json!({"type": "integer", "multipleOf": 2.5, "minimum": 1e12}),
        json!({"type": "integer", "minimum": 9_007_199_254_740_993_u64, "maximum": 9_007_199_254_740_993_u64}),
        json!({"type": "integer", "enum": ["a", 2, 30], "maximum": 10}),
        json!({"type": "string", "pattern": "^[A-Z]{2,4}-\\d+(\\.\\w+)?$", "minLength": 12, "maxLength": 14}),
        json!({"type": "string", "pattern": "^(?!no)(?=.*\\d)[a-z\\d]{8}$"}),
        json!({"type": "string", "pattern": "^(a|b)-\\1$"}),
        json!({"type": "string", "pattern": "\\.py$", "minLength": 20}),
        json!({"type": "string", "minLength": 500}),
        json!({"type": "string", "maxLength": 0}),
        json!({"type": "array", "items": {"type": "integer"}, "minItems": 200, "uniqueItems": true}),
        json!({"type": "array", "items": {"type": "integer", "minimum": 1, "maximum": 30}, "minItems": 30, "uniqueItems": true}),
        json!({"type": "array", "items": {"type": "boolean"}, "uniqueItems": true}),
        json!({"type": "array", "prefixItems": [{"const": 1}, {"type": "string", "format": "uuid"}], "items": false}),
        json!({"type": "array", "contains": {"const": "x"}, "minContains": 2, "maxItems": 2}),
        json!({"$schema": "http://json-schema.org/draft-07/schema#", "items": [{"format": "date-time"}, {"format": "email"}], "minItems": 2}),
        json!({"type": "object", "patternProperties": {"^x-[a-z]+$": {"type": "integer"}}, "additionalProperties": false, "minProperties": 3}),
        json!({"type": "object", "propertyNames": {"maxLength": 3}, "additionalProperties": {"type": "boolean"}}),
        json!({"properties": {"a": {}, "b": {}, "c": false}, "maxProperties": 2, "dependentRequired": {"a": ["z"]}}),
        json!({"properties": {"ok": {"type": "boolean"}}, "required": ["ok"], "if": {"properties": {"ok": {"const": false}}}, "then": {"required": ["why"]}}),
    ];
    for schema in &schemas {
        let request = shaped(schema);
        for seed in 0..20 {
            assert!(request.setup.schema.as_ref().unwrap().accepts(&generated(&request, seed)));
        }
    }
}

#[test]
fn many_narrow_parts_are_met_together() {
    let part = json!({"type": "string", "enum": ["a", "b", 1, 2], "not": {"const": "a"}});
    let either = json!({"oneOf": [{"type": "integer", "minimum": 0, "maximum": 9}, {"type": "integer", "minimum": 2, "maximum": 11}]});
    let schema = json!({"type": "array", "minItems": 40, "items": {"properties": {"p": part, "e": either}, "required": ["p", "e"]}});
    assert_eq!(generated(&shaped(&schema), 0).as_array().unwrap().len(), 40);
}

#[test]
fn values_are_full_and_depend_on_the_seed_and_the_path_alone() {
    let finding = json!({"type": "object", "properties": {"level": {"enum": ["low", "high"]}, "fix": {"type": ["string", "null"]}}});
    let request =
        shaped(&json!({"type": "object", "properties": {"findings": {"type": "array", "items": finding}}}));
    let values: Vec<_> = (0..30).map(|seed| generated(&request, seed)).collect();
    let levels: HashSet<_> =
        values.iter().map(|value| value["findings"][0]["level"].as_str().unwrap()).collect();
    assert_eq!(levels.len(), 2);
    assert_eq!(values[7], generated(&request, 7));
    assert!((0..30).any(|seed| values[seed]
        != generated(&Request { path: "agent#1".to_owned(), ..request.clone() }, seed as u64)));
}

#[test]
fn a_schema_that_nothing_meets_says_so() {
    for schema in [
        json!(false),
        json!({"type": "array", "minItems": 100_000, "items": {"minLength": 1_000_000}}),
        json!({"type": "array", "minItems": 1e9}),
        json!({"type": "object", "properties": {"a": {"$ref": "#"}}, "required": ["a"]}),
    ] {
        let Reply::SchemaUnmet { cause, .. } = Simulator::default().reply(&shaped(&schema)) else {
            panic!("{schema}")
        };
        assert_has(&cause, &["--answers"]);
    }
}

#[test]
fn the_fail_rate_holds_and_a_retry_draws_again() {
    let simulator = Simulator { fail_rate: 0.25, ..Simulator::default() };
    let fails = |index: usize, attempt| {
        let request =
            Request { path: format!("parallel#0[{index}]/agent#0"), attempt, ..request("task", |_| {}) };
        simulator.reply(&request) != text("[simulated] task")
    };
    assert!((200..300).contains(&(0..1000).filter(|index| fails(*index, 0)).count()));
    assert!((35..95).contains(&(0..1000).filter(|index| fails(*index, 0) && fails(*index, 1)).count()));
}

#[test]
fn fixed_answers_go_by_label() {
    let file = r#"{"*": "any", "review *.py": "some", "review a.py": "error: no", "vote": {"n": 1.0}, "task": "unlabelled", "tpyo": 1}"#;
    let simulator =
        Simulator { fail_rate: 1.0, answers: Answers::parse(&format!("\u{feff}{file}")).unwrap(), seed: 0 };
    let reply = |label: &str, request: Request| {
        simulator.reply(&Request { label: Some(label.to_owned()), ..request })
    };
    let prose = request("task", |_| {});
    assert_eq!(simulator.reply(&prose), text("unlabelled"));
    assert_eq!(reply("review b.py", prose.clone()), text("some"));
    assert_eq!(reply("review b.rs", prose.clone()), text("any"));
    assert_eq!(failure(reply("review a.py", prose)), "no");
    assert_eq!(reply("vote", shaped(&json!({"type": "object"}))), Reply::Json(r#"{"n": 1.0}"#.to_owned()));
    assert!(matches!(reply("vote", shaped(&json!({"type": "array"}))), Reply::SchemaUnmet { .. }));
    assert_eq!(simulator.answers.unused(), ["tpyo"]);
    assert_has(&Answers::parse("[]").unwrap_err(), &["JSON object"]);
}
