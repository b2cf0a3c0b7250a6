//! Silence, usage limits, outages and caps.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use serde_json::json;

use super::bench::*;
use crate::agent::*;
use crate::mock_model::{Interruption, Response};

#[tokio::test]
async fn comments_and_empty_chunks_are_no_sign_of_life() {
    for (wire, filler) in [
        ("anthropic", ": keep-alive\n\n"),
        ("openai", "data: {\"choices\": [{\"delta\": {\"content\": \"\"}}]}\n\n"),
    ] {
        let bench =
            Bench::new(wire, move |_| Response::text("half").interrupted(Interruption::Repeat(filler)));
        let bench = bench.with(|settings| settings.idle_timeout = Duration::from_millis(60));
        assert_has(&failure(bench.reply("task").await), &["silent for 0.06 s"]);
    }
}

#[tokio::test]
async fn a_usage_limit_is_waited_out_by_all_with_the_clock_held() {
    let (end, limit) = (OnceLock::new(), Duration::from_secs(1));
    let bench = Bench::new("openai", move |seen| {
        match end.get_or_init(|| seen.at + limit).checked_duration_since(seen.at) {
            Some(left) => {
                let error = json!({"type": "usage_limit_reached", "message": "spent", "resets_in_seconds": left.as_secs_f64() + 0.05});
                Response::raw(429, "application/json", json!({"error": error}))
            }
            None => Response::text("ok"),
        }
    });
    let later = async {
        while !bench.log.text().contains("WaitingForLimit") {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        let clock = bench.control.settings.gate.clock();
        let (before, began) = (clock.now(), Instant::now());
        std::thread::sleep(Duration::from_millis(20));
        assert!(clock.now() - before < began.elapsed() / 2);
        bench.reply("second").await
    };
    assert_eq!(tokio::join!(bench.reply("first"), later), (text("ok"), text("ok")));
    let log = bench.log.text();
    assert_eq!(
        (bench.model.seen().len(), log.matches("LimitLifted").count()),
        (3, log.matches("WaitingForLimit").count())
    );
}

#[tokio::test]
async fn a_usage_limit_that_outlasts_its_named_ends_ends_the_run() {
    let bench =
        Bench::new("openai", |_| Response::status(429, "usage_limit_reached").header("retry-after", "0.05"));
    assert_has(&bench.fan_out(1).await.unwrap_err(), &["is used up"]);
}

#[tokio::test]
async fn a_server_that_has_answered_is_waited_for_one_request_at_a_time() {
    for agents in [1, 6] {
        let requests = AtomicUsize::new(0);
        let bench = Bench::new("openai", move |_| match requests.fetch_add(1, SeqCst) {
            1..60 => Response::status(503, "down").after(Duration::from_millis(2)),
            _ => Response::text("ok"),
        });
        bench.reply("before").await;
        assert_eq!(bench.fan_out(agents).await.unwrap(), vec![text("ok"); agents]);
        assert!(bench.model.seen()[30..60].iter().all(|seen| seen.in_flight == 1));
        assert_has(&bench.log.text(), &["the server is down, and is waited for until"]);
    }
}

#[tokio::test]
async fn a_cap_stops_an_agent_before_its_next_request() {
    struct OneRequest(AtomicUsize);

    impl Supervisor for OneRequest {
        fn before_request(&self) -> BoxFuture<'_, Result<(), CapReached>> {
            Box::pin(async { if self.0.fetch_add(1, SeqCst) == 0 { Ok(()) } else { Err(CapReached) } })
        }
    }

    let mut bench = Bench::new("openai", |_| Response::call("probe", "{}"));
    bench.control.supervisor = Arc::new(OneRequest(AtomicUsize::new(0)));
    let outcome = bench.run(request("task", |_| {})).await;
    assert_eq!((outcome.reply, outcome.transcript.len(), bench.model.seen().len()), (Reply::Cancelled, 3, 1));
}
