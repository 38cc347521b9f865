//! The gate's verdict, and what was published.

use policy::Violation;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::string_enum;

string_enum! {
    /// What the change does to a file.
    FileStatus {
        Added = "added",
        Modified = "modified",
        Deleted = "deleted",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct FileChange {
    pub path: String,
    pub status: FileStatus,
    pub lines: u64,
}

/// The gate passed if there are no violations.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verdict {
    pub files: Vec<FileChange>,
    pub files_edited: u64,
    pub lines_changed: u64,
    pub violations: Vec<Violation>,
    /// New files that were left out only because of a new ignore rule.
    pub hidden: Vec<String>,
}

/// The change that was in place before the agent started.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct StartingChange {
    /// The attempt that made it. Without one, it is the caller's uncommitted work.
    pub from: Option<String>,
    /// How many files were written or deleted.
    pub files: u64,
    /// The files that are missing from it, or hold a mask in place of a credential.
    pub incomplete: Vec<String>,
}

/// The runner's own run of the tests, on the tree that would be published.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Tests {
    pub command: String,
    pub passed: bool,
    /// Absent if the command was stopped.
    pub exit_code: Option<i32>,
    /// The id of the git tree that was tested.
    pub tree: String,
}

/// The intent to push a verified commit, recorded before the push.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Publishing {
    pub branch: String,
    pub commit: String,
    pub tree: String,
    /// The commit that the branch must hold; absent if the branch must not exist.
    pub expected: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Publication {
    pub branch: String,
    pub commit: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pull_request: Option<PullRequest>,
    /// The forge did not take the commit status.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub status_missing: bool,
}

impl Publication {
    /// Whether all is done that a forge allows.
    pub fn is_complete(&self) -> bool {
        self.pull_request.is_some() && !self.status_missing
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct PullRequest {
    pub number: u64,
    pub url: String,
}
