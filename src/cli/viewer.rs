//! `kinflow ui` and `kinflow runs export`.

use std::io::{self, BufWriter};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Args;
use serde_json::json;

use super::CliError;
use super::{Exit, flags, output, plan, runtime};
use crate::agent::state_folder;
use crate::run::{RunStore, Script};
use crate::settings::{Settings, Sources};
use crate::ui;
use crate::viewer::{self, Folder, Server};

#[derive(Args)]
pub struct UiArgs {
    /// Print the address, and open no browser
    #[arg(long)]
    no_open: bool,
    /// Print the address as one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
pub struct ExportArgs {
    /// A run's id, the start of its id, or `last`
    run_id: String,
    /// The page to write
    #[arg(value_name = "FILE.html")]
    file: PathBuf,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

fn folder() -> Result<Folder, CliError> {
    let plan_of = |script: &Script| runtime::block_on(plan::of_stored(script))?;
    Ok(Folder { workspace: flags::workspace()?, state_folder: state_folder(), plan_of })
}

/// Serves until Ctrl-C or SIGTERM.
pub fn serve(args: &UiArgs) -> Exit {
    let cannot_serve = |error: io::Error| format!("cannot serve the Viewer: {error}");
    runtime::block_on(async {
        let signal = runtime::next_signal();
        let mut server = Server::bind(folder()?).await.map_err(cannot_serve)?;
        if args.json {
            output::print_json(&json!({"url": server.address()}))?;
        } else {
            output::print_text(&format!("{}\n", server.address()))?;
            ui::say("This address works once. Ctrl-C stops the Viewer, and runs go on.");
        }
        if !args.no_open
            && let Err(error) = server.open_browser()
        {
            ui::say(&format!("note: no browser was opened ({error}); open the address yourself"));
        }
        tokio::select! {
            served = server.serve() => served.map_err(cannot_serve)?,
            signal = signal => signal?,
        }
        Ok(ExitCode::SUCCESS)
    })?
}

pub fn export(store: &RunStore, args: &ExportArgs) -> Exit {
    let (id, folder) = (store.resolve(&args.run_id)?, folder()?);
    let settings = Settings::resolve(&folder.workspace, Sources::default())?;
    let keys = [settings.secrets(), settings.tools.credential_values()].concat();
    let cannot_write = |error: io::Error| format!("cannot write {}: {error}", args.file.display());
    // A failed export leaves the file as it was.
    let beside = args.file.parent().unwrap_or(Path::new("."));
    let mut draft = tempfile::NamedTempFile::new_in(beside).map_err(cannot_write)?;
    viewer::export(folder, &id, &keys, &mut BufWriter::new(&mut draft))
        .map_err(|problem| format!("cannot export run {id}: {problem}"))?;
    draft.persist(&args.file).map_err(|failed| cannot_write(failed.error))?;
    match args.json {
        true => output::print_json(&json!({"run_id": id, "file": args.file.to_string_lossy()}))?,
        false => output::print_text(&format!("wrote run {id} to {}\n", args.file.display()))?,
    }
    Ok(ExitCode::SUCCESS)
}
