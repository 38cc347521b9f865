//! The parts of the forges' answers that are used. GitHub and Gitea mostly agree on them.

use serde::Deserialize;
use serde::de::IgnoredAny;

#[derive(Deserialize)]
pub(crate) struct User {
    login: String,
}

/// A deleted account shows as no user.
pub(crate) fn login(user: &Option<User>) -> &str {
    user.as_ref().map_or("a deleted user", |user| &user.login)
}

#[derive(Deserialize)]
pub(crate) struct Label {
    pub(crate) name: String,
}

#[derive(Deserialize)]
pub(crate) struct Issue {
    pub(crate) number: u64,
    pub(crate) title: String,
    pub(crate) state: String,
    pub(crate) user: Option<User>,
    pub(crate) body: Option<String>,
    pub(crate) labels: Option<Vec<Label>>,
    pub(crate) pull_request: Option<IgnoredAny>,
}

#[derive(Deserialize)]
pub(crate) struct Comment {
    pub(crate) user: Option<User>,
    pub(crate) created_at: String,
    pub(crate) body: Option<String>,
}

#[derive(Deserialize)]
pub(crate) struct Pull {
    #[serde(flatten)]
    pub(crate) issue: Issue,
    pub(crate) html_url: String,
    pub(crate) merged_at: Option<String>,
    pub(crate) head: Tip,
    pub(crate) base: Tip,
}

#[derive(Deserialize)]
pub(crate) struct Tip {
    #[serde(rename = "ref")]
    pub(crate) branch: String,
    pub(crate) sha: String,
    pub(crate) repo: Option<Id>,
}

#[derive(Deserialize, PartialEq)]
pub(crate) struct Id {
    id: u64,
}

#[derive(Deserialize)]
pub(crate) struct ChangedFile {
    pub(crate) filename: String,
    pub(crate) status: String,
    pub(crate) additions: u64,
    pub(crate) deletions: u64,
}

#[derive(Deserialize)]
pub(crate) struct Review {
    pub(crate) id: u64,
    pub(crate) user: Option<User>,
    pub(crate) state: String,
    pub(crate) body: Option<String>,
    /// Gitea only.
    pub(crate) comments_count: Option<u64>,
}

#[derive(Deserialize)]
pub(crate) struct DiffComment {
    pub(crate) user: Option<User>,
    pub(crate) body: String,
    pub(crate) path: String,
    pub(crate) line: Option<u64>,
    pub(crate) original_line: Option<u64>,
    /// In Gitea these are line numbers, and 0 is none. In GitHub they are offsets into the diff.
    pub(crate) position: Option<u64>,
    pub(crate) original_position: Option<u64>,
}

/// A check run, a workflow run or a job.
#[derive(Deserialize)]
pub(crate) struct Run {
    pub(crate) id: u64,
    name: Option<String>,
    pub(crate) status: Option<String>,
    pub(crate) conclusion: Option<String>,
}

impl Run {
    pub(crate) fn name(&self) -> &str {
        self.name.as_deref().unwrap_or("unnamed")
    }
}

#[derive(Deserialize)]
pub(crate) struct Runs {
    #[serde(alias = "check_runs", alias = "workflow_runs", alias = "jobs")]
    runs: Option<Vec<Run>>,
}

impl Runs {
    pub(crate) fn into_items(self) -> Vec<Run> {
        self.runs.unwrap_or_default()
    }
}

#[derive(Deserialize)]
pub(crate) struct Status {
    pub(crate) context: String,
    #[serde(alias = "status")]
    pub(crate) state: String,
    pub(crate) description: Option<String>,
}

#[derive(Deserialize)]
pub(crate) struct Statuses {
    pub(crate) statuses: Option<Vec<Status>>,
}
