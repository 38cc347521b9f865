//! What a caller may ask for. The queue stores it in this form too.

use std::collections::BTreeMap;

use attempt::config::parse_duration;
use attempt::{Config, Request, Result, WorkTree};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};
use utoipa::ToSchema;

/// The options of `runnerd run`. With neither `command` nor `agent`, the built-in agent runs.
// It holds secrets, so it has no `Debug`.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Submission {
    /// A URL or an absolute path under `api.repos`.
    pub repo: String,
    /// The commit to start from. The default is `HEAD`.
    #[serde(rename = "ref")]
    rev: Option<String>,
    /// An attempt of the same repository, whose commit and change to start from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) from: Option<String>,
    /// What to do. Its first line is the commit's subject.
    pub(crate) task: Option<String>,
    /// The branch to create. The default is `runnerd/` and the id of the attempt or session.
    pub(crate) branch: Option<String>,
    /// Rejects the attempt unless the policy has this digest.
    baseline_digest: Option<String>,
    /// Reads the policy from another commit.
    policy_ref: Option<String>,
    /// A shell command to run first, whose writes are no part of the change.
    setup: Option<String>,
    /// Files of the repository. The result of setup is kept while they are unchanged.
    #[serde(default)]
    cache_keys: Vec<String>,
    image: Option<String>,
    /// `files` or `none`. The default is the baseline's, or else `files`.
    #[serde(skip_serializing_if = "Option::is_none")]
    lock: Option<String>,
    /// Where the repository is in the sandbox. The default is the baseline's, or else `/repo`.
    #[serde(skip_serializing_if = "Option::is_none")]
    workdir: Option<String>,
    /// Private repositories under `api.repos` that submodules and LFS files may come from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    fetch_allow: Vec<String>,
    /// Further repositories under `api.repos`, each as `REPO[@REV]`, to show read-only at `/repos/NAME`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    with: Vec<String>,
    #[serde(default)]
    start_services: Vec<String>,
    /// Patterns in `.gitignore` syntax, beside the baseline's. Untracked files that match are kept apart.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    artifacts: Vec<String>,
    /// Publishes only if the baseline's `test_command` passes. `false` does not lift the baseline's demand.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    require_tests: bool,
    /// Keeps each request and reply of the model in the evidence.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    record: bool,
    #[serde(default)]
    env: BTreeMap<String, String>,
    /// Variables whose values are masked in the evidence and never published.
    #[serde(default)]
    pub(crate) secrets: BTreeMap<String, String>,
    /// Such as `10m`. It is cut down to `limits.timeout`.
    timeout: Option<String>,
    /// Model tokens, for the attempt or the whole session.
    #[schema(minimum = 1, maximum = 9007199254740991u64)]
    #[serde(default, deserialize_with = "whole_number")]
    pub(crate) token_cap: Option<u64>,
    /// The name of a recipe.
    agent: Option<String>,
    model: Option<String>,
    #[serde(default)]
    command: Vec<String>,
    /// In a fleet, only a host that has all of these runs it.
    #[serde(default)]
    pub labels: Vec<String>,
}

/// JSON has one kind of number, so `1e6` and `1000.0` are whole too.
fn whole_number<'de, D: Deserializer<'de>>(input: D) -> Result<Option<u64>, D::Error> {
    const EXACT: f64 = ((1u64 << 53) - 1) as f64;
    match Option::<f64>::deserialize(input)? {
        Some(number) if number.fract() != 0.0 || !(0.0..=EXACT).contains(&number) => {
            Err(D::Error::custom(format_args!("it must be a whole number from 1 to {EXACT}")))
        }
        number => Ok(number.map(|number| number as u64)),
    }
}

/// A queued attempt's request.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Queued {
    Submission(Box<Submission>),
    /// The next task of a session, which has the rest.
    Message(String),
    /// The same, on an earlier attempt's change.
    MessageFrom {
        text: String,
        from: String,
    },
}

impl Submission {
    /// The task's first line or else the command, with its secrets masked.
    pub(crate) fn title(&self) -> String {
        let mut credentials = evidence::Credentials::default();
        self.secrets.iter().for_each(|(name, value)| _ = credentials.add(name, value));
        let mask = |text: &String| credentials.mask_text(text).into_owned();
        let (task, command) =
            (self.task.as_ref().map(mask), self.command.iter().map(mask).collect());
        evidence::Started { task, command, ..Default::default() }.title(200)
    }

