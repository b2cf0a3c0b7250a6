//! Telling what a command plainly built from other ignored files, which may be an agent's work.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

/// Folders of dependencies and caches, which tools fill and fill again.
const CACHE_FOLDERS: &[&str] = &[
    "__pycache__",
    "node_modules",
    "bower_components",
    "CMakeFiles",
    "_build",
    "dist-newstyle",
    "zig-out",
    ".angular",
    ".build",
    ".cache",
    ".dart_tool",
    ".eggs",
    ".gradle",
    ".hypothesis",
    ".mypy_cache",
    ".next",
    ".nox",
    ".nuxt",
    ".nyc_output",
    ".parcel-cache",
    ".pnpm-store",
    ".pytest_cache",
    ".ruff_cache",
    ".stack-work",
    ".svelte-kit",
    ".terraform",
    ".tox",
    ".turbo",
    ".venv",
    ".zig-cache",
];
/// Files by which a tool marks a folder as its cache or its environment.
const CACHE_MARKERS: &[&str] = &["CACHEDIR.TAG", "pyvenv.cfg"];
/// All that is in these was built, but for documents.
const BUILD_FOLDERS: &[&str] = &["build", "dist", "obj", "target"];
const DOCUMENT_EXTENSIONS: &[&str] = &[
    "csv", "diff", "docx", "html", "ipynb", "json", "jsonl", "log", "md", "patch", "pdf", "png", "rst",
    "sarif", "svg", "tsv", "txt", "xlsx", "xml", "yaml", "yml",
];
const BUILT_EXTENSIONS: &[&str] = &[
    "a",
    "beam",
    "class",
    "dll",
    "dylib",
    "elc",
    "exe",
    "gcda",
    "gcno",
    "gch",
    "hi",
    "jar",
    "lo",
    "o",
    "obj",
    "pch",
    "pyc",
    "pyo",
    "rlib",
    "rmeta",
    "so",
    "tsbuildinfo",
    "wasm",
    "whl",
];
const BUILT_NAMES: &[&str] = &[".coverage", ".DS_Store", ".eslintcache"];
/// How ELF and 64-bit Mach-O programs begin.
const PROGRAM_HEADERS: [[u8; 4]; 2] = [*b"\x7fELF", *b"\xcf\xfa\xed\xfe"];

/// The files at or under the `ignored` paths of `checkout` that a file tool wrote, or that were not
/// plainly built. `written` has the absolute path of each write, or of a folder where they are unknown.
pub(crate) fn ignored_work(
    checkout: &Path,
    ignored: &[PathBuf],
    written: impl Iterator<Item = PathBuf>,
) -> BTreeSet<PathBuf> {
    let (present, gone): (Vec<_>, Vec<_>) = written.partition(|path| path.is_file());
    let ignored_paths: BTreeSet<&Path> = ignored.iter().map(PathBuf::as_path).collect();
    let is_ignored = |path: &&Path| path.ancestors().any(|above| ignored_paths.contains(above));
    let written = present.iter().filter_map(|path| path.strip_prefix(checkout).ok()).filter(is_ignored);
    // A written file that is gone may have been moved into a build folder.
    written.map(Path::to_owned).chain(unbuilt_files(checkout, ignored, gone.is_empty())).collect()
}

fn unbuilt_files(checkout: &Path, ignored: &[PathBuf], trusts_build_folders: bool) -> Vec<PathBuf> {
    let (mut waiting, mut found) = (ignored.to_vec(), Vec::new());
    while let Some(relative) = waiting.pop() {
        let path = checkout.join(&relative);
        let Ok(metadata) = path.symlink_metadata() else { continue };
        if !metadata.is_dir() {
            let is_content = metadata.is_symlink() || metadata.is_file() && !is_program(&path);
            let is_in_build_folder = trusts_build_folders && has_folder(&relative, BUILD_FOLDERS);
            if is_content && !is_built(&relative) && (!is_in_build_folder || is_document(&relative)) {
                found.push(relative);
            }
        } else if !is_cache(&relative) {
            let is_marked = CACHE_MARKERS.iter().any(|marker| path.join(marker).exists());
            match path.read_dir() {
                Ok(entries) if !path.join(".git").exists() => {
                    // A report may have been put at the top of `target/`.
                    let is_report =
                        |name: &Path| is_document(name) && !name.to_string_lossy().starts_with('.');
                    let names = entries.flatten().map(|entry| PathBuf::from(entry.file_name()));
                    waiting.extend(
                        names.filter(|name| !is_marked || is_report(name)).map(|name| relative.join(name)),
                    );
                }
                _ => found.push(relative),
            }
        }
    }
    found
}

fn is_cache(folder: &Path) -> bool {
    CACHE_FOLDERS.iter().any(|name| folder.ends_with(name)) || has_extension(folder, &["egg-info"])
}

fn is_built(file: &Path) -> bool {
    has_extension(file, BUILT_EXTENSIONS)
        || BUILT_NAMES.iter().any(|name| file.ends_with(name))
        || has_folder(file, CACHE_FOLDERS)
}

fn is_document(file: &Path) -> bool {
    has_extension(file, DOCUMENT_EXTENSIONS)
}

fn is_program(file: &Path) -> bool {
    let mut header = [0; 4];
    File::open(file).and_then(|mut file| file.read_exact(&mut header)).is_ok()
        && PROGRAM_HEADERS.contains(&header)
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|own| extensions.iter().any(|extension| own.eq_ignore_ascii_case(extension)))
}

fn has_folder(file: &Path, names: &[&str]) -> bool {
    file.parent().into_iter().flatten().any(|folder| names.iter().any(|name| folder == *name))
}
