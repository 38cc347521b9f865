//! From a logged intent to a branch and a pull request. Each step is safe to repeat.

use evidence::{
    Action, AttemptDir, CommitKey, Event, Outcome, Publication, Publishing, PullRequest, Receipt,
    Recorder,
};
use forge::{Proposal, Repository, WriteToken};
use git::{Branch, CommitId, CommitText, Origin, Signer, StoredCommit, User, Watch};

use crate::error::{Error, Result, failed, invalid};
use crate::journal::Journal;
use crate::request::first_line;
use crate::{Runner, Source};

pub(crate) struct Publisher<'a> {
    pub(crate) runner: &'a Runner,
    pub(crate) source: &'a Source,
    pub(crate) journal: &'a Journal,
    /// The revision that the caller named. If it is a branch, the pull request goes into it.
    pub(crate) rev: Option<&'a str>,
    pub(crate) title: Option<&'a str>,
    pub(crate) watch: &'a Watch,
}

impl Publisher<'_> {
    /// Does what the receipt's `publishing` says, and logs each step as soon as it is true.
    pub(crate) fn publish(&self, stored: Option<StoredCommit>) -> Result<()> {
        let receipt = self.journal.recorder().receipt().clone();
        let (id, intent) = (&receipt.attempt, intent_of(&receipt)?);
        let (access, token) = self.source.write_access().map_err(failed)?;
        token
            .iter()
            .try_for_each(|token| self.journal.guard("the forge's write token", token.expose()))?;
        if receipt.publication.is_none() {
            let (mirror, commit) = (&self.source.mirror, &intent.commit);
            let stored = stored
                .map_or_else(|| mirror.stored(id, self.watch), |stored| Ok(Some(stored)))?
                .filter(|stored| stored.id().as_str() == commit);
            let stored = stored
                .ok_or_else(|| failed(format!("commit {commit} is not in this host's cache")))?;
            let expected = intent.expected.as_deref().map(str::parse::<CommitId>).transpose()?;
            mirror
                .push(&stored, &intent.branch.parse()?, expected.as_ref(), &access, self.watch)
                .map_err(|error| failed(crate::workflows::explain(&error.to_string())))?;
            self.runner.remember_published(self.source, id, stored.id());
            self.record(intent, None, false);
        }
        let (Some(forge), Some(token)) = (&self.source.forge, token) else { return Ok(()) };
        // The branch exists now, and nothing that follows may make the outcome say otherwise.
        let missing = |what: &str, error: Error| {
            let _ = self
                .journal
                .notice(format!("No {what}: {error}. Try again with `runnerd publish {id}`."));
        };
        // The pull request's body must tell of the push.
        let pushed = self.journal.recorder().receipt().clone();
        let opened = receipt.publication.as_ref().and_then(|done| done.pull_request.clone());
        let pull_request = opened.or_else(|| {
            let proposed = self.propose(forge, &token, &intent.branch, &pushed);
            proposed.map_err(|error| missing("pull request was opened", error)).ok()
        });
        pull_request
            .iter()
            .for_each(|pull| self.runner.remember_pull(self.source, id, pull.number));
        let posted = forge.post_status(
            &token,
            [&intent.branch, &intent.commit],
            &format!("Passed the gate: {id}"),
        );
        let status_missing =
            posted.map_err(|error| missing("commit status was posted", error.into())).is_err();
        if pull_request.is_some() || status_missing {
            self.record(intent, pull_request, status_missing);
        }
        Ok(())
    }

    /// Logs a push that had gone through unseen. It takes no write token to tell.
    fn look(&self) -> Result<()> {
        let receipt = self.journal.recorder().receipt().clone();
        let (intent, source) = (intent_of(&receipt)?, self.source);
        let found =
            source.origin().branch_value(&intent.branch.parse()?, &source.access, self.watch)?;
        if let (Some(commit), None) =
            (found.filter(|found| found.as_str() == intent.commit), &receipt.publication)
        {
            self.runner.remember_published(source, &receipt.attempt, &commit);
            self.record(intent, None, false);
        }
        Ok(())
    }

    fn record(&self, intent: &Publishing, pull_request: Option<PullRequest>, status_missing: bool) {
        let Publishing { branch, commit, .. } = intent.clone();
        if let Err(error) =
            self.journal.append(Publication { branch, commit, pull_request, status_missing })
        {
            tracing::error!(commit = intent.commit, %error, "a push succeeded and could not be logged");
        }
    }

    fn propose(
        &self,
        forge: &Repository,
        token: &WriteToken,
        branch: &str,
        receipt: &Receipt,
    ) -> Result<PullRequest> {
        let base = self.source.branch_named(self.rev, self.watch)?;
        let title = self.journal.credentials().mask_text(self.title.unwrap_or(branch)).into_owned();
        let (base, body) = (base.as_ref().map(Branch::as_str), receipt.to_markdown());
        let pull =
            forge.open_or_update(token, &Proposal { branch, base, title: &title, body: &body })?;
        Ok(PullRequest { number: pull.number, url: pull.url })
    }
}

