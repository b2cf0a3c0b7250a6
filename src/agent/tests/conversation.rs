//! The loop, on each wire.

use std::sync::Arc;

use serde_json::json;

use super::bench::*;
use crate::agent::tools::Tool;
use crate::agent::*;
use crate::mock_model::{Interruption, Response};

#[tokio::test]
async fn the_prompt_the_model_name_and_the_key_go_out_unchanged() {
    for wire in WIRES {
        let bench = Bench::new(wire, |_| Response::text("naïve ✓"));
        let outcome = bench.run(request("  a \"prompt\"\n", |_| {})).await;
        assert_eq!(outcome.reply, text("naïve ✓"));
        assert_eq!((outcome.usage.input_tokens, outcome.usage.output_tokens), (100, 10));
        let said: Vec<_> = outcome.transcript.iter().map(Message::for_display).collect();
        assert_eq!(said, [Message::user("  a \"prompt\"\n"), Message::assistant("naïve ✓")]);
        let seen = &bench.model.seen()[0];
        assert_eq!((seen.prompt().as_str(), &seen.body["model"]), ("  a \"prompt\"\n", &json!("qwen-high")));
        let route = match wire {
            "openai" => "chat/completions",
            "responses" => "responses",
            _ => "messages",
        };
        assert_eq!(seen.path, format!("/v1/{route}"));
        assert_eq!(seen.headers["authorization"], format!("Bearer {KEY}"));
        assert_eq!(seen.tool_names(), ["probe"]);
        assert_has(&seen.system(), &["no user to ask", "Be a test."]);
    }
}

#[tokio::test]
async fn bad_calls_go_back_to_the_model_and_reads_run_together() {
    for wire in WIRES {
        let bench = Bench::new(wire, |seen| match seen.tool_results().as_slice() {
            [] => Response::call("probe", json!({"do": "meet", "say": "one"}))
                .and_call("probe", json!({"do": "meet", "say": "two"}))
                .and_call("probe", json!({"do": "fail"}))
                .and_call("probe", "{\"say\": ")
                .and_call("write_file", json!({"path": "made", "content": ""})),
            results => Response::text(results.join("|")),
        });
        let Reply::Text(answer) = bench.reply("task").await else { panic!() };
        assert_has(
            &answer,
            &["one|two|error: it broke|error: the arguments are not valid JSON", "no tool \"write_file\""],
        );
        assert!(!bench.folder.path().join("made").exists());
        assert_eq!(bench.model.connections(), 1);
    }
}

#[tokio::test]
async fn the_turn_cap_keeps_the_partial_output_and_the_transcript() {
    let bench = Bench::new("openai", |seen| {
        Response::text("looking").and_call("probe", json!({"say": seen.earlier.to_string()}))
    });
    let outcome = bench.run(request("task", |setup| Arc::make_mut(&mut setup.profile).max_turns = 2)).await;
    let expected = "subagent agent#0 hit its turn cap (2 turns) — partial output below; transcript retained\n\nlooking\n\nlooking";
    assert_eq!(failure(outcome.reply), expected);
    assert_eq!((outcome.transcript.len(), bench.model.seen().len()), (5, 2));
}

#[tokio::test]
async fn the_doom_loop_guard_trips_on_a_cycle_but_not_on_progress() {
    for (cycle, requests) in [(1, 4), (2, 8), (3, 12)] {
        let bench = Bench::new("openai", move |seen| {
            Response::call("probe", json!({"say": (seen.earlier % cycle).to_string()}))
        });
        assert_has(&failure(bench.reply("task").await), &["doom-loop guard tripped"]);
        assert_eq!(bench.model.seen().len(), requests);
    }
    let bench =
        Bench::new("openai", |seen| Response::call("probe", json!({"say": (seen.earlier / 3).to_string()})));
    assert_has(&failure(bench.reply("task").await), &["turn cap"]);
}

#[tokio::test]
async fn a_crash_fails_only_its_agent() {
    let bench = Bench::new("openai", |_| Response::text("so far").and_call("probe", json!({"do": "panic"})));
    assert_has(&failure(bench.reply("task").await), &["crashed: a planted panic", "so far"]);
}

