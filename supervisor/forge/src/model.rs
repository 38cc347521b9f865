//! The parts of the forges' answers that are used. They have GitHub's shape.

use serde::Deserialize;
use serde::de::IgnoredAny;

#[derive(Deserialize)]
pub(crate) struct User {
    login: Option<String>,
    /// GitLab's word. Gitea sends both.
    username: Option<String>,
}

/// A deleted account shows as no user.
pub(crate) fn login(user: &Option<User>) -> &str {
    let name = user.as_ref().and_then(|user| user.login.as_ref().or(user.username.as_ref()));
    name.map_or("a deleted user", String::as_str)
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

impl Pull {
    /// Whether it is from that branch of its own repository, and not of a fork.
    pub(crate) fn is_from(&self, branch: &str) -> bool {
        self.head.branch == branch && self.head.repo.is_some() && self.head.repo == self.base.repo
    }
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
    pub(crate) id: u64,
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
    /// In the version that was commented on.
    pub(crate) original_line: Option<u64>,
}

/// A check run, a workflow run or a job.
#[derive(Deserialize)]
pub(crate) struct Run {
    pub(crate) id: u64,
    name: Option<String>,
    status: Option<String>,
    conclusion: Option<String>,
}

impl Run {
    pub(crate) fn name(&self) -> &str {
        self.name.as_deref().unwrap_or("unnamed")
    }

    /// How it ended, or else how far it is.
    pub(crate) fn state(&self) -> &str {
        self.conclusion.as_deref().or(self.status.as_deref()).unwrap_or("unknown")
    }
}

#[derive(Deserialize)]
#[serde(untagged)]
pub(crate) enum Runs {
    Bare(Vec<Run>),
    Named {
        #[serde(alias = "check_runs", alias = "workflow_runs", alias = "jobs")]
        runs: Option<Vec<Run>>,
    },
}

impl Runs {
    pub(crate) fn into_items(self) -> Vec<Run> {
        match self {
            Self::Bare(runs) => runs,
            Self::Named { runs } => runs.unwrap_or_default(),
        }
    }
}

#[derive(Deserialize)]
pub(crate) struct Status {
    #[serde(alias = "name")]
    pub(crate) context: String,
    #[serde(alias = "status")]
    pub(crate) state: String,
    pub(crate) description: Option<String>,
}
