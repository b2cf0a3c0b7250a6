//! Conversations that go on from stored messages: after a cut, and in a thread.

use std::sync::Arc;

use serde_json::{Value, json};

use super::bench::*;
use crate::agent::tools::{Mode, ToolSettings};
use crate::agent::*;
use crate::mock_model::{Interruption, Response, Seen};

fn stored(messages: &[Message]) -> Vec<Message> {
    serde_json::from_str(&serde_json::to_string(messages).unwrap()).unwrap()
}

fn going_on(cut_off: &[Message], begun: &[&str], adjust: impl FnOnce(&mut Setup)) -> Request {
    let begun_calls = begun.iter().map(|id| id.to_string()).collect();
    Request {
        earlier: Some(Box::new(Earlier { thread: None, cut_off: stored(cut_off), begun_calls })),
        ..request("task", adjust)
    }
}

fn history(body: &Value) -> String {
    let mut body = body.clone();
    remove_marks(&mut body);
    body.to_string()
}

/// Thinks and calls `probe` until it has two results, and answers with them.
fn thinker(seen: &Seen) -> Response {
    let results = seen.tool_results();
    let call = json!({"type": "tool_use", "id": format!("c{}", results.len()), "name": "probe", "input": {"say": "x".repeat(200)}});
    let last = if results.len() < 2 { call } else { json!({"type": "text", "text": "done"}) };
    events(&[
        json!({"type": "message", "content": [{"type": "thinking", "thinking": "hm", "signature": "signed"}, last]}),
    ])
}

#[tokio::test]
async fn wherever_it_was_cut_an_agent_sends_only_the_requests_that_were_missing() {
    let respond = |seen: &Seen| match seen.tool_results().as_slice() {
        [] => {
            Response::text("so").and_call("probe", json!({"say": "a"})).and_call("probe", json!({"say": "b"}))
        }
        results => Response::text(results.concat()),
    };
    for wire in WIRES {
        let whole = Bench::new(wire, respond);
        let messages = whole.run(request("task", |_| {})).await.transcript;
        for (kept, missing) in [(2, 1), (3, 1), (4, 1), (5, 0)] {
            let bench = Bench::new(wire, respond);
            let changed =
                |setup: &mut Setup| Arc::make_mut(&mut setup.profile).prompt = "Newer words.".to_owned();
            let outcome = bench.run(going_on(&messages[..kept], &[], changed)).await;
            assert_eq!((outcome.reply, outcome.transcript.len()), (text("ab"), 5 - kept));
            let sent: Vec<_> = bench.bodies().iter().map(history).collect();
            assert_eq!(sent, vec![history(&whole.bodies()[1]); missing], "{wire}, after {kept} messages");
        }
    }
}

#[tokio::test]
async fn a_command_that_had_begun_is_reported_and_not_run_again() {
    let append = |word| json!({"command": format!("echo {word} >> log")});
    let mut bench = Bench::new("openai", |seen| Response::text(seen.tool_results().join("|")));
    bench.control.settings = Arc::new(ToolSettings { mode: Mode::Auto, ..ToolSettings::default() });
    let call = |id: &str, name: &str, arguments: Value| ToolCall {
        id: id.into(),
        name: name.into(),
        arguments: arguments.to_string(),
    };
    let calls = vec![
        call("done", "shell", append("done")),
        call("begun", "shell", append("begun")),
        call("read", "probe", json!({"say": "read again"})),
        call("next", "write_file", json!({"path": "next", "content": "x"})),
    ];
    let messages = [
        Message::user("task"),
        Message::Assistant(AssistantMessage { calls, ..Default::default() }),
        Message::tool("done", "ok", false),
    ];
    let all_tools = |setup: &mut Setup| Arc::make_mut(&mut setup.profile).tools = None;
    let Reply::Text(results) =
        bench.run(going_on(&messages, &["done", "begun", "read"], all_tools)).await.reply
    else {
        panic!()
    };
    assert_has(&results, &["ok|error: interrupted", "|read again|"]);
    assert!(!bench.folder.path().join("log").exists() && bench.folder.path().join("next").exists());
}

