//! Opens the user's browser. Other processes can read a command line, so the browser is given a
//! private file that leads to the address, and not the address itself.

use std::io::{self, Write};
use std::path::Path;
use std::process::Stdio;

use tempfile::TempPath;

const OPENER: &str = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };

/// The file is removed when the result is dropped.
pub fn open_browser(address: &str, state_folder: &Path) -> io::Result<TempPath> {
    let folder = state_folder.join("viewer");
    crate::run::places::create_private_folder(&folder)?;
    let mut page = tempfile::Builder::new().prefix("open-").suffix(".html").tempfile_in(folder)?;
    // A script and no `refresh`, so that a text browser does not use the credential up.
    write!(page, "<!doctype html><title>kinflow</title><script>location.replace({address:?})</script>")?;
    let mut opener = tokio::process::Command::new(OPENER);
    // In a group of its own, the browser outlives a Ctrl-C here.
    opener.arg(page.path()).process_group(0);
    opener.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    Ok(page.into_temp_path())
}
