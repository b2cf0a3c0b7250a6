//! A package on the disk.

use std::fmt;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::{PackageScope, discover::ROOT};
use crate::frontend::package::{
    self, Graph, MAX_DEFINITION_BYTES, MAX_MANIFEST_BYTES, MAX_SCHEMA_FILE_BYTES, ReadFile, Task,
};
use crate::frontend::{Diagnostic, Source};
use crate::run::{Rejection, Workflow};

pub(super) const MANIFEST: &str = "WORKFLOW.md";
pub(super) const DEFINITION: &str = "WORKFLOW.yaml";

#[derive(Clone, Debug)]
pub struct PackageFolder {
    pub path: PathBuf,
    /// None for a package that was named by its path.
    pub scope: Option<PackageScope>,
}

/// What there is to say of a package that passed its checks.
#[derive(Debug, Serialize)]
pub struct PackageReport {
    pub id: String,
    pub scope: Option<PackageScope>,
    pub folder: PathBuf,
    pub files: Vec<PathBuf>,
    pub hash: String,
    /// The agents and approvals, as they would run one at a time.
    pub order: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
#[error("{} is a symlink, and a package needs a real folder", .0.display())]
pub struct LinkedFolder(PathBuf);

pub struct CheckedPackage {
    pub report: PackageReport,
    pub definition: Source,
    pub warnings: Vec<Diagnostic>,
}

impl PackageFolder {
    /// The package that `path` is the folder of, or one of the two files of.
    pub fn at(path: &Path) -> Option<Self> {
        let is_its_file = [MANIFEST, DEFINITION].iter().any(|file| path.ends_with(file));
        let path = match path.parent() {
            Some(folder) if is_its_file => folder,
            _ if path.join(DEFINITION).symlink_metadata().is_ok() => path,
            // Under a root, a package that has lost its definition is still one.
            Some(root) if root.ends_with(ROOT) && path.join(MANIFEST).is_file() => path,
            _ => return None,
        };
        // The folder's name is the package's id, and `.` has none.
        let path = match path.file_name() {
            Some(_) => path.components().collect(),
            None => Path::new(".").join(path).canonicalize().ok()?,
        };
        Some(Self { path, scope: None })
    }

