//! Finding profiles by name. Only the start of each file is read until its profile is asked for.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use super::fields::declared_name;
use super::{DEFAULT_PROFILE, Profile, bundled, parse};

const LARGEST_FILE: u64 = 1 << 20;
const DEEPEST_FOLDER: usize = 8;
const MOST_NAMES_SHOWN: usize = 30;

/// The profiles that a workspace can name.
#[derive(Clone, Debug)]
pub struct Profiles {
    by_name: BTreeMap<String, Entry>,
    /// Files and folders that were passed over, and why.
    skipped: Vec<String>,
}

#[derive(Clone, Debug)]
struct Entry {
    /// None for a profile that is made in code.
    file: Option<PathBuf>,
    /// False for a file's second name.
    is_listed: bool,
    /// A broken file keeps its name, so that a profile further down, which may allow more, does
    /// not answer in its place.
    loaded: OnceLock<Result<Arc<Profile>, String>>,
}

/// A Markdown file in a folder of profiles.
struct Candidate {
    path: PathBuf,
    stem: String,
    declared_name: Option<String>,
    /// It lies directly in the folder, under a name in lower case. That is then its first name.
    is_named_by_file: bool,
}

impl Profiles {
    pub fn bundled() -> Self {
        let mut profiles = Self { by_name: BTreeMap::new(), skipped: Vec::new() };
        bundled::profiles().for_each(|profile| profiles.insert(profile));
        profiles
    }

    /// The project's profiles, over the user's, over the bundled ones.
    pub fn discover(workspace: &Path, home: Option<&Path>) -> Self {
        let mut profiles = Self::bundled();
        for root in home.filter(|home| *home != workspace).into_iter().chain([workspace]) {
            for folder in [".claude/agents", ".kin/agents"] {
                profiles.add_folder(&root.join(folder));
            }
        }
        profiles
    }

    pub fn insert(&mut self, profile: Profile) {
        let name = profile.name.clone();
        self.by_name
            .insert(name, Entry { file: None, is_listed: true, loaded: Ok(Arc::new(profile)).into() });
    }

    /// The profile that `agentType` names (None: the default), or why it cannot be used.
    pub fn get(&self, name: Option<&str>) -> Result<Arc<Profile>, String> {
        let name = name.unwrap_or(DEFAULT_PROFILE);
        self.find(name).cloned().unwrap_or_else(|| {
            let mut known: Vec<_> = self.listed().map(|(name, _)| name.as_str()).collect();
            known.sort_by_cached_key(|known| {
                strsim::levenshtein(known, &name[..name.floor_char_boundary(100)])
            });
            let more = if known.len() > MOST_NAMES_SHOWN { " and more" } else { "" };
            known.truncate(MOST_NAMES_SHOWN);
            known.sort_unstable();
            Err(format!("unknown profile {name:?}: use one of {}{more}", known.join(", ")))
        })
    }

    /// Why the file of this name cannot be used, if there is one and it cannot.
    pub fn fault_of(&self, name: &str) -> Option<String> {
        self.find(name)?.as_ref().err().cloned()
    }

    /// The profiles that can be used, each once. It reads every file.
    pub fn iter(&self) -> impl Iterator<Item = &Arc<Profile>> {
        self.listed().flat_map(|(name, entry)| entry.load(name))
    }

    /// Every name that [`Self::get`] knows, those of broken files too. It reads no file.
    pub fn names(&self) -> Vec<String> {
        let aliases = bundled::ALIASES
            .iter()
            .map(|(alias, _)| *alias)
            .filter(|alias| !self.by_name.contains_key(*alias));
        self.by_name.keys().cloned().chain(aliases.map(String::from)).collect()
    }

    /// One line for each file that was skipped or is broken, and for each note. It reads every file.
    pub fn warnings(&self) -> Vec<String> {
        let of_files = self.listed().flat_map(|(name, entry)| match entry.load(name) {
            Ok(profile) => profile.notes.clone(),
            Err(fault) => vec![fault.clone()],
        });
        self.skipped.iter().cloned().chain(of_files).collect()
    }

    fn find(&self, name: &str) -> Option<&Result<Arc<Profile>, String>> {
        let meant = || bundled::ALIASES.iter().find(|(alias, _)| *alias == name).map(|(_, meant)| *meant);
        let (name, entry) =
            self.by_name.get_key_value(name).or_else(|| self.by_name.get_key_value(meant()?))?;
        Some(entry.load(name))
    }

    fn listed(&self) -> impl Iterator<Item = (&String, &Entry)> {
        self.by_name.iter().filter(|(_, entry)| entry.is_listed)
    }

    /// Within one folder, the name of a file that is named by it goes first, then `name` fields,
    /// then the names of other files.
    fn add_folder(&mut self, folder: &Path) {
        let mut files = Vec::new();
        self.collect(folder, 0, &mut HashSet::new(), &mut files);
        files.sort_unstable_by(|left, right| left.path.as_os_str().cmp(right.path.as_os_str()));
        let numbered = || files.iter().enumerate();
        let claims =
            (numbered().filter(|(_, file)| file.is_named_by_file).map(|(at, file)| (at, &file.stem)))
                .chain(numbered().filter_map(|(at, file)| Some((at, file.declared_name.as_ref()?))))
                .chain(numbered().map(|(at, file)| (at, &file.stem)));
        let (mut taken, mut has_name) = (HashSet::new(), vec![false; files.len()]);
        for (at, name) in claims.filter(|(_, name)| taken.insert(*name)) {
            let is_listed = !std::mem::replace(&mut has_name[at], true);
            // A second name that takes the place of a listed profile stands in the list for it.
            let is_listed = is_listed || self.by_name.get(name).is_some_and(|entry| entry.is_listed);
            let entry = Entry { file: Some(files[at].path.clone()), is_listed, loaded: OnceLock::new() };
            self.by_name.insert(name.clone(), entry);
        }
        for (_, file) in numbered().filter(|(at, _)| !has_name[*at]) {
            self.skip(&file.path, "other files in its folder have both of its names");
        }
    }

