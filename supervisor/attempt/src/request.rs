//! What a caller asks for, and the checks that need nothing but the request.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use evidence::{Credentials, Outcome, SessionTotals};
use git::{Branch, User, repo_list};
use policy::{Lock, Workdir};
use rustix::rand::{GetRandomFlags, getrandom};
use serde::{Deserialize, Serialize};

use crate::error::{Result, invalid};
use crate::other_repo::OtherRepo;
use crate::places;

/// The command and the variables together.
const MAX_TOTAL_BYTES: usize = 1 << 20;
pub(crate) const MAX_LIST: usize = 256;
const MAX_OTHER_REPOS: usize = 16;
/// The name of the built-in agent's recipe.
pub(crate) const BUILTIN: &str = "builtin";

/// The options of `runnerd run`. It holds secrets, so it has no `Debug`.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Request {
    /// A path or a URL.
    pub repo: String,
    /// `HEAD` if absent.
    pub rev: Option<String>,
    /// The attempt whose commit and change to start from.
    pub from: Option<String>,
    pub work_tree: WorkTree,
    pub task: Option<String>,
    pub branch: Option<String>,
    pub baseline_digest: Option<String>,
    pub policy_rev: Option<String>,
    /// Absolute host paths. Never take these from a caller of the API.
    pub read_only: Vec<PathBuf>,
    pub setup: Option<String>,
    pub cache_keys: Vec<String>,
    pub image: Option<String>,
    pub lock: Option<Lock>,
    pub workdir: Option<String>,
    /// Repositories, or folders of them, that submodules and LFS files may come from with
    /// credentials. Take them from a caller of the API only if `api.repos` covers them.
    pub fetch_allow: Vec<String>,
    /// To show read-only. The same holds for these.
    pub with: Vec<OtherRepo>,
    pub start_services: Vec<String>,
    /// Patterns, beside the baseline's.
    pub artifacts: Vec<String>,
    pub require_tests: bool,
    /// Whether the model's calls are kept.
    pub record: bool,
    pub env: BTreeMap<String, String>,
    pub secrets: BTreeMap<String, String>,
    /// For setup and the agent together. It replaces `limits.timeout`, so the daemon caps it.
    pub timeout: Option<Duration>,
    pub token_cap: Option<u64>,
    pub agent: Option<String>,
    pub model: Option<String>,
    pub command: Vec<String>,
    /// The command, or else a shell, runs on the [terminal](crate::Control::terminal).
    pub shell: Option<Shell>,
}

/// What to do about uncommitted work in a local repository. The monitor's bounds must allow it.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum WorkTree {
    #[default]
    Ignore,
    Mention,
    Take,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Shell {
    pub publish: bool,
    /// The person's `$TERM`.
    pub term: Option<String>,
}

/// One attempt to run.
#[derive(Clone)]
pub struct Job {
    pub id: String,
    pub request: Request,
    /// Who asked, for the log.
    pub caller: Option<String>,
    /// Whose git settings and keys reach a URL. Without one, an account of no privilege does.
    pub user: Option<User>,
    /// Above 1 when a host was lost and the attempt runs again.
    pub try_number: u32,
    pub session: Option<SessionTurn>,
    /// For the receipt, such as which host lost an earlier try.
    pub notices: Vec<String>,
    pub replay: Option<Arc<Replay>>,
}

/// What stands in for the model. A replay publishes nothing, and stores no memory or claim.
pub struct Replay {
    /// The recorded attempt.
    pub(crate) of: String,
    pub(crate) started: recording::Started,
    /// For the broker.
    pub(crate) lines: Vec<u8>,
    /// The commit that the agent started on, unless the caller named another.
    pub(crate) base: Option<String>,
    /// Only a bundle names that commit, so it may be anyone's.
    pub(crate) is_unvouched: bool,
    /// The file that stands in for the commit's baseline, and its content.
    pub(crate) baseline: Option<(PathBuf, Vec<u8>)>,
    /// Variables that setup must not get.
    pub(crate) agent_env: BTreeMap<String, String>,
    pub(crate) notices: Vec<String>,
}

/// What an attempt inherits from its session. The request must name the session's branch.
#[derive(Clone, Debug, Default)]
pub struct SessionTurn {
    pub id: String,
    /// The first task, whose first line titles the pull request.
    pub title: Option<String>,
    /// Absent until an attempt of the session has loaded its policy.
    pub pin: Option<SessionPin>,
    /// The last commit that the session published.
    pub last_commit: Option<String>,
    /// Of the earlier attempts.
    pub totals: SessionTotals,
    /// The question that this attempt's task answers.
    pub question: Option<String>,
    /// The attempts before this one, in order, each with its outcome.
    pub earlier: Vec<(String, Outcome)>,
}

/// `base_commit`, `policy.commit` and `policy.digest` of a session's first receipt that has all three.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SessionPin {
    pub first_commit: String,
    pub policy_commit: String,
    pub policy_digest: String,
}

impl Job {
    /// A first try under a new id, in no session.
    pub fn new(request: Request) -> Self {
        Self {
            id: new_id("att"),
            request,
            caller: None,
            user: None,
            try_number: 1,
            session: None,
            notices: Vec::new(),
            replay: None,
        }
    }

    pub(crate) fn branch(&self) -> Result<Branch> {
        let default = format!("runnerd/{}", self.id);
        Ok(self.request.branch.as_deref().unwrap_or(&default).parse()?)
    }

    pub(crate) fn session_pin(&self) -> Option<&SessionPin> {
        self.session.as_ref()?.pin.as_ref()
    }
}

