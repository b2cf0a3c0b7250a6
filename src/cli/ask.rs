//! `kinflow ask`.

use clap::Args;

use super::flags::{RunnerFlags, SessionFlags, configured_caps};
use super::{Exit, output, session};
use crate::agent::{Agent, Config, Usage};
use crate::harness::{Commission, Unwritten, Written, write_script};
use crate::run::{Outcome, RunRequest, Status};
use crate::ui::{self, Console};

#[derive(Args)]
pub struct AskArgs {
    /// What the workflow is to do
    #[arg(required = true)]
    goal: Vec<String>,
    /// How often a draft with errors goes back to the model
    #[arg(long, value_name = "N", default_value_t = 3)]
    repairs: u32,
    #[command(flatten)]
    session: SessionFlags,
    #[command(flatten)]
    runner: RunnerFlags,
}

pub fn execute(args: AskArgs) -> Exit {
    let goal = args.goal.join(" ");
    if goal.trim().is_empty() {
        return Err("the goal is empty; say what the workflow is to do".into());
    }
    let console = Console::new(false);
    let setup = args.runner.setup(console.gate(), configured_caps)?;
    // Said now, it costs no tokens.
    if !(args.session.yes || setup.runner.simulated || console.can_ask()) {
        return Err(
            "the script will need approval, and there is no terminal to ask at; pass --yes to run it unseen"
                .into(),
        );
    }
    let author = args.runner.agents.router(&Config::load()?)?;
    if author.model().is_none() && setup.runner.simulated {
        return Err("a model must write the script, even with --simulate: give --model PROVIDER:NAME".into());
    }
    author.check_model(None)?;
    let cancel = session::cancel_on_signal()?;
    let on_rejected =
        |diagnostics: &str| ui::say(&format!("{diagnostics}\n\nthe model is repairing its draft"));
    let commission = Commission {
        author: &author,
        runner: &setup.runner,
        goal: &goal,
        repairs: args.repairs,
        cancel: &cancel,
        on_rejected: &on_rejected,
    };
    ui::say("the model is writing the workflow");
    let outcome = session::block_on(async {
        let Written { value, usage } = write_script(&commission).await;
        let workflow = match value {
            Ok(workflow) => workflow,
            Err(unwritten) => return outcome_of(unwritten, usage),
        };
        let request =
            RunRequest { goal: Some(goal.clone()), cancel: cancel.clone(), ..RunRequest::default() };
        let ran = session::approve_and_run(&setup, &workflow, request, &args.session, &console).await;
        let mut outcome = ran.unwrap_or_else(Outcome::rejected);
        outcome.usage += usage;
        outcome
    })?;
    Ok(output::report(&outcome, args.session.json))
}

fn outcome_of(unwritten: Unwritten, usage: Usage) -> Outcome {
    let status = match unwritten {
        Unwritten::Rejected(_) => Status::Rejected,
        Unwritten::Failed(_) => Status::Error,
        Unwritten::Cancelled => Status::Cancelled,
    };
    Outcome { status, usage, ..Outcome::rejected(unwritten) }
}
