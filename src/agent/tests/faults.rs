//! Providers that fail.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use serde_json::json;

use super::bench::*;
use crate::agent::*;
use crate::mock_model::{Interruption, Response};

fn transient_faults() -> Vec<Response> {
    let half = |interruption| Response::text("half an ans").interrupted(interruption);
    vec![
        Response::status(429, "Rate limit reached. Add a payment method under billing"),
        Response::status(500, "oops"),
        Response::raw(502, "text/html", "<h1>Bad gateway</h1>"),
        Response::status(529, "Overloaded"),
        Response::raw(200, "application/json", json!({"error": {"message": "upstream failed"}})),
        Response::raw(200, "text/event-stream", ""),
        Response::raw(200, "text/event-stream", "data: [DONE]\n\n"),
        Response::raw(200, "application/json", json!({"code": 500, "msg": "no route"})),
        half(Interruption::Cut),
        half(Interruption::EarlyEnd),
        half(Interruption::Error(json!({"type": "overloaded_error", "message": "Overloaded"}))),
        half(Interruption::Error(
            json!({"code": 500, "type": "server_error", "message": "Context size has been exceeded."}),
        )),
    ]
}

#[tokio::test]
async fn transient_faults_are_retried() {
    for wire in WIRES {
        for fault in transient_faults() {
            let shown = format!("{wire} {fault:?}");
            let bench =
                Bench::new(
                    wire,
                    move |seen| if seen.earlier < 2 { fault.clone() } else { Response::text("whole") },
                );
            assert_eq!(bench.reply("task").await, text("whole"), "{shown}");
            assert_eq!(bench.model.seen().len(), 3, "{shown}");
            assert_has(&bench.log.text(), &["Waiting"]);
        }
    }
}

#[tokio::test]
async fn a_stale_connection_is_replaced_without_backoff() {
    for wire in WIRES {
        let whole = Response::text("whole");
        let bench = Bench::new(wire, move |seen| {
            if seen.earlier == 0 { whole.clone().interrupted(Interruption::HangUp) } else { whole.clone() }
        });
        assert_eq!(bench.reply("task").await, text("whole"));
        assert_eq!(bench.model.seen().len(), 2);
        assert!(!bench.log.text().contains("Waiting"), "{}", bench.log.text());
    }
}

#[tokio::test]
async fn retries_are_bounded_and_a_cut_answer_is_never_whole() {
    for wire in WIRES {
        let bench = Bench::new(wire, |_| Response::text("half an ans").interrupted(Interruption::EarlyEnd));
        let outcome = bench.run(request("task", |_| {})).await;
        assert_has(&failure(outcome.reply), &["failed mid-run", "cut off, after 5 tries", "\n\nhalf an ans"]);
        // Only this wire reports usage before the end, and every try is paid for.
        assert_eq!(outcome.usage.input_tokens, if wire == "anthropic" { 500 } else { 0 });
    }
}

#[tokio::test]
async fn silence_is_a_fault() {
    for silent in [
        Response::text("late").after(Duration::from_secs(60)),
        Response::text("half").interrupted(Interruption::Silence),
    ] {
        let bench = Bench::new("openai", move |_| silent.clone())
            .with(|settings| settings.idle_timeout = Duration::from_millis(30));
        assert_has(
            &failure(bench.reply("task").await),
            &["silent for 0.03 s (--idle-timeout), after 5 tries"],
        );
    }
}

