//! `kinflow runs list`.

use std::fmt::Write;
use std::process::ExitCode;

use clap::Args;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::json;

use crate::cli::{Exit, flags, output, ui};
use crate::run::{RunStore, RunSummary};

const USUAL_LIMIT: usize = 50;

#[derive(Args)]
pub struct ListArgs {
    /// How many runs to list
    #[arg(long, value_name = "N", default_value_t = USUAL_LIMIT)]
    limit: usize,
    /// List every run
    #[arg(long, conflicts_with = "limit")]
    all: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

impl ListArgs {
    pub fn newest(json: bool) -> Self {
        Self { limit: USUAL_LIMIT, all: false, json }
    }
}

pub fn execute(store: &RunStore, args: &ListArgs) -> Exit {
    let ids = store.ids()?;
    let listed = if args.all { &ids[..] } else { &ids[..args.limit.min(ids.len())] };
    let summarize = |id| store.summary(id).inspect_err(|error| ui::say(&format!("warning: {error}"))).ok();
    let runs: Vec<RunSummary> = listed.iter().filter_map(summarize).collect();
    if args.json {
        output::print_json(&json!({ "runs": runs, "total": ids.len() }))?;
    } else if ids.is_empty() {
        ui::say("There are no runs in this folder yet.");
        if let Some(above) =
            flags::workspace()?.ancestors().skip(1).find(|folder| folder.join(".kin/runs").is_dir())
        {
            ui::say(&format!(
                "Each folder has its own runs; `kinflow -C {} runs` shows some.",
                above.display()
            ));
        }
    } else {
        output::print_text(&table(&runs))?;
        if listed.len() < ids.len() {
            ui::say(&format!("{} older runs are not listed; --all lists them", ids.len() - listed.len()));
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn table(runs: &[RunSummary]) -> String {
    let zone = TimeZone::system();
    let mut table = String::from(
        "RUN             STATUS       STARTED               TIME   LIVE  REPLAYED  FAILED     TOKENS      COST  WORKFLOW\n",
    );
    for run in runs {
        let RunSummary { info, status, agents, .. } = run;
        let _ = writeln!(
            table,
            "{}  {status:11}  {}  {:>8}  {:5}  {:8}  {:6}  {:9}  {:>8}  {}{}",
            info.run_id,
            local_time(info.started_at, &zone),
            ui::duration(run.elapsed_ms),
            agents.live,
            agents.replayed,
            agents.failed,
            run.usage.total(),
            ui::cost(run.usage).unwrap_or("-".into()),
            ui::safe_line(info.title()),
            if info.simulated { " (simulated)" } else { "" },
        );
    }
    table
}

pub fn local_time(unix_ms: u64, zone: &TimeZone) -> String {
    let time = Timestamp::from_millisecond(unix_ms as i64).unwrap_or_default();
    zone.to_datetime(time).strftime("%Y-%m-%d %H:%M").to_string()
}