#[tokio::test]
async fn a_providers_fault_can_be_gone_on_from_and_its_half_reply_is_not_sent_back() {
    let bench = Bench::new("openai", |seen| match seen.earlier {
        ..5 => Response::text("half").interrupted(Interruption::EarlyEnd),
        _ => Response::text("whole"),
    });
    let failed = bench.run(request("task", |_| {})).await;
    assert!(failed.can_go_on());
    assert_eq!(bench.run(going_on(&failed.transcript, &[], |_| {})).await.reply, text("whole"));
    assert_eq!(bench.bodies()[5], bench.bodies()[0]);
}

#[tokio::test]
async fn reasoning_goes_back_only_to_the_model_and_the_text_that_it_is_bound_to() {
    let messages = Bench::new("anthropic", thinker).run(request("task", |_| {})).await.transcript;
    let signatures = |bench: &Bench| {
        bench.bodies().iter().map(|body| body.to_string().matches("signed").count()).collect::<Vec<_>>()
    };
    let refusing = |message| {
        move |seen: &Seen| if seen.earlier == 0 { Response::status(400, message) } else { thinker(seen) }
    };
    for (bench, expected) in [
        (Bench::new("anthropic", thinker), vec![1, 2]),
        (Bench::new("anthropic", thinker).with_model("other"), vec![0, 1]),
        (Bench::new("anthropic", refusing("prompt is too long")), vec![1, 0, 1]),
        (Bench::new("anthropic", refusing("The block is bound to a different conversation.")), vec![1, 0, 1]),
    ] {
        let outcome = bench.run(going_on(&messages[..3], &[], |_| {})).await;
        assert_eq!((outcome.reply, signatures(&bench)), (text("done"), expected));
        // What was dropped stays dropped after another cut.
        let last = history(bench.bodies().last().unwrap());
        bench.run(going_on(&[&messages[..3], &outcome.transcript[..2]].concat(), &[], |_| {})).await;
        assert_eq!(history(bench.bodies().last().unwrap()), last);
    }
}

#[tokio::test]
async fn the_calls_of_a_thread_share_one_conversation_whatever_their_schemas() {
    for wire in WIRES {
        let bench = Bench::new(wire, |seen| Response::text(format!("[{}]", seen.user_texts().len())));
        let mut thread = Vec::new();
        for (schema, expected) in [
            (None, text("[1]")),
            (Some(json!({"type": "array"})), Reply::Json("[2]".into())),
            (None, text("[3]")),
        ] {
            let earlier = Some(Box::new(Earlier { thread: Some(stored(&thread)), ..Earlier::default() }));
            let call = request("task", |setup| {
                setup.schema = schema.map(|schema| Arc::new(schema.try_into().unwrap()))
            });
            let outcome = bench.run(Request { earlier, ..call }).await;
            assert_eq!(outcome.reply, expected);
            thread.extend(outcome.transcript);
        }
        let seen = bench.model.seen();
        assert!(
            seen.iter()
                .all(|each| each.system() == seen[0].system() && each.body["tools"] == seen[0].body["tools"])
        );
        assert_has(&seen[1].user_texts()[1], &["task\n\n", r#"{"type":"array"}"#]);
    }
}

#[tokio::test]
async fn a_transcript_of_the_first_format_goes_on_without_its_reasoning() {
    let first_format = json!([
        {"role": "user", "text": "task"},
        {"role": "assistant", "text": "", "calls": [{"id": "a", "name": "probe", "arguments": "{}"}],
            "reasoning": [{"type": "thinking", "thinking": "hm", "signature": "signed"}]},
        {"role": "tool", "call_id": "a", "text": "seen", "failed": false},
    ]);
    let messages: Vec<Message> = serde_json::from_value(first_format).unwrap();
    let bench = Bench::new("anthropic", |seen| Response::text(seen.tool_results().concat()));
    assert_eq!(bench.run(going_on(&messages, &[], |_| {})).await.reply, text("seen"));
    assert!(!bench.bodies()[0].to_string().contains("signed"));
}
