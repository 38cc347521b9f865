//! Names that are safe to hand to git.

use std::fmt;
use std::str::FromStr;

use bstr::ByteSlice;

use crate::{Error, Result};

/// The full id of a commit, in lowercase: SHA-1 or SHA-256.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct CommitId(String);

impl CommitId {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Reads the id that git printed first.
    pub fn leading(output: &[u8]) -> Result<Self> {
        output.fields().next().unwrap_or_default().to_str_lossy().parse()
    }

    pub fn is_sha256(&self) -> bool {
        self.0.len() == 64
    }
}

impl FromStr for CommitId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Ok(Self(text.to_ascii_lowercase()));
        }
        Err(Error::Invalid(format!("{text:?} is not a full commit id")))
    }
}

impl TryFrom<String> for CommitId {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl fmt::Display for CommitId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A valid branch name, without `refs/heads/`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Branch(String);

impl Branch {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn full_name(&self) -> String {
        format!("refs/heads/{}", self.0)
    }
}

impl FromStr for Branch {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let branch = Self(name.to_owned());
        let fault = match gix_validate::reference::branch_name(branch.full_name().as_str().into()) {
            Err(error) => error.to_string(),
            Ok(_) if name.starts_with('-') || name == "@" => {
                "git would read it as something else".into()
            }
            Ok(_) if name.starts_with("refs/") => "leave out refs/heads/".into(),
            Ok(_) if name.len() > 240 => "it is longer than 240 bytes".into(),
            Ok(_) => return Ok(branch),
        };
        Err(Error::Invalid(format!("{name:?} is not a branch name: {fault}")))
    }
}

impl fmt::Display for Branch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