#[tokio::test]
async fn retry_after_holds_back_every_agent() {
    let bench = Bench::new("openai", |seen| match (seen.prompt().as_str(), seen.earlier) {
        ("first", 0) => Response::status(429, "slow down").header("retry-after", "0.3"),
        _ => Response::text("ok"),
    });
    let later = async {
        while !bench.log.text().contains("Waiting") {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        bench.reply("second").await
    };
    assert_eq!(tokio::join!(bench.reply("first"), later), (text("ok"), text("ok")));
    let seen = bench.model.seen();
    assert!(seen[1..].iter().all(|later| later.at - seen[0].at >= Duration::from_millis(300)));
}

#[tokio::test]
async fn a_rate_limit_narrows_the_fan_out_and_it_widens_again() {
    let requests = AtomicUsize::new(0);
    let bench = Bench::new("openai", move |seen| match requests.fetch_add(1, SeqCst) {
        ..40 if seen.in_flight > 2 => Response::status(429, "too many at once"),
        _ => Response::text("ok").after(Duration::from_millis(25)),
    });
    assert_eq!(bench.fan_out(120).await.unwrap(), vec![text("ok"); 120]);
    let seen = bench.model.seen();
    assert!(seen.len() - 120 < 20, "{} requests were refused", seen.len() - 120);
    assert!(seen[80..].iter().any(|seen| seen.in_flight > 3));
}

#[tokio::test]
async fn a_dead_provider_ends_the_run_after_a_few_requests() {
    for fault in [
        Response::status(503, "down"),
        Response::status(429, "never"),
        Response::text("x").interrupted(Interruption::Cut),
    ] {
        let bench = Bench::new("openai", move |_| fault.clone());
        assert_has(&bench.fan_out(60).await.unwrap_err(), &["fails every request"]);
        assert!(bench.model.seen().len() <= 30, "{} requests", bench.model.seen().len());
    }
}

#[tokio::test]
async fn a_blip_or_a_few_bad_prompts_do_not_end_the_run() {
    let bench = Bench::new("openai", |seen| {
        if seen.earlier < 2 { Response::status(503, "blip") } else { Response::text("ok") }
    });
    assert_eq!(bench.fan_out(30).await.unwrap(), vec![text("ok"); 30]);

    let bench = Bench::new("openai", |seen| {
        if seen.prompt().ends_with('0') { Response::status(500, "poison") } else { Response::text("ok") }
    });
    let replies = bench.fan_out(30).await.unwrap();
    assert_eq!(replies.iter().filter(|reply| **reply == text("ok")).count(), 27);
}

#[tokio::test]
async fn a_server_that_is_down_gets_one_clear_message() {
    // Bound but not listening, so that the port stays ours and refuses.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = format!("http://{}/v1", socket.local_addr().unwrap());
    let bench =
        Bench::new("openai", |_| unreachable!()).with(|settings| settings.base_url = Some(address.clone()));
    assert_has(
        &bench.fan_out(60).await.unwrap_err(),
        &[&address, "cannot be reached", "Check that it is running"],
    );
}

#[tokio::test]
async fn faults_that_no_retry_mends_end_the_run_at_once() {
    let quota =
        json!({"error": {"type": "insufficient_quota", "message": "You exceeded your current quota"}});
    let with_code =
        |status, code| Response::raw(status, "application/json", json!({"error": {"code": code}}));
    let cases = [
        (Response::status(401, &format!("Incorrect API key provided: {KEY}.")), "provided: [key]). Check "),
        (Response::status(403, "Country, region, or territory not supported"), "denies access"),
        (with_code(429, "credit_balance_exhausted"), "quota"),
        (with_code(429, "organization_usage_limit_exceeded"), "quota"),
        (with_code(429, "project_spend_limit_exceeded"), "quota"),
        (with_code(429, "billing_not_active"), "quota"),
        (Response::status(429, "You have reached your API usage limits"), "quota"),
        (Response::status(404, "no such thing"), "has no model \"qwen-high\""),
        (Response::status(400, "The model `qwen-high` does not exist"), "has no model"),
        (Response::raw(429, "application/json", quota), "quota"),
        (Response::status(400, "Your credit balance is too low to access the API"), "quota"),
        (Response::status(402, "pay"), "quota"),
        (with_code(429, "usage_limit_reached"), "quota"),
        (
            Response::status(
                400,
                "You have reached your API usage limits. You will regain access on 2100-02-01 at 12:00 UTC.",
            ),
            "until 2100-02-0",
        ),
        (Response::status(429, "later").header("retry-after", "86400"), "past --max-wait (21600 s)"),
        (
            Response::status(429, "later").header("retry-after", "Fri, 01 Jan 2100 00:00:00 GMT"),
            "usage limit until 2",
        ),
        (Response::raw(200, "text/html", "<html>"), "web page"),
        (Response::status(307, "").header("location", "/elsewhere"), "redirect"),
    ];
    for wire in WIRES {
        for (fault, expected) in cases.clone() {
            let bench = Bench::new(wire, move |_| fault.clone());
            assert_has(&bench.fan_out(1).await.unwrap_err(), &[expected]);
            assert_eq!(bench.bodies().iter().filter(|body| body.is_object()).count(), 1, "{expected}");
        }
    }
}

#[tokio::test]
async fn a_rejected_request_fails_its_agent_without_a_retry() {
    let bench = Bench::new("openai", |_| Response::status(400, "bad\x1b[31m\nrequest"));
    assert_eq!(
        failure(bench.reply("task").await),
        "subagent agent#0 failed mid-run: HTTP 400: bad [31m request"
    );
    assert_eq!(bench.model.seen().len(), 1);
}

#[tokio::test]
async fn a_full_context_drops_old_results_before_it_fails() {
    let full = [
        (
            "openai",
            json!({"error": {"code": 400, "type": "exceed_context_size_error", "message": "too big"}}),
        ),
        (
            "anthropic",
            json!({"error": {"type": "invalid_request_error", "message": "prompt is too long: 9 tokens > 8 maximum"}}),
        ),
        ("responses", json!({"error": {"code": "context_length_exceeded", "message": "too big"}})),
    ];
    for (wire, full) in full {
        let bench = Bench::new(wire, move |seen| match seen.tool_results() {
            results if results.concat().len() + seen.prompt().len() > 2500 => {
                Response::raw(400, "application/json", &full)
            }
            results if results.len() < 4 => {
                Response::call("probe", json!({"say": results.len().to_string().repeat(1000)}))
            }
            results => Response::text(results.iter().map(|result| &result[..1]).collect::<String>()),
        });
        let outcome = bench.run(request("task", |_| {})).await;
        assert_eq!(outcome.reply, text("[[23"));
        assert_has(&format!("{:?}", outcome.transcript[2]), &["0000"]);
        assert_has(&failure(bench.reply(&"long ".repeat(600)).await), &["context is full"]);
    }
}

#[tokio::test]
async fn a_key_reaches_no_outcome_and_no_report() {
    let bench = Bench::new("openai", |seen| match seen.earlier {
        0 => Response::status(500, &format!("you sent {KEY}")),
        1 => Response::call("probe", json!({"say": format!("KEY={KEY}")})),
        _ => Response::text(seen.tool_results().concat()),
    });
    let outcome = bench.run(request("task", |_| {})).await;
    assert_eq!(outcome.reply, text("KEY=[key]"));
    assert!(!format!("{outcome:?}{}", bench.log.text()).contains(KEY));
}

#[tokio::test]
async fn cancelling_ends_a_request_and_a_wait() {
    for response in [
        Response::text("late").after(Duration::from_secs(60)),
        Response::status(429, "wait").header("retry-after", "200"),
    ] {
        let bench = Bench::new("openai", move |_| response.clone());
        let cancel = async {
            while bench.model.seen().is_empty() {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            bench.control.cancel.cancel();
        };
        assert_eq!(tokio::join!(bench.reply("task"), cancel).0, Reply::Cancelled);
    }
}
