//! A new package, checked before any of it reaches the disk.

use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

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

impl PackageDraft {
    /// A small package that works as it is.
    pub fn starter(id: &str) -> Result<Self, String> {
        if !is_package_id(id) {
            return Err(format!(
                "{id:?} is no package id: use up to 64 lower-case letters and digits, with single hyphens between them"
            ));
        }
        let fill = |template: &str| template.replace("ID", &format!("\"{id}\""));
        Self::new(&fill(include_str!("starter.md")), &fill(include_str!("starter.yaml")))
    }

    /// From the fenced blocks of a model's answer, each with its language. An error is for the model.
    pub fn from_blocks(blocks: &[(&str, &str)]) -> Result<Self, String> {
        let last_in = |languages: [&str; 2], file: &str| {
            let is_in =
                |info: &str| info.split_whitespace().next().is_some_and(|word| languages.contains(&word));
            let found = blocks
                .iter()
                .rfind(|(info, _)| is_in(info))
                .map(|(_, body)| format!("{}\n", body.trim_end()));
            found.ok_or_else(|| {
                format!("the answer needs a fenced `{}` block that holds {file}", languages[0])
            })
        };
        let definition = last_in(["yaml", "yml"], DEFINITION)?;
        Self::new(&last_in(["markdown", "md"], MANIFEST)?, &definition)
    }

    fn new(manifest: &str, definition: &str) -> Result<Self, String> {
        let (manifest, definition) = (Source::new(MANIFEST, manifest), Source::new(DEFINITION, definition));
        let render =
            |source: &Source, diagnostics| Rejection { source: source.clone(), diagnostics }.to_string();
        let no_files =
            |_: &str| Err("a new package has only its two files; write the schema in place".to_owned());
        let graph =
            package::check(&definition, None, &no_files).map_err(|found| render(&definition, found))?;
        let warnings = graph.warnings();
        if !warnings.is_empty() {
            return Err(render(&definition, warnings));
        }
        if manifest.text().len() > MAX_MANIFEST_BYTES {
            return Err(format!("{MANIFEST} is larger than the limit of {} KiB", MAX_MANIFEST_BYTES >> 10));
        }
        package::description(&manifest, &graph.id).map_err(|found| render(&manifest, found))?;
        Ok(Self { manifest, definition, graph })
    }

    /// Writes the package whole or not at all, and never over another.
    pub fn write(&self, packages: &Packages, scope: PackageScope) -> Result<PackageReport, String> {
        let root = packages.root(scope).ok_or(match scope {
            PackageScope::Project => "the home folder is no project: work in another, or give --scope user",
            PackageScope::User => "there is no home folder: set HOME",
        })?;
        let folder = PackageFolder { path: root.join(&self.graph.id), scope: Some(scope) };
        folder.refuse_links()?;
        match self.publish(root, &folder.path) {
            Ok(()) => Ok(folder.report(&self.graph)),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Err(format!(
                "{} already exists, and is left as it is; choose another id",
                folder.path.display()
            )),
            Err(error) => Err(format!("cannot write {}: {error}", folder.path.display())),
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
