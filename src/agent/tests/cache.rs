//! Where requests mark the provider's cache, and who waits for whom.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use serde_json::{Value, json};

use super::bench::*;
use crate::agent::*;
use crate::mock_model::{Response, Seen};

fn lines(word: &str, count: usize) -> String {
    (0..count).map(|line| format!("{word} says something in line {line}.\n")).collect()
}

fn call(path: usize, prompt: &str, has_tools: bool) -> Request {
    let call = request(prompt, |setup| {
        Arc::make_mut(&mut setup.profile).tools.iter_mut().for_each(|tools| tools.retain(|_| has_tools))
    });
    Request { path: format!("agent#{path}"), ..call }
}

/// The texts of the prompt after which the cache is marked.
fn marked_parts(seen: &Seen) -> Vec<String> {
    let messages = seen.body["messages"].as_array().or(seen.body["input"].as_array()).unwrap();
    let prompt = messages.iter().find(|message| message["role"] == "user").unwrap();
    let is_marked =
        |part: &&Value| part["cache_control"].is_object() || part["prompt_cache_breakpoint"].is_object();
    prompt["content"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(is_marked)
        .map(|part| part["text"].as_str().unwrap().to_owned())
        .collect()
}

async fn fan_out(bench: &Bench, prompts: &[String], has_tools: bool) -> Vec<Seen> {
    let calls: Vec<_> =
        prompts.iter().enumerate().map(|(path, prompt)| call(path, prompt, has_tools)).collect();
    calls.iter().for_each(|call| bench.log.1.add(call));
    for outcome in join_all(calls.into_iter().map(|call| bench.run(call))).await {
        assert_eq!(outcome.reply, text("ok"));
    }
    bench.model.seen()
}

fn slow(_: &Seen) -> Response {
    Response::text("ok").after(Duration::from_millis(50))
}

#[tokio::test]
async fn the_first_request_writes_a_shared_brief_before_the_others_read_it() {
    let brief = lines("brief", 100);
    let prompts: Vec<_> = (0..5).map(|item| format!("{brief}{item} is the item")).collect();
    for (wire, model) in [("anthropic", "m"), ("responses", "m"), ("openai", "anthropic/claude-x")] {
        let seen = fan_out(&Bench::new(wire, slow).with_model(model), &prompts, false).await;
        assert!(seen[1].at - seen[0].at >= Duration::from_millis(50), "{wire}");
        for each in &seen {
            assert!(marked_parts(each) == [brief.clone()] && prompts.contains(&each.prompt()), "{wire}");
        }
    }
}

#[tokio::test]
async fn other_chat_servers_get_plain_prompts_all_at_once() {
    let all_there = std::sync::Barrier::new(3);
    let bench = Bench::new("openai", move |_| {
        all_there.wait();
        Response::text("ok")
    });
    let seen = fan_out(&bench, &[0, 1, 2].map(|item| format!("{}{item}", lines("brief", 100))), true).await;
    assert!(
        seen.iter().all(|each| each.body["messages"][1]["content"].is_string()
            && !each.body.to_string().contains("cache"))
    );
}

#[tokio::test]
async fn groups_mark_their_own_parts_and_nothing_is_written_for_a_prompt_that_stands_alone() {
    let (brief, groups) = (lines("brief", 100), [lines("first", 30), lines("second", 30)]);
    let mut prompts: Vec<_> = (0..6).map(|item| format!("{brief}{}{item}", groups[item % 2])).collect();
    prompts.push(lines("alone", 100));
    for seen in fan_out(&Bench::new("anthropic", slow), &prompts, false).await {
        let group = groups.iter().find(|group| seen.prompt().contains(*group));
        assert_eq!(marked_parts(&seen).last(), group);
        assert!(group.is_none() || seen.body["messages"][0]["content"][0]["text"] == brief);
    }
}

#[tokio::test]
async fn a_call_that_arrives_alone_knows_the_later_ones_from_the_rehearsal() {
    let (bench, brief) = (Bench::new("anthropic", |_| Response::text("ok")), lines("brief", 100));
    (0..3).for_each(|path| bench.log.1.add(&call(path, &format!("{brief}[simulated] {path}"), false)));
    for path in 0..3 {
        let call = call(path, &format!("{brief}{path} is a real answer"), false);
        bench.log.1.add(&call);
        bench.run(call).await;
    }
    assert!(bench.model.seen().iter().all(|seen| marked_parts(seen) == [brief.clone()]));
}

#[tokio::test]
async fn the_end_is_written_only_while_agents_like_this_one_go_on() {
    let prompts: Vec<_> = (0..4).map(|item| lines("brief", 100) + &lines(&item.to_string(), 50)).collect();
    let seen = fan_out(&Bench::new("anthropic", slow), &prompts, true).await;
    assert_eq!(seen.iter().map(|each| marked_parts(each).len()).collect::<Vec<_>>(), [2, 1, 1, 1]);

    let respond = |seen: &Seen| {
        if seen.earlier < 3 {
            Response::call("probe", json!({"say": seen.earlier.to_string()}))
        } else {
            Response::text("ok")
        }
    };
    for seen in fan_out(&Bench::new("anthropic", respond), &prompts[..2], true).await {
        let last = seen.body["messages"].as_array().unwrap().last().unwrap()["content"]
            .as_array()
            .unwrap()
            .last()
            .unwrap();
        // Whether a last request is marked depends on whether the other agent has answered by then.
        assert!(last["cache_control"].is_object() || seen.earlier == 3);
        assert!(seen.body.to_string().matches("cache_control").count() <= 4);
    }
}

#[tokio::test]
async fn any_prompts_arrive_unchanged_in_parts_that_a_wire_takes() {
    let mut dice = fastrand::Rng::with_seed(7);
    let pieces = [
        lines("a", 70),
        lines("b", 12),
        "é".repeat(700),
        " ".repeat(900),
        "\n\n\n".repeat(200),
        "word ".repeat(400),
        "x".to_owned(),
    ];
    for _ in 0..8 {
        let mut prompt = || {
            "Go. ".to_owned()
                + &(0..dice.usize(1..7))
                    .map(|depth| &*pieces[dice.usize(..pieces.len().min(depth * 2 + 2))])
                    .collect::<String>()
        };
        let mut prompts: Vec<_> = (0..12).map(|_| prompt()).collect();
        let seen = fan_out(&Bench::new("anthropic", |_| Response::text("ok")), &prompts, true).await;
        let mut sent: Vec<_> = seen.iter().map(Seen::prompt).collect();
        sent.sort();
        prompts.sort();
        assert_eq!(sent, prompts);
        for Seen { body, .. } in seen {
            assert!(body.to_string().matches("cache_control").count() <= 4);
            assert!(
                body["messages"][0]["content"].as_array().unwrap().iter().all(|part| !part["text"]
                    .as_str()
                    .unwrap()
                    .trim()
                    .is_empty())
            );
        }
    }
}
