//! Which commit an attempt starts from, and under which policy.

use evidence::{Event, PolicyInForce};
use git::{Branch, CommitId, FileRead, Origin};
use policy::{BASELINE_PATH, Policy};

use super::Attempt;
use super::earlier::Earlier;
use super::environment::Environment;
use crate::error::{Result, invalid};
use crate::{SessionPin, Source, WorkTree, workflows};

pub(super) struct Pinned {
    pub(super) source: Source,
    /// The parent of the commit to publish.
    pub(super) base: CommitId,
    /// The commit on which setup runs: a session's first, since an agent wrote the later ones.
    pub(super) first: CommitId,
    pub(super) branch: Branch,
    /// Whether `branch` is at `base`, as a session leaves it. Otherwise it must not exist.
    pub(super) continues: bool,
    pub(super) policy: Policy,
    pub(super) environment: Environment,
}

impl Attempt<'_> {
    pub(super) fn pin(&self, origin: &Origin) -> Result<Pinned> {
        let (request, watch) = (&self.job.request, self.control.watch());
        let source = self.source(origin)?;
        let pin = |rev: &str| source.mirror.pin(rev, &source.access, &watch);
        let session = self.job.session_pin();
        let earlier = self.earlier.as_ref();
        if let Some(other) = earlier.filter(|earlier| earlier.repo_id != origin.id()) {
            let (id, repo) =
                (&other.receipt.attempt, other.receipt.repo.as_deref().unwrap_or_default());
            return Err(invalid(format!("{id} is an attempt on another repository, {repo}")));
        }
        let rev = session
            .map(|pin| &pin.first_commit)
            .or(earlier.map(|earlier| &earlier.first))
            .or(request.rev.as_ref());
        let first = pin(rev.map_or("HEAD", String::as_str))?;
        if request.work_tree == WorkTree::Take && pin("HEAD")? != first {
            return Err(invalid(
                "uncommitted work belongs on the work tree's HEAD; name no other ref",
            ));
        }
        let replay = self.job.replay.as_deref();
        // Setup is about to run that commit's code.
        if replay.is_some_and(|replay| replay.is_unvouched)
            && pin("HEAD")? != first
            && !source.mirror.is_on_default_branch(&first, &source.access, &watch)?
        {
            return Err(invalid(format!(
                "the bundle's commit {first} is not on the default branch; if you trust it, name it \
                 with --ref"
            )));
        }
        let policy_rev = session.map(|pin| &pin.policy_commit).or(request.policy_rev.as_ref());
        let policy_rev = policy_rev.or(earlier.map(|earlier| &earlier.policy_commit));
        let policy_commit = policy_rev.map_or(Ok(first.clone()), |rev| pin(rev))?;

        let branch = self.job.branch()?;
        let head = self.session_head(&source, &branch)?;
        earlier
            .iter()
            .try_for_each(|earlier| check_continuation(earlier, &first, head.as_ref()))?;
        let base = head.as_ref().map(CommitId::as_str).or(replay.and_then(|it| it.base.as_deref()));
        let base = base.or(earlier.map(|earlier| earlier.base.as_str()));
        let base = base.map_or(Ok(first.clone()), pin)?;
        self.journal.append(Event::Pinned {
            base_commit: base.to_string(),
            policy_commit: policy_commit.to_string(),
            setup_commit: (first != base).then(|| first.to_string()),
        })?;

        let mut documents = source.documents(&policy_commit, &watch)?;
        let policy = match replay.and_then(|replay| replay.baseline.as_ref()) {
            Some((file, bytes)) => {
                self.journal
                    .notice(format!("The baseline is {}, and not the commit's.", file.display()))?;
                documents.baseline = Some(bytes.clone());
                documents.load_from(file, self.runner.config())?
            }
            None => documents.load(self.runner.config())?,
        };
        let environment = Environment::new(request, &policy)?;
        self.record_policy(&policy, &environment)?;
        request.baseline_digest.iter().try_for_each(|digest| policy.check_digest(digest))?;
        if let Some(pin) = session {
            self.check_session(&source, pin, &policy, [&first, &base])?;
        }
        let committed = documents.baseline.map_or(FileRead::Absent, FileRead::Bytes);
        if replay.is_none() && origin.work_tree_differs(BASELINE_PATH, &committed) {
            self.journal.notice(format!(
                "{BASELINE_PATH} in the work tree is not the pinned commit's. The commit's policy \
                 applies; commit the file to use it."
            ))?;
        }
        if replay.is_none() && request.publishes() {
            for warning in workflows::warnings(&source, &base, &policy, &watch)? {
                self.control.report(&warning);
                self.journal.notice(warning)?;
            }
        }
        Ok(Pinned { source, base, first, branch, continues: head.is_some(), policy, environment })
    }

    /// Its read token is masked from now on.
    pub(super) fn source(&self, origin: &Origin) -> Result<Source> {
        let source = self.runner.source(origin, self.job.user.clone())?;
        if let Some(token) = &source.access.token {
            self.journal.guard("the forge's read token", &token.secret)?;
        }
        Ok(source)
    }

    /// Where the branch is, if this attempt continues it. People may have added commits.
    fn session_head(&self, source: &Source, branch: &Branch) -> Result<Option<CommitId>> {
        let (origin, watch) = (source.origin(), self.control.watch());
        if self.job.session.as_ref().is_none_or(|session| session.last_commit.is_none()) {
            return Ok(origin
                .check_branch_absent(branch, &source.access, &watch)
                .map(|()| None)?);
        }
        let gone =
            || invalid(format!("the session's branch {branch} is gone; start a new session"));
        origin.branch_value(branch, &source.access, &watch)?.ok_or_else(gone).map(Some)
    }

    fn check_session(
        &self,
        source: &Source,
        pin: &SessionPin,
        policy: &Policy,
        commits: [&CommitId; 2],
    ) -> Result<()> {
        if policy.digest() != pin.policy_digest {
            return Err(invalid(format!(
                "the session is pinned to the policy {}, but the operator's profile is now {}; \
                 start a new session",
                pin.policy_digest,
                policy.digest()
            )));
        }
        let [first, now] = commits.map(|commit| source.documents(commit, &self.control.watch()));
        let (mut first, mut now) = (first?, now?);
        if first.baseline == now.baseline {
            return Ok(());
        }
        (first.jern_json, now.jern_json) = (None, None);
        let (first, now) = (first.load(self.runner.config())?, now.load(self.runner.config())?);
        if first.digest() != now.digest() {
            return Err(invalid(format!(
                "the baseline on the session's branch has the digest {}, and the session began \
                 with {}; undo that edit, or start a new session",
                now.digest(),
                first.digest()
            )));
        }
        Ok(())
    }

    fn record_policy(&self, policy: &Policy, environment: &Environment) -> Result<()> {
        fn words<T: ToString>(items: &[T]) -> Vec<String> {
            items.iter().map(T::to_string).collect()
        }
        let (request, egress) = (&self.job.request, &self.runner.config().egress);
        self.journal.append(PolicyInForce {
            source: policy.source(),
            digest: policy.digest().into(),
            max_files_edited: policy.max_files(),
            max_lines_changed: policy.max_lines(),
            hosts: words(policy.hosts()),
            setup_hosts: words(if environment.setup.is_some() { &egress.setup_allow } else { &[] }),
            services: policy.services().into(),
            upstreams: policy.upstreams().into(),
            allow_ranges: words(&egress.allow_ranges),
            token_cap: request.token_cap,
            lock: Some(environment.lock),
        })?;
        self.journal.append(evidence::Rules::of(policy))?;
        policy.warnings().iter().try_for_each(|warning| self.journal.notice(warning))
    }
}

/// A session's branch only grows, so a message can go on only from an attempt that fits its `head`.
fn check_continuation(earlier: &Earlier, first: &CommitId, head: Option<&CommitId>) -> Result<()> {
    let published = earlier.receipt.publication.as_ref().map(|done| done.commit.as_str());
    let fits = match head.map(CommitId::as_str) {
        Some(head) => earlier.base == head || published == Some(head),
        None => earlier.first == first.as_str(),
    };
    fits.then_some(()).ok_or_else(|| {
        invalid(format!(
            "{} started from {:.12}, and the session is at {:.12}; go on from it in a new session",
            earlier.receipt.attempt,
            earlier.base,
            head.unwrap_or(first).as_str()
        ))
    })
}
