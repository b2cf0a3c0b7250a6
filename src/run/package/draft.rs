//! A new package, checked before any of it reaches the disk.

use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::path::PathBuf;

use super::folder::LinkedFolder;
use super::folder::{DEFINITION, MANIFEST};
use super::{PackageFolder, PackageReport, PackageScope, Packages};
use crate::frontend::Source;
use crate::frontend::package::{self, Graph, MAX_MANIFEST_BYTES, is_package_id};
use crate::run::Rejection;

/// The system prompt of a model that writes a package.
pub const PACKAGE_INSTRUCTIONS: &str = include_str!("instructions.md");

pub struct PackageDraft {
    manifest: Source,
    definition: Source,
    graph: Graph,
}

#[derive(Debug, thiserror::Error)]
pub enum DraftError {
    #[error(
        "{0:?} is no package id: use up to 64 lower-case letters and digits, with single hyphens between them"
    )]
    BadId(String),
    #[error("the answer needs a fenced `{language}` block that holds {file}")]
    MissingBlock { language: &'static str, file: &'static str },
    #[error("{0}")]
    Rejected(Box<Rejection>),
    #[error("{MANIFEST} is larger than the limit of {} KiB", MAX_MANIFEST_BYTES >> 10)]
    LongManifest,
    #[error("the home folder is no project: work in another, or give --scope user")]
    NoProject,
    #[error("there is no home folder: set HOME")]
    NoHome,
    #[error(transparent)]
    Link(#[from] LinkedFolder),
    #[error("{} already exists, and is left as it is; choose another id", .0.display())]
    Exists(PathBuf),
    #[error("cannot write {}: {}", .0.display(), .1)]
    NotWritten(PathBuf, io::Error),
}

impl PackageDraft {
    /// A small package that works as it is.
    pub fn starter(id: &str) -> Result<Self, DraftError> {
        if !is_package_id(id) {
            return Err(DraftError::BadId(id.to_owned()));
        }
        let fill = |template: &str| template.replace("ID", &format!("\"{id}\""));
        Self::new(&fill(include_str!("starter.md")), &fill(include_str!("starter.yaml")))
    }

    /// From the fenced blocks of a model's answer, each with its language.
    pub fn from_blocks(blocks: &[(&str, &str)]) -> Result<Self, DraftError> {
        let last_in = |languages: [&'static str; 2], file| {
            let is_in =
                |info: &str| info.split_whitespace().next().is_some_and(|word| languages.contains(&word));
            let found = blocks.iter().rfind(|(info, _)| is_in(info));
            let body = found.map(|(_, body)| format!("{}\n", body.trim_end()));
            body.ok_or(DraftError::MissingBlock { language: languages[0], file })
        };
        let definition = last_in(["yaml", "yml"], DEFINITION)?;
        Self::new(&last_in(["markdown", "md"], MANIFEST)?, &definition)
    }

    fn new(manifest: &str, definition: &str) -> Result<Self, DraftError> {
        let (manifest, definition) = (Source::new(MANIFEST, manifest), Source::new(DEFINITION, definition));
        let reject = |source: &Source, diagnostics| {
            DraftError::Rejected(Rejection { source: source.clone(), diagnostics }.into())
        };
        let no_files =
            |_: &str| Err("a new package has only its two files; write the schema in place".to_owned());
        let graph =
            package::check(&definition, None, &no_files).map_err(|found| reject(&definition, found))?;
        let warnings = graph.warnings();
        if !warnings.is_empty() {
            return Err(reject(&definition, warnings));
        }
        if manifest.text().len() > MAX_MANIFEST_BYTES {
            return Err(DraftError::LongManifest);
        }
        package::description(&manifest, &graph.id).map_err(|found| reject(&manifest, found))?;
        Ok(Self { manifest, definition, graph })
    }

    /// Writes the package whole or not at all, and never over another.
    pub fn write(&self, packages: &Packages, scope: PackageScope) -> Result<PackageReport, DraftError> {
        let root = packages.root(scope).ok_or(match scope {
            PackageScope::Project => DraftError::NoProject,
            PackageScope::User => DraftError::NoHome,
        })?;
        let folder = PackageFolder { path: root.join(&self.graph.id), scope: Some(scope) };
        folder.refuse_links()?;
        match self.publish(root, &folder.path) {
            Ok(()) => Ok(folder.report(&self.graph)),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Err(DraftError::Exists(folder.path)),
            Err(error) => Err(DraftError::NotWritten(folder.path, error)),
        }
    }

    fn publish(&self, root: &Path, path: &Path) -> io::Result<()> {
        std::fs::create_dir_all(root)?;
        let everyone = std::fs::Permissions::from_mode(0o777);
        let staged = tempfile::Builder::new().prefix(".new-").permissions(everyone).tempdir_in(root)?;
        for file in [&self.manifest, &self.definition] {
            std::fs::write(staged.path().join(file.name()), file.text())?;
        }
        // Making the folder claims the name, and a rename may replace an empty folder.
        std::fs::create_dir(path)?;
        std::fs::rename(staged.path(), path)
    }
}
