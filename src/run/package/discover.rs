//! The two roots that packages live in.

use std::collections::HashSet;
use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::Serialize;

use super::PackageFolder;
use crate::frontend::package::is_package_id;

pub(super) const ROOT: &str = ".agents/workflows";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum PackageScope {
    #[default]
    Project,
    User,
}

impl fmt::Display for PackageScope {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(if *self == Self::Project { "project" } else { "user" })
    }
}

impl FromStr for PackageScope {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        SCOPES.into_iter().find(|scope| scope.to_string() == text).ok_or("give project or user")
    }
}

/// The first has precedence.
const SCOPES: [PackageScope; 2] = [PackageScope::Project, PackageScope::User];

/// The packages that a workspace can name.
pub struct Packages {
    /// The nearest root, or where a first package would make one. None in the home folder itself.
    project: Option<PathBuf>,
    user: Option<PathBuf>,
}

#[derive(Clone, Debug, Serialize)]
pub struct PackageListing {
    pub name: String,
    /// Empty if there is a problem.
    pub description: String,
    pub scope: PackageScope,
    pub path: PathBuf,
    /// A project package has its name.
    pub shadowed: bool,
    /// What is wrong with its folder or its manifest. Its graph is not looked at.
    pub problem: Option<String>,
}

impl Packages {
    pub fn new(workspace: &Path, home: Option<&Path>) -> Self {
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let (workspace, home) = (real(workspace), home.map(real));
        // The user's root is never taken for that of a project below it.
        let roots = || {
            let folders = workspace.ancestors().take_while(|folder| Some(*folder) != home.as_deref());
            folders.map(|folder| folder.join(ROOT))
        };
        let project = roots().find(|root| root.is_dir()).or_else(|| roots().next());
        Self { project, user: home.as_ref().map(|home| home.join(ROOT)) }
    }

    pub(super) fn root(&self, scope: PackageScope) -> Option<&Path> {
        if scope == PackageScope::Project { self.project.as_deref() } else { self.user.as_deref() }
    }

    /// Whatever has the name in the project stands, sound or not: the user's package of that name
    /// is not the one that was meant.
    pub fn find(&self, name: &str, scope: Option<PackageScope>) -> Option<PackageFolder> {
        let scopes = SCOPES.into_iter().filter(|each| scope.is_none_or(|wanted| wanted == *each));
        scopes.filter(|_| is_package_id(name)).find_map(|scope| {
            let path = self.root(scope)?.join(name);
            let is_absent = path.symlink_metadata().is_err_and(|error| {
                matches!(error.kind(), std::io::ErrorKind::NotFound | std::io::ErrorKind::NotADirectory)
            });
            (!is_absent).then_some(PackageFolder { path, scope: Some(scope) })
        })
    }

    /// The project's, then the user's, each by name.
    pub fn list(&self) -> Vec<PackageListing> {
        let (mut listings, mut seen) = (Vec::new(), HashSet::new());
        for scope in SCOPES {
            let Some(Ok(entries)) = self.root(scope).map(std::fs::read_dir) else { continue };
            let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
            paths.sort();
            for path in paths {
                let folder = PackageFolder { path, scope: Some(scope) };
                let name = folder.id();
                if name.starts_with('.') || (folder.path.is_file() && !is_package_id(&name)) {
                    continue;
                }
                let (description, problem) = match folder.description() {
                    Ok(description) => (description, None),
                    Err(rejection) => {
                        (String::new(), rejection.diagnostics.into_iter().next().map(|first| first.message))
                    }
                };
                let shadowed = !seen.insert(name.clone());
                listings.push(PackageListing {
                    name,
                    description,
                    scope,
                    path: folder.path,
                    shadowed,
                    problem,
                });
            }
        }
        listings
    }
}
