// Compiles, checks and runs a workflow on an agent of your own: `cargo run --example embed`.

use std::sync::Arc;

use kinflow::agent::{Agent, Control, Outcome, Request, Running};
use kinflow::{RunRequest, Runner, Source};

const SCRIPT: &str = r#"async def main():
    return str(await parallel([agent(f"hello {name}") for name in args.split()]))"#;

struct Shout;

impl Agent for Shout {
    fn run<'a>(&'a self, request: &'a Request, _: &'a Control) -> Running<'a> {
        Box::pin(async move { Outcome::text(request.prompt.to_uppercase()) })
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let runner = Runner::new(".", Arc::new(Shout));
    let workflow = runner.compile(Source::new("greet.py", SCRIPT), false)?;
    let outcome = runner.run(&workflow, RunRequest::new("ada grace")).await;
    println!("{}: {}", outcome.status, outcome.result.or(outcome.error).unwrap_or_default());
    Ok(())
}
