//! The part of a runner that the console is shown.

use std::path::PathBuf;
use std::sync::Arc;

use attempt::{Error, Runner};
use console::{ReadModel, ReadResult};
use evidence::{AttemptDir, AuditLog, Keys};
use git::Origin;
use store::{Attempt, Repo, Store};

use crate::submission::Queued;

pub struct RunnerView {
    runner: Box<dyn Fn() -> Arc<Runner> + Send + Sync>,
    is_daemon: bool,
}

impl RunnerView {
    pub fn of(runner: Arc<Runner>) -> Self {
        Self { runner: Box::new(move || runner.clone()), is_daemon: false }
    }

    /// For a daemon, whose configuration can change.
    pub(crate) fn following(runner: impl Fn() -> Arc<Runner> + Send + Sync + 'static) -> Self {
        Self { runner: Box::new(runner), is_daemon: true }
    }

    fn runner(&self) -> Arc<Runner> {
        (self.runner)()
    }
}

impl ReadModel for RunnerView {
    fn state_dir(&self) -> PathBuf {
        self.runner().state().path().into()
    }

    fn attempt(&self, id: &str) -> ReadResult<Option<AttemptDir>> {
        match self.runner().state().attempt(id) {
            Err(Error::Invalid(_)) => Ok(None),
            found => Ok(Some(found?)),
        }
    }

    fn keys(&self) -> ReadResult<Keys> {
        Ok(self.runner().state().keys()?)
    }

    fn audit(&self) -> ReadResult<AuditLog> {
        Ok(self.runner().state().audit()?)
    }

    fn store(&self) -> ReadResult<Store> {
        Ok(self.runner().store()?.clone())
    }

    fn is_in_fleet(&self) -> bool {
        self.runner().config().fleet.is_some()
    }

    fn has_daemon(&self) -> ReadResult<bool> {
        // The daemon itself must not look: closing the file would end its lock.
        Ok(self.is_daemon || crate::lock::is_locked(&self.runner())?)
    }

    fn copy_from_fleet(&self) -> ReadResult<()> {
        Ok(self.runner().copy_audit_logs().and(self.runner().copy_evidence())?)
    }

    fn title(&self, attempt: &Attempt) -> ReadResult<Option<String>> {
        let store = self.store()?;
        let Some(request) = store.request(attempt)? else { return Ok(None) };
        let session = attempt.session.as_ref().and_then(|id| store.session(id).ok());
        let submission = Queued::read(&request).and_then(|it| it.submission(session.as_ref()));
        Ok(submission.ok().map(|submission| submission.title()))
    }

    fn repo(&self, text: &str) -> ReadResult<Repo> {
        // The text is not repeated, since a URL may hold a password.
        let is_path = text.starts_with('/');
        let origin = match is_path {
            true => self.runner().config().api.allowed(text)?,
            false => Origin::parse(text).ok().filter(|origin| origin.local_path().is_none()),
        };
        let origin =
            origin.ok_or("give a repository's URL, or an absolute path under api.repos")?;
        Ok(Repo { id: origin.id(), name: origin.name() })
    }
}
