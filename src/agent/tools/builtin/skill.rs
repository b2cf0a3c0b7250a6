//! `skill`.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::{Lookup, ToolError, ToolResult, ToolSettings, Workspace};
use crate::agent::tools::text::{bounded, excerpt};
use crate::agent::tools::workspace::{explain, is_in_kin_folder, open_regular_file};

const SKILL_FOLDERS: [&str; 3] = [".kin/skills", ".claude/skills", ".agents/skills"];
const MAIN_FILE: &str = "SKILL.md";
const LARGEST_FILE: u64 = 200_000;

/// Loads a skill: the user's instructions for one kind of task. With no name, lists them.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Skill {
    #[serde(alias = "skill")]
    name: Option<String>,
    /// Another file of the skill.
    file: Option<String>,
    /// Set from the settings, never by a model. It is recorded so that a resume looks in the same place.
    #[schemars(skip)]
    home: Option<PathBuf>,
}

impl Lookup for Skill {
    const NAME: &str = "skill";

    fn completed(self, settings: &ToolSettings) -> Self {
        Self { home: settings.home.clone(), ..self }
    }

    fn look(&self, workspace: &Workspace, _: &CancellationToken) -> ToolResult {
        let skills = self.discover(workspace, usize::MAX)?;
        let Some(name) = self.name.as_deref().filter(|name| !name.is_empty()) else {
            if skills.is_empty() {
                return Ok("[there are no skills]".to_owned());
            }
            let lines = skills.iter().map(|(name, folder)| {
                let text = read(folder, MAIN_FILE);
                format!(
                    "{name}: {}\n",
                    text.map_or_else(|error| format!("[not readable: {error}]"), |text| description(&text))
                )
            });
            return Ok(bounded(lines.collect(), "there are more"));
        };
        let folder = skills.get(name).ok_or_else(|| {
            ToolError(format!("there is no skill {name:?}; call skill with no name to list them"))
        })?;
        let file = self.file.as_deref().unwrap_or(MAIN_FILE);
        read(folder, file).map_err(|error| explain(Path::new(file), &error))
    }
}

/// Whether the workspace or the user has any skill.
pub fn has_skills(workspace: &Workspace, settings: &ToolSettings) -> bool {
    let skill = Skill { name: None, file: None, home: None }.completed(settings);
    !skill.discover(workspace, 1).is_ok_and(|skills| skills.is_empty())
}

impl Skill {
    /// The real folder of each skill, up to `most`. The project's win over the user's.
    fn discover(&self, workspace: &Workspace, most: usize) -> Result<BTreeMap<String, PathBuf>, ToolError> {
        let root = workspace.real_root()?;
        // A cloned project must not link its way to the user's other files, or to the journals.
        let stays_in_project = |folder: &Path| {
            let is_open = |relative: &Path| {
                relative.parent().is_some() && !is_in_kin_folder(relative)
                    || relative.starts_with(SKILL_FOLDERS[0])
            };
            folder.strip_prefix(root).is_ok_and(is_open)
        };
        let mut skills = BTreeMap::new();
        for (base, is_trusted) in
            [(root, false)].into_iter().chain(self.home.as_deref().map(|home| (home, true)))
        {
            let mut entries = Vec::new();
            for folder in SKILL_FOLDERS.map(|folder| base.join(folder)) {
                match folder.read_dir().and_then(Iterator::collect::<io::Result<Vec<_>>>) {
                    Ok(found) => entries.extend(found),
                    Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {}
                    Err(error) => return Err(explain(&folder, &error)),
                }
            }
            for entry in entries {
                if skills.len() == most {
                    return Ok(skills);
                }
                let Ok(folder) = entry.path().canonicalize() else { continue };
                if (is_trusted || stays_in_project(&folder)) && folder.join(MAIN_FILE).is_file() {
                    skills.entry(entry.file_name().to_string_lossy().into_owned()).or_insert(folder);
                }
            }
        }
        Ok(skills)
    }
}

fn read(folder: &Path, file: &str) -> io::Result<String> {
    let folder = Dir::open_ambient_dir(folder, cap_std::ambient_authority())?;
    let (mut file, metadata) = open_regular_file(&folder, Path::new(file))?;
    if metadata.len() > LARGEST_FILE {
        return Err(io::Error::other("it is larger than 200 KB"));
    }
    let mut text = String::new();
    file.read_to_string(&mut text)?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

/// The `description` of the front matter, which is often not valid YAML.
fn description(text: &str) -> String {
    let mut lines = text.lines().skip(1).take_while(|line| line.trim_end() != "---");
    let first = lines.find_map(|line| line.strip_prefix("description:")).unwrap_or_default();
    let continued = lines.take_while(|line| line.starts_with([' ', '\t']));
    let words: Vec<&str> = [first].into_iter().chain(continued).flat_map(str::split_whitespace).collect();
    excerpt(
        words.join(" ").trim_start_matches(['>', '|', '-', ' ']).trim_matches(['"', '\'']).as_bytes(),
        || 0,
    )
}
