//! One run as a single page that needs no server: the Viewer's modules, and each of its documents.

use std::io::{self, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Map, json};

use super::documents::{Documents, Options, Problem};
use super::keys::Keys;
use super::records::artifact_names;
use super::{Folder, assets, random_token};
use crate::run::{RunId, StepKind, StoredRun};

/// `keys` are blanked wherever they stand, as is any text that has the shape of a key.
pub fn export(folder: Folder, id: &RunId, keys: &[String], page: &mut impl Write) -> Result<(), Problem> {
    // The error would quote the keys.
    let keys = Keys::blanked(keys).map_err(|_| io::Error::other("the keys to blank are too long"))?;
    let documents = Documents::new(folder, keys);
    let (summary, paths, agents) = documents.with_run(id, |run| {
        let agents = run.state.agents.iter().filter(|row| row.kind == StepKind::Agent);
        (run.state.summary(), paths_of(run), agents.map(|row| row.agent).collect::<Vec<_>>())
    })?;
    let (before, after) = assets::page_around(&head()?);
    page.write_all(before.as_bytes())?;
    let list = json!({"runs": [summary], "total": 1, "problems": []});
    embed(page, "runs", &documents.encode(&list)?)?;
    for path in paths {
        let document = documents.read(&path, Options::default()).transpose().unwrap_or(Err(Problem::Unknown));
        let document =
            document.or_else(|problem| documents.encode(&json!({"problem": problem.to_string()})))?;
        embed(page, &path, &document)?;
    }
    for step in agents {
        let mut next = Some(0);
        while let Some(first) = next {
            let messages;
            (messages, next) = documents.transcript(id, step, first)?;
            embed(
                page,
                &format!("runs/{id}/steps/{step}/transcript/{first}"),
                &documents.encode(&messages)?,
            )?;
        }
    }
    page.write_all(after.as_bytes())?;
    Ok(page.flush()?)
}

/// Of every document of the run but its transcripts.
fn paths_of(run: &StoredRun) -> Vec<String> {
    let mut paths = ["", "/script", "/plan", "/chain"].map(String::from).to_vec();
    paths.extend(artifact_names(&run.state.artifacts).iter().map(|name| format!("/artifacts/{name}")));
    for row in &run.state.agents {
        paths.push(format!("/steps/{}", row.agent));
        paths.extend(row.branch.as_ref().map(|_| format!("/steps/{}/diff", row.agent)));
    }
    paths.iter().map(|path| format!("runs/{}{path}", run.id)).collect()
}

/// The policy, the style and the modules. A module in a `data:` address has no neighbours, so an
/// import map gives each a name.
fn head() -> io::Result<String> {
    let nonce = random_token()?;
    let as_address = |&(name, text): &(&str, &str)| {
        let text = STANDARD.encode(text.replace("from \"./", "from \"kinflow/"));
        (format!("kinflow/{name}"), format!("data:text/javascript;base64,{text}").into())
    };
    let map = json!({"imports": assets::MODULES.iter().map(as_address).collect::<Map<_, _>>()});
    let (policy, style) = (assets::policy(&format!("'nonce-{nonce}'")), assets::STYLE);
    Ok(format!(
        "<meta http-equiv=\"content-security-policy\" content=\"{policy}\">\n\
         <style nonce=\"{nonce}\">{style}</style>\n\
         <script type=\"importmap\" nonce=\"{nonce}\">{map}</script>\n\
         <script type=\"module\" nonce=\"{nonce}\">import \"kinflow/main.js\";</script>"
    ))
}

/// With no `<` in it, nothing in a document can end its element.
fn embed(page: &mut impl Write, path: &str, json: &str) -> io::Result<()> {
    let path = path.replace('&', "&amp;").replace('"', "&quot;").replace('<', "&lt;");
    let json = json.replace('<', "\\u003c");
    writeln!(page, r#"<script type="application/json" data-path="{path}">{json}</script>"#)
}