    pub fn id(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// The workflow, or the problems of each file that has any.
    pub fn compile(&self) -> Result<Workflow, Vec<Rejection>> {
        self.load(Workflow::compile_package)
    }

    /// Finds what [`Self::compile`] would, and lowers nothing.
    pub fn check(&self) -> Result<CheckedPackage, Vec<Rejection>> {
        self.load(|source, id, read_file| match package::check(&source, id, read_file) {
            Ok(graph) => Ok(CheckedPackage {
                report: self.report(&graph),
                warnings: graph.warnings(),
                definition: source,
            }),
            Err(diagnostics) => Err(Rejection { source, diagnostics }),
        })
    }

    fn load<T>(
        &self,
        make: impl Fn(Source, Option<&str>, ReadFile<'_>) -> Result<T, Rejection>,
    ) -> Result<T, Vec<Rejection>> {
        self.check_folder().map_err(|rejection| vec![rejection])?;
        let read_schema = |path: &str| self.read(path, MAX_SCHEMA_FILE_BYTES);
        let definition = self.source(DEFINITION, MAX_DEFINITION_BYTES);
        match (self.manifest(), definition.and_then(|source| make(source, Some(&self.id()), &read_schema))) {
            (Ok(_), Ok(made)) => Ok(made),
            (manifest, made) => Err(manifest.err().into_iter().chain(made.err()).collect()),
        }
    }

    pub(super) fn description(&self) -> Result<String, Rejection> {
        self.check_folder()?;
        self.check_file(DEFINITION, MAX_DEFINITION_BYTES)
            .map_err(|cause| self.unreadable(DEFINITION, &cause))?;
        self.manifest()
    }

    pub(super) fn report(&self, graph: &Graph) -> PackageReport {
        let files = [MANIFEST, DEFINITION].into_iter().chain(graph.files.keys().map(String::as_str));
        let order = graph.order().into_iter().map(|index| &graph.executions[index]);
        let order = order.filter(|execution| !matches!(execution.task, Task::LoopEnd { .. }));
        PackageReport {
            id: graph.id.clone(),
            scope: self.scope,
            folder: self.path.clone(),
            files: files.map(|file| self.path.join(file)).collect(),
            hash: graph.hash.clone(),
            order: order.map(|execution| execution.name.clone()).collect(),
        }
    }

    fn manifest(&self) -> Result<String, Rejection> {
        let source = self.source(MANIFEST, MAX_MANIFEST_BYTES)?;
        package::description(&source, &self.id()).map_err(|diagnostics| Rejection { source, diagnostics })
    }

    /// A project's root came with the repository, and the user's own may live wherever they like.
    pub(super) fn refuse_links(&self) -> Result<(), LinkedFolder> {
        let depth = if self.scope == Some(PackageScope::Project) { 3 } else { 1 };
        let link = self.path.ancestors().take(depth).find(|folder| folder.is_symlink());
        link.map_or(Ok(()), |link| Err(LinkedFolder(link.to_owned())))
    }

    fn check_folder(&self) -> Result<(), Rejection> {
        let problem = match self.refuse_links() {
            Err(problem) => problem.to_string(),
            Ok(()) if self.path.is_dir() => return Ok(()),
            Ok(()) => format!("{} is not a folder that can be read", self.path.display()),
        };
        Err(self.rejection(DEFINITION, problem))
    }

    fn source(&self, file: &str, limit: usize) -> Result<Source, Rejection> {
        let text = self.read(file, limit).map_err(|cause| self.unreadable(file, &cause))?;
        Ok(Source::new(self.name_of(file), &text))
    }

    fn unreadable(&self, file: &str, cause: &str) -> Rejection {
        self.rejection(file, format!("cannot read {file}: {cause}"))
    }

    fn rejection(&self, file: &str, message: String) -> Rejection {
        Rejection::of_package(Source::new(self.name_of(file), ""), message)
    }

    /// From the current folder, where it lies below that.
    fn name_of(&self, file: &str) -> String {
        let (path, here) = (self.path.join(file), std::env::current_dir().unwrap_or_default());
        path.strip_prefix(here).unwrap_or(&path).display().to_string()
    }

    /// A link could put any file of the user's into a prompt, and opening a pipe would wait for ever.
    fn check_file(&self, file: &str, limit: usize) -> Result<(), String> {
        let mut steps = Path::new(file).ancestors().filter(|step| !step.as_os_str().is_empty());
        if steps.any(|step| self.path.join(step).is_symlink()) {
            return Err("it is reached by a symlink, and a package must hold its own files".into());
        }
        match self.path.join(file).metadata() {
            Err(_) if file == DEFINITION && self.path.join("WORKFLOW.yml").exists() => {
                Err("rename WORKFLOW.yml to it".into())
            }
            Err(error) if error.kind() == ErrorKind::NotFound => Err("the package has no such file".into()),
            Err(error) => Err(error.to_string()),
            Ok(metadata) if !metadata.is_file() => Err("it is not a plain file".into()),
            Ok(metadata) if metadata.len() > limit as u64 => Err(match limit >> 20 {
                0 => format!("it is larger than the limit of {} KiB", limit >> 10),
                mebibytes => format!("it is larger than the limit of {mebibytes} MiB"),
            }),
            Ok(_) => Ok(()),
        }
    }

    fn read(&self, file: &str, limit: usize) -> Result<String, String> {
        self.check_file(file, limit)?;
        let mut text = String::new();
        let opened = std::fs::File::open(self.path.join(file));
        match opened.and_then(|opened| opened.take(limit as u64).read_to_string(&mut text)) {
            Ok(_) => Ok(text),
            Err(error) if error.kind() == ErrorKind::InvalidData => {
                Err("it is not UTF-8 text; save it as UTF-8".into())
            }
            Err(error) => Err(error.to_string()),
        }
    }
}

impl fmt::Display for PackageReport {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "package: {}", self.id)?;
        if let Some(scope) = self.scope {
            writeln!(out, "scope:   {scope}")?;
        }
        let files =
            self.files.iter().map(|file| file.strip_prefix(&self.folder).unwrap_or(file).to_string_lossy());
        writeln!(out, "folder:  {}", self.folder.display())?;
        writeln!(out, "files:   {}", files.collect::<Vec<_>>().join(", "))?;
        writeln!(out, "hash:    {}", self.hash)?;
        writeln!(out, "order:   {}", self.order.join(", "))
    }
}
