//! What counts as an answer.

use std::sync::Arc;

use serde_json::json;

use super::bench::*;
use crate::agent::*;
use crate::mock_model::Response;

/// What an agent with `todos` returns when the model gives these replies, all of which it must ask for.
async fn answer_to(wire: &str, replies: &[Response]) -> Reply {
    let script = replies.to_vec();
    let bench = Bench::new(wire, move |seen| {
        script.get(seen.earlier).cloned().unwrap_or(Response::text("one too many"))
    });
    let with_notes = |setup: &mut Setup| {
        Arc::make_mut(&mut setup.profile).tools = Some(vec!["probe".into(), "todos".into()])
    };
    let reply = bench.run(request("task", with_notes)).await.reply;
    assert_eq!(bench.model.seen().len(), replies.len(), "{wire} {reply:?}");
    reply
}

#[tokio::test]
async fn silence_and_reasoning_are_asked_for_once_more_and_then_fail() {
    for wire in WIRES {
        for silent in ["", " \n", "<think>Hm.</think>", "<think>Hm, and"].map(Response::text) {
            assert_eq!(answer_to(wire, &[silent.clone(), Response::text("now")]).await, text("now"));
            assert_has(&failure(answer_to(wire, &[silent.clone(), silent]).await), &["gave no answer"]);
        }
        let said = Response::text("<think>Hm.</think>\n\nUse </think> to end it.");
        assert_eq!(answer_to(wire, &[said]).await, text("Use </think> to end it."));
    }
}

#[tokio::test]
async fn words_beside_a_call_are_an_answer_only_if_it_is_a_last_note() {
    let note = |words: &str| Response::text(words).and_call("todos", json!({"todos": []}));
    let (fetch, silent) = (Response::text("Let me look.").and_call("probe", "{}"), Response::text(""));
    for wire in WIRES {
        assert_has(
            &failure(answer_to(wire, &[fetch.clone(), silent.clone(), silent.clone()]).await),
            &["gave no answer"],
        );
        for (replies, expected) in [
            (vec![note("Two bugs."), Response::text("See above.")], "Two bugs.\n\nSee above."),
            (vec![note("Two bugs."), note(""), silent.clone()], "Two bugs."),
            (vec![note("I will plan."), fetch.clone(), Response::text("One bug.")], "One bug."),
        ] {
            assert_eq!(answer_to(wire, &replies).await, text(expected));
        }
    }
}

#[tokio::test]
async fn a_reply_that_the_provider_calls_unfinished_is_no_answer() {
    let message = |reason| {
        events(&[
            json!({"type": "message", "content": [{"type": "text", "text": "Let me"}], "stop_reason": reason}),
        ])
    };
    let remark = json!({"type": "message", "role": "assistant", "id": "m", "status": "completed", "phase": "commentary",
        "content": [{"type": "output_text", "text": "Let me", "annotations": []}]});
    for (wire, unfinished) in [
        ("anthropic", message("pause_turn")),
        ("anthropic", message("tool_use")),
        (
            "openai",
            events(&[json!({"choices": [{"delta": {"content": "Let me"}, "finish_reason": "tool_calls"}]})]),
        ),
        ("responses", events(&[json!({"type": "response.completed", "response": {"output": [remark]}})])),
    ] {
        assert_eq!(answer_to(wire, &[unfinished.clone(), Response::text("whole")]).await, text("whole"));
        assert_has(&failure(answer_to(wire, &[unfinished.clone(), unfinished]).await), &["gave no answer"]);
    }
}

#[tokio::test]
async fn a_reply_that_is_cut_is_continued_and_a_call_that_is_cut_is_not_run() {
    let cut = |words: &str| Response::text(words).at_limit();
    for wire in WIRES {
        assert_eq!(
            answer_to(wire, &[cut("one t"), cut("wo "), Response::text("three")]).await,
            text("one two three")
        );
        assert_has(&failure(answer_to(wire, &vec![cut("more"); 4]).await), &["length limit", "more"]);
        assert_has(
            &failure(answer_to(wire, &[cut("half"), Response::text(""), Response::text("")]).await),
            &["no answer"],
        );
        let call = Response::call("probe", json!({"do": "panic"})).at_limit();
        assert_eq!(answer_to(wire, &[call, Response::text("less")]).await, text("less"));
    }
}

#[tokio::test]
async fn a_refusal_names_its_reason_and_is_the_agents_own_failure() {
    let details = json!({"type": "refusal", "category": "cyber", "explanation": "It could\nharm."});
    let refusal = events(&[
        json!({"type": "message", "content": [], "stop_reason": "refusal", "stop_details": details}),
    ]);
    let outcome = Bench::new("anthropic", move |_| refusal.clone()).run(request("task", |_| {})).await;
    assert!(!outcome.can_go_on());
    assert_has(&failure(outcome.reply), &["refused", "cyber: It could harm."]);
}
