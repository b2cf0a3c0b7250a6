//! Paths as git prints and takes them: any bytes but NUL.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

pub(crate) fn path_from(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// The paths of a list in which each ends with a NUL.
pub(crate) fn paths_in(list: &[u8]) -> impl Iterator<Item = &Path> {
    list.split(|&byte| byte == 0).filter(|path| !path.is_empty()).map(path_from)
}

pub(super) fn path_list<'a>(paths: impl IntoIterator<Item = &'a Path>) -> Vec<u8> {
    paths.into_iter().flat_map(|path| path.as_os_str().as_bytes().iter().chain(&[0])).copied().collect()
}

/// Splits a record of git's into `N` words and the rest, which is a path and may hold spaces.
pub(super) fn words_and_path<const N: usize>(mut record: &[u8]) -> Option<([&str; N], &Path)> {
    let mut words = [""; N];
    for word in &mut words {
        let end = memchr::memchr2(b' ', b'\t', record)?;
        *word = str::from_utf8(&record[..end]).ok()?;
        record = &record[end + 1..];
    }
    Some((words, path_from(record)))
}

/// For `#[serde(with)]`: a path as text or, where it is not UTF-8, as its bytes.
pub(crate) mod any_path {
    use std::os::unix::ffi::OsStrExt;
    use std::path::{Path, PathBuf};

    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        match path.to_str() {
            Some(text) => serializer.serialize_str(text),
            None => serializer.collect_seq(path.as_os_str().as_bytes()),
        }
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum Stored {
            Text(String),
            Bytes(Vec<u8>),
        }
        Ok(match Stored::deserialize(deserializer)? {
            Stored::Text(text) => text.into(),
            Stored::Bytes(bytes) => super::path_from(&bytes).into(),
        })
    }
}
