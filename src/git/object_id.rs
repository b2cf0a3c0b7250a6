//! The name of a git object.

use std::fmt;
use std::str::FromStr;

use git2::Oid;
use serde::{Deserialize, Serialize};

use super::GitError;

/// A whole SHA-1 or SHA-256 name. On a command line it can never be taken for an option.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct ObjectId(pub(super) Oid);

impl ObjectId {
    pub fn short(self) -> String {
        hex::encode(&self.0.as_bytes()[..5])
    }
}

impl FromStr for ObjectId {
    type Err = GitError;

    fn from_str(text: &str) -> Result<Self, GitError> {
        let id = hex::decode(text).ok().and_then(|bytes| Oid::from_bytes(&bytes).ok());
        id.map(Self).ok_or_else(|| GitError::NotAnId(text.to_owned()))
    }
}

impl TryFrom<String> for ObjectId {
    type Error = GitError;

    fn try_from(text: String) -> Result<Self, GitError> {
        text.parse()
    }
}

impl From<ObjectId> for String {
    fn from(id: ObjectId) -> Self {
        id.to_string()
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}