fn intent_of(receipt: &Receipt) -> Result<&Publishing> {
    receipt.publishing.as_ref().ok_or_else(|| failed("no commit has passed the gate"))
}

impl Source {
    /// The branch that a revision names, if it names one.
    fn branch_named(&self, rev: Option<&str>, watch: &Watch) -> Result<Option<Branch>> {
        let name = rev.map(|rev| rev.strip_prefix("refs/heads/").unwrap_or(rev));
        let Some(branch) = name.and_then(|name| name.parse().ok()) else { return Ok(None) };
        Ok(self.origin().branch_value(&branch, &self.access, watch)?.map(|_| branch))
    }

    /// Proposes a commit that sets one file to what the operator gave. Returns the pull request's URL.
    pub fn propose_file(
        &self,
        base: &CommitId,
        path: &str,
        content: &str,
        text: (&CommitText, Option<Signer<'_>>),
        proposal: &Proposal<'_>,
        watch: &Watch,
    ) -> Result<String> {
        let forge = self.forge.as_ref().ok_or_else(|| {
            invalid(format!(
                "{} is on no configured forge; add a [forges.\"HOST\"] table",
                self.origin()
            ))
        })?;
        let branch = proposal.branch.parse()?;
        self.origin().check_branch_absent(&branch, &self.access, watch)?;
        let name = crate::new_id("file");
        let stored = self.mirror.store_file(&name, base, path, content.as_bytes(), text, watch)?;
        self.mirror.forget(&name)?;
        let (access, token) = self.write_access()?;
        let token = token.ok_or_else(|| failed("the forge gave no write token"))?;
        self.mirror.push(&stored, &branch, None, &access, watch)?;
        Ok(forge.open_or_update(&token, proposal)?.url)
    }
}

impl Runner {
    /// Present if the operator wants commits signed.
    pub fn commit_signer(&self) -> Result<Option<impl Fn(&[u8]) -> git::Result<String> + use<>>> {
        if !self.config().commit.sign {
            return Ok(None);
        }
        let key = CommitKey::of(self.state().keys()?.data_key());
        Ok(Some(move |commit: &[u8]| {
            key.sign("git", commit).map_err(|cause| git::Error::Failed(cause.to_string()))
        }))
    }

    /// Tries a failed push, or a missing pull request or status, again. `actor` is for the audit log.
    pub fn publish_again(&self, id: &str, actor: &str, user: Option<User>) -> Result<Receipt> {
        let dir = self.state().attempt(id)?;
        if !self.is_released(id)? {
            return Err(invalid(format!(
                "attempt {id} has not finished; wait for the daemon to finish it"
            )));
        }
        let mut recorder = Recorder::reopen(&dir, &self.state().keys()?)?;
        let receipt = recorder.receipt();
        let Some(intent) = receipt.publishing.clone() else {
            return Err(invalid(format!(
                "attempt {id} has no change that passed the gate, so there is nothing to publish"
            )));
        };
        let on_forge = self.forges().find(receipt.repo.as_deref().unwrap_or_default())?.is_some();
        let done = receipt.publication.as_ref().is_some_and(|done| done.is_complete() || !on_forge);
        if done && !receipt.partial {
            return self.amend(receipt.clone());
        }
        self.state().audit()?.append(actor, Some(id), Action::PublishRetried)?;
        self.fetch_commit(receipt)?;
        self.state().mark_unfinished(id)?;
        // The old signature must stop covering the log, or a crash would leave it saying `failed`.
        recorder.append(intent)?;
        recorder.sync()?;
        self.state().sync_marks()?;
        self.amend(self.finish_push(&dir, recorder, user))
    }

    /// Repeats the push that a reopened attempt intended, and reports what is true afterwards.
    pub(crate) fn finish_push(
        &self,
        dir: &AttemptDir,
        recorder: Recorder,
        user: Option<User>,
    ) -> Receipt {
        let journal = Journal::new(recorder);
        let mut seen = false;
        let push = || {
            let Some(Event::Started(started)) =
                dir.events()?.next().transpose()?.map(|record| record.event)
            else {
                return Err(failed("the log does not say which repository the attempt was on"));
            };
            let source = self.source(&Origin::parse(&started.repo)?, user)?;
            let (rev, title) =
                (started.rev.as_deref(), started.task.as_deref().and_then(first_line));
            let publisher = Publisher {
                runner: self,
                source: &source,
                journal: &journal,
                rev,
                title,
                watch: &Watch::default(),
            };
            publisher.look()?;
            seen = true;
            publisher.publish(None)
        };
        let error = push().err().map(|error| match seen {
            true => error.to_string(),
            false => format!(
                "the branch could not be read, so an earlier push may have gone through ({error}); \
                 settle it with `runnerd publish {}`",
                dir.attempt()
            ),
        });
        let mut recorder = journal.recorder();
        let published = error.is_none() || recorder.receipt().publication.is_some();
        self.finish(
            &mut recorder,
            if published { Outcome::Published } else { Outcome::Failed },
            error,
        )
    }
}