#[tokio::test]
async fn a_cancelled_conversation_can_be_stored_and_continued() {
    for wire in WIRES {
        let bench = Bench::new(wire, |seen| match seen.earlier {
            0 => Response::call("probe", json!({"do": "cancel"})),
            _ => Response::text(format!("{:?} {:?}", seen.user_texts(), seen.tool_results())),
        });
        let extra_tools: [Arc<dyn Tool>; 1] = [Arc::new(Probe::default())];
        let context = bench.control.tool_context("chat");
        let first = TurnContext {
            router: &bench.router,
            context: &context,
            extra_tools: &extra_tools,
            supervisor: &(),
        };
        let mut conversation = Conversation::new(request("", |_| {}).setup.profile.clone(), None);
        assert_eq!(conversation.turn("one", first).await.ending, Ending::Cancelled);

        let messages = serde_json::from_str(&serde_json::to_string(&conversation.messages).unwrap()).unwrap();
        let mut reloaded = Conversation { messages, ..conversation };
        let context = Control { cancel: Default::default(), ..bench.control.clone() }.tool_context("chat");
        let turn = reloaded.turn("two", TurnContext { context: &context, ..first }).await;
        assert_has(&turn.text, &[r#"["one", "two"]"#, "error: interrupted"]);
    }
}

#[tokio::test]
async fn reasoning_goes_back_with_the_results_of_its_calls() {
    // In llama.cpp's way: a call starts without `input`, and no block stops before the next starts.
    let thinking = events(&[
        json!({"type": "content_block_start", "index": 0, "content_block": {"type": "thinking", "thinking": ""}}),
        json!({"type": "content_block_start", "index": 1, "content_block": {"type": "tool_use", "id": "a", "name": "probe"}}),
        json!({"type": "content_block_delta", "index": 0, "delta": {"type": "thinking_delta", "thinking": "hm"}}),
        json!({"type": "content_block_delta", "index": 0, "delta": {"type": "signature_delta", "signature": "signed"}}),
        json!({"type": "message_stop"}),
    ]);
    // Two calls under one index, as some servers send them.
    let call = |id| json!({"index": 0, "id": id, "function": {"name": "probe", "arguments": "{}"}});
    let reasoning = events(&[
        json!({"choices": [{"delta": {"reasoning_content": "hm", "tool_calls": [call("a"), call("b")]}, "finish_reason": "stop"}]}),
    ]);
    for (wire, first, place, expected, results) in [
        (
            "anthropic",
            thinking,
            "/messages/1/content/0",
            json!({"type": "thinking", "thinking": "hm", "signature": "signed"}),
            1,
        ),
        ("openai", reasoning, "/messages/2/reasoning_content", json!("hm"), 2),
    ] {
        let bench = Bench::new(
            wire,
            move |seen| if seen.earlier == 0 { first.clone() } else { Response::text("done") },
        );
        let outcome = bench.run(request("task", |_| {})).await;
        assert_eq!(outcome.reply, text("done"));
        assert!(outcome.usage.input_tokens > 100, "a reply without usage is estimated");
        let second = &bench.model.seen()[1];
        assert_eq!((second.body.pointer(place), second.tool_results().len()), (Some(&expected), results));
    }
}

#[tokio::test]
async fn a_server_that_does_not_stream_is_understood() {
    for (wire, body) in [
        ("openai", json!({"choices": [{"message": {"content": "whole"}, "finish_reason": "stop"}]})),
        (
            "responses",
            json!({"output": [{"type": "message", "content": [{"type": "output_text", "text": "whole"}]}], "error": null}),
        ),
        (
            "anthropic",
            json!({"type": "message", "content": [{"type": "text", "text": "whole"}], "stop_reason": "end_turn"}),
        ),
    ] {
        let bench = Bench::new(wire, move |_| Response::raw(200, "application/json", &body));
        assert_eq!(bench.reply("task").await, text("whole"));
    }
}

#[tokio::test]
async fn odd_but_whole_replies_are_paid_for_once() {
    let piece = json!({"choices": [{"delta": {"content": "whole"}}]});
    let end = json!({"choices": [{"delta": {}, "finish_reason": "stop"}]});
    let stream = format!("data: {piece}\n\ndata: {end}\n\n");
    let events = |body: &str| Response::raw(200, "text/event-stream", body);
    for response in [
        Response::raw(200, "application/json", &stream),
        Response::raw(200, "text/html", &stream),
        Response::raw(
            200,
            "text/plain",
            format!("\n\n{}", json!({"choices": [{"message": {"content": "whole"}}]})),
        ),
        events(&stream.replace('\n', "\r")),
        events(stream.trim_end()),
        events(&format!(": waiting\n\ndata: {piece}\n\ndata: [DONE]\n\n")),
        events(&stream).interrupted(Interruption::Cut),
    ] {
        let shown = format!("{response:?}");
        let bench = Bench::new("openai", move |_| response.clone());
        assert_eq!((bench.reply("task").await, bench.model.seen().len()), (text("whole"), 1), "{shown}");
    }
}