    fn collect(
        &mut self,
        folder: &Path,
        depth: usize,
        linked: &mut HashSet<PathBuf>,
        files: &mut Vec<Candidate>,
    ) {
        let entries = match std::fs::read_dir(folder) {
            Ok(entries) => entries,
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return,
            Err(error) => return self.skip(folder, error),
        };
        for entry in entries.flatten().filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
        {
            let (path, kind) = (entry.path(), entry.file_type().ok());
            let is_link_to_folder = kind.is_some_and(|kind| kind.is_symlink()) && path.is_dir();
            if is_link_to_folder || kind.is_some_and(|kind| kind.is_dir()) {
                // A link to a folder above would lead in a circle, or through the whole disk.
                let mut is_new = |real: PathBuf| {
                    folder.canonicalize().is_ok_and(|own| !own.starts_with(&real)) && linked.insert(real)
                };
                if depth < DEEPEST_FOLDER
                    && (!is_link_to_folder || path.canonicalize().is_ok_and(&mut is_new))
                {
                    self.collect(&path, depth + 1, linked, files);
                }
            } else if path.extension().is_some_and(|extension| extension == "md") {
                // Reading from a link to a terminal or to standard input would take what the user types.
                let is_file = kind.is_some_and(|kind| kind.is_file()) || path.is_file();
                let start = if is_file { read_start(&path) } else { Start::Unreadable };
                files.extend(self.examine(path, start, depth == 0));
            }
        }
    }

    fn examine(&mut self, path: PathBuf, start: Start, is_at_top: bool) -> Option<Candidate> {
        let stem = path.file_stem()?.to_string_lossy().into_owned();
        let is_named_by_file = is_at_top && is_plain_name(&stem) && stem != "readme";
        let declared_name = match start {
            Start::FrontMatter(name) => name,
            Start::Toml => {
                self.skip(&path, "write its front matter between `---` lines, not `+++`");
                return None;
            }
            // A README, or other notes that are kept beside the profiles.
            Start::Prose if !is_named_by_file => return None,
            Start::Prose | Start::Unreadable => None,
        };
        let is_readme = declared_name.is_none() && stem.to_ascii_lowercase().starts_with("readme");
        (!is_readme).then_some(Candidate { path, stem, declared_name, is_named_by_file })
    }

    fn skip(&mut self, path: &Path, reason: impl std::fmt::Display) {
        self.skipped.push(format!("{} is skipped: {reason}", path.display()));
    }
}

impl Entry {
    fn load(&self, name: &str) -> &Result<Arc<Profile>, String> {
        self.loaded.get_or_init(|| {
            let path = self.file.clone().unwrap_or_default();
            let parsed = read_text(&path).and_then(|text| parse::parse(name, &text));
            let shown = path.display().to_string();
            let mut profile =
                parsed.map_err(|cause| format!("the profile `{name}` cannot be used: {shown}: {cause}"))?;
            profile.notes.iter_mut().for_each(|note| *note = format!("{shown}: {note}"));
            Ok(Arc::new(Profile { source: Some(path), ..profile }))
        })
    }
}

/// The `model` that a profile's file has now.
pub fn model_in_file(path: &Path) -> Option<String> {
    read_text(path).and_then(|text| parse::parse("", &text)).ok()?.model
}

fn is_plain_name(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_lowercase())
        && name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-')
}

/// What a file begins with.
enum Start {
    /// With its `name`, if it has one.
    FrontMatter(Option<String>),
    Toml,
    Prose,
    Unreadable,
}

/// `name` nearly always comes first, so one short read is enough.
fn read_start(path: &Path) -> Start {
    let mut buffer = [0; 512];
    let Ok(length) = File::open(path).and_then(|mut file| file.read(&mut buffer)) else {
        return Start::Unreadable;
    };
    let is_whole = length < buffer.len();
    let end = if is_whole { length } else { memchr::memrchr(b'\n', &buffer).unwrap_or(length) };
    match start_of(&String::from_utf8_lossy(&buffer[..end])) {
        Start::FrontMatter(None) if !is_whole => {
            read_text(path).map_or(Start::Unreadable, |text| start_of(&text))
        }
        start => start,
    }
}

fn start_of(text: &str) -> Start {
    let mut lines = text.trim_start_matches('\u{feff}').trim_start().lines().map(str::trim_end);
    match lines.next() {
        Some("+++") => Start::Toml,
        Some(first) if first.starts_with("---") => {
            Start::FrontMatter(declared_name(lines.take_while(|line| *line != "---")).map(String::from))
        }
        _ if text.contains('\0') => Start::Unreadable,
        _ => Start::Prose,
    }
}

fn read_text(path: &Path) -> Result<String, String> {
    let metadata = path.metadata().map_err(|error| error.to_string())?;
    if !metadata.is_file() || metadata.len() > LARGEST_FILE {
        return Err("it must be a plain file of at most 1 MiB".to_owned());
    }
    let mut text = String::new();
    let read = File::open(path).and_then(|file| file.take(LARGEST_FILE).read_to_string(&mut text));
    read.map(|_| text).map_err(|error| match error.kind() {
        ErrorKind::InvalidData => "it is not UTF-8; save it in that encoding".to_owned(),
        _ => error.to_string(),
    })
}