/// `PREFIX_` and 22 hex digits. Ids sort by the millisecond in which they were made.
pub fn new_id(prefix: &str) -> String {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
    format!("{prefix}_{now:012x}{}", random_hex::<5>())
}

pub(crate) fn random_hex<const BYTES: usize>() -> String {
    let mut bytes = [0; BYTES];
    getrandom(&mut bytes, GetRandomFlags::empty()).expect("Linux 5.19 has getrandom");
    hex::encode(bytes)
}

impl Request {
    /// Finds the mistakes that show without a look at the host or the repository.
    pub fn check(&self) -> Result<()> {
        let conflicts = [
            (
                self.agent.is_none() && self.agent().is_some() && self.subject().is_none(),
                "give a task for the built-in agent, or give a command",
            ),
            (
                self.agent.is_some() && !self.command.is_empty(),
                "give an agent or a command, not both",
            ),
            (self.agent().is_none() && self.model.is_some(), "a model needs an agent"),
            (self.agent.is_some() && self.subject().is_none(), "an agent needs a task"),
            (
                self.from.is_some() && self.rev.is_some(),
                "start from an attempt or from a ref, not both",
            ),
            (
                self.from.is_some() && self.work_tree == WorkTree::Take,
                "start from an attempt or from uncommitted work, not both",
            ),
            (
                self.with.iter().any(|other| other.rev.is_empty()),
                "a further repository ends in `@`; add a revision, or remove the sign",
            ),
            (self.token_cap == Some(0), "the token cap must be at least 1"),
        ];
        if let Some((_, message)) = conflicts.into_iter().find(|(found, _)| *found) {
            return Err(invalid(message));
        }
        self.check_sizes()?;
        self.workdir()?;
        self.artifacts()?;
        repo_list::check("the repositories allowed for fetching", &self.fetch_allow)?;
        self.branch.iter().try_for_each(|branch| branch.parse::<Branch>().map(drop))?;
        self.read_only.iter().try_for_each(|path| places::check_place(path))?;
        for (name, value) in self.env.iter().chain(&self.secrets) {
            check_variable(name, value)?;
        }
        for (name, value) in &self.secrets {
            if self.env.contains_key(name) {
                return Err(invalid(format!("{name} is both a variable and a secret")));
            }
            Credentials::default().add(name, value)?;
        }
        Ok(())
    }

    fn check_sizes(&self) -> Result<()> {
        let lists = [
            ("cache keys", self.cache_keys.len()),
            ("services", self.start_services.len()),
            ("artifact patterns", self.artifacts.len()),
            ("secrets", self.secrets.len()),
            ("repositories allowed for fetching", self.fetch_allow.len()),
            ("read-only paths", self.read_only.len()),
        ];
        if let Some((what, found)) = lists.into_iter().find(|(_, found)| *found > MAX_LIST) {
            return Err(invalid(format!("{found} {what} are over the limit of {MAX_LIST}")));
        }
        let found = self.with.len();
        if found > MAX_OTHER_REPOS {
            return Err(invalid(format!(
                "{found} further repositories are over the limit of {MAX_OTHER_REPOS}"
            )));
        }
        let texts = [
            ("the task", &self.task),
            ("the setup command", &self.setup),
            ("the model", &self.model),
        ];
        for (what, text) in texts {
            check_text(what, text.as_deref().unwrap_or_default())?;
        }
        self.command.iter().try_for_each(|argument| check_text("an argument", argument))?;
        let variables =
            self.env.iter().chain(&self.secrets).flat_map(|(name, value)| [name, value]);
        let total: usize = variables.chain(&self.command).map(|text| text.len() + 8).sum();
        if total > MAX_TOTAL_BYTES {
            return Err(invalid("the command and the variables are over the limit of 1 MiB"));
        }
        Ok(())
    }

    pub(crate) fn workdir(&self) -> Result<Option<Workdir>> {
        let parsed = self.workdir.as_deref().map(str::parse).transpose();
        parsed.map_err(|why| invalid(format!("the workdir {why}")))
    }

    pub(crate) fn artifacts(&self) -> Result<Vec<String>> {
        let patterns = self.artifacts.iter().map(|pattern| policy::artifact_pattern(pattern));
        patterns
            .collect::<Result<_, _>>()
            .map_err(|why| invalid(format!("the artifact pattern {why}")))
    }

    /// The agent that was named, or else the built-in one if there is nothing else to run.
    pub(crate) fn agent(&self) -> Option<&str> {
        let is_default = self.command.is_empty() && self.shell.is_none();
        self.agent.as_deref().or(is_default.then_some(BUILTIN))
    }

    /// Whether a change that passes the gate is published.
    pub(crate) fn publishes(&self) -> bool {
        self.shell.as_ref().is_none_or(|shell| shell.publish)
    }

    /// The task's first line.
    pub(crate) fn subject(&self) -> Option<&str> {
        first_line(self.task.as_deref()?)
    }
}

pub(crate) fn first_line(text: &str) -> Option<&str> {
    text.trim_start_matches('\u{feff}').trim().lines().next().map(str::trim_end)
}

pub(crate) fn check_variable(name: &str, value: &str) -> Result<()> {
    policy::check_variable_name(name).map_err(|why| invalid(format!("{name:?} {why}")))?;
    check_text(&format!("the variable {name}"), value)
}

fn check_text(what: &str, text: &str) -> Result<()> {
    policy::check_text(text).map_err(|why| invalid(format!("{what} {why}")))
}