    /// What it names beside its own repository. The caller must be allowed each.
    pub(crate) fn further_repos(&self) -> impl Iterator<Item = String> {
        let shown = self.with.iter().map(|text| attempt::OtherRepo::from(text.as_str()).repo);
        self.fetch_allow.iter().cloned().chain(shown)
    }

    /// The request as `runnerd run` has it, checked, and with this host's cap on time.
    pub(crate) fn to_request(&self, config: &Config) -> Result<Request> {
        let copy = self.clone();
        let timeout = copy.timeout.as_deref().map(parse_duration).transpose()?;
        let lock = copy.lock.as_deref().map(str::parse).transpose();
        let request = Request {
            repo: copy.repo,
            rev: copy.rev,
            from: copy.from,
            work_tree: WorkTree::Ignore,
            artifacts: copy.artifacts,
            require_tests: copy.require_tests,
            record: copy.record,
            shell: None,
            task: copy.task,
            branch: copy.branch,
            baseline_digest: copy.baseline_digest,
            policy_rev: copy.policy_ref,
            read_only: Vec::new(),
            setup: copy.setup,
            cache_keys: copy.cache_keys,
            image: copy.image,
            lock: lock.map_err(|why| attempt::Error::Invalid(format!("lock: {why}")))?,
            workdir: copy.workdir,
            fetch_allow: copy.fetch_allow,
            with: copy.with.iter().map(|text| text.as_str().into()).collect(),
            start_services: copy.start_services,
            env: copy.env,
            secrets: copy.secrets,
            timeout: timeout.map(|timeout| timeout.min(config.limits.timeout)),
            token_cap: copy.token_cap,
            agent: copy.agent,
            model: copy.model,
            command: copy.command,
        };
        request.check().map(|()| request)
    }
}

/// Read-only paths are left out, since no caller may name one.
impl From<Request> for Submission {
    fn from(request: Request) -> Self {
        Self {
            repo: request.repo,
            rev: request.rev,
            from: request.from,
            artifacts: request.artifacts,
            require_tests: request.require_tests,
            record: request.record,
            task: request.task,
            branch: request.branch,
            baseline_digest: request.baseline_digest,
            policy_ref: request.policy_rev,
            setup: request.setup,
            cache_keys: request.cache_keys,
            image: request.image,
            lock: request.lock.map(|lock| lock.to_string()),
            workdir: request.workdir,
            fetch_allow: request.fetch_allow,
            with: request.with.iter().map(ToString::to_string).collect(),
            start_services: request.start_services,
            env: request.env,
            secrets: request.secrets,
            timeout: request.timeout.map(|timeout| humantime::format_duration(timeout).to_string()),
            token_cap: request.token_cap,
            agent: request.agent,
            model: request.model,
            command: request.command,
            labels: Vec::new(),
        }
    }
}

impl Queued {
    /// What it runs as. A message takes all but its text and its `from` from the session's first request.
    pub(crate) fn submission(self, session: Option<&store::Session>) -> Result<Submission> {
        let lost = || attempt::Error::Failed("the message has lost its session's request".into());
        let (text, from) = match self {
            Self::Submission(own) => {
                let branch = session.map(|session| session.branch.clone()).or(own.branch.clone());
                return Ok(Submission { branch, ..*own });
            }
            Self::Message(text) => (text, None),
            Self::MessageFrom { text, from } => (text, Some(from)),
        };
        let first @ Self::Submission(_) = Self::read(&session.ok_or_else(lost)?.request)? else {
            return Err(lost());
        };
        let first = first.submission(session)?;
        // With `from`, the session has its first commit already, or takes that attempt's.
        Ok(Submission {
            task: Some(text),
            rev: first.rev.clone().filter(|_| from.is_none()),
            from,
            ..first
        })
    }

    /// The attempt that it goes on from, as the caller named it.
    pub(crate) fn earlier(&mut self) -> Option<&mut String> {
        match self {
            Self::Submission(own) => own.from.as_mut(),
            Self::Message(_) => None,
            Self::MessageFrom { from, .. } => Some(from),
        }
    }

    pub(crate) fn read(stored: &serde_json::Value) -> Result<Self> {
        let fix = "a later runnerd may have written it, so upgrade this host";
        Self::deserialize(stored)
            .map_err(|_| attempt::Error::Failed(format!("cannot read the queued request; {fix}")))
    }
}
