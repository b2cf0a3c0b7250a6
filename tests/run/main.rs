//! Running, resuming and managing runs. Needs `git` installed.

#[path = "../common/mod.rs"]
mod common;

mod caps;
mod command_line;
mod journal;
mod kills;
mod library;
mod plan;
mod primitives;
mod resume;
mod runs;
mod steering;
mod steps;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use common::mock_model::{MockModel, Response};

/// A model that the prompt steers by its first word. Every other answer is one of a kind.
fn model() -> MockModel {
    let serial = AtomicUsize::new(0);
    MockModel::start(move |seen| {
        let prompt = seen.prompt();
        let (verb, rest) = prompt.split_once(' ').unwrap_or((&prompt, ""));
        let unique = || Response::text(format!("{prompt} #{}", serial.fetch_add(1, Ordering::Relaxed)));
        match (verb, seen.tool_results().pop()) {
            (_, Some(result)) => Response::text(result),
            ("say", _) => Response::text(rest),
            ("json", _) if seen.is_forced() => Response::structured(rest),
            ("json", _) => Response::text(rest),
            ("read", _) => Response::call("read_file", serde_json::json!({ "path": rest })),
            ("write", _) => Response::call("write_file", serde_json::json!({ "path": rest, "content": "x" })),
            ("fail", _) => Response::status(400, "the prompt is bad"),
            ("flaky", _) if seen.earlier == 0 => Response::status(400, "not this time"),
            ("unauthorized", _) => Response::status(401, "the key is wrong"),
            ("hang", _) if seen.earlier == 0 => unique().after(Duration::from_secs(600)),
            ("slow", _) => unique().after(Duration::from_millis(rest.parse().unwrap_or(200))),
            _ => unique(),
        }
    })
}

/// One agent for each word of `args`.
const REVIEW: &str = r#"
    reviews = await parallel([lambda f=f: agent(f"review {f}", {"label": f}) for f in args.split()])
    return "|".join([review or "" for review in reviews])"#;

/// On a thread of its own, so that the test may block.
fn in_background<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> std::thread::JoinHandle<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    std::thread::spawn(move || runtime.block_on(work))
}

#[track_caller]
fn assert_says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
