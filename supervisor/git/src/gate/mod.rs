//! The gate: a jail finds the change in the agent's tree, and every rule is applied to it here.
//!
//! An agent's files could subvert the jail, so its report is only data. The policy is applied to
//! the paths and totals in it, and the commit must change exactly those paths.

mod commit;
mod head;
mod lfs;
mod questions;

use std::os::fd::BorrowedFd;
use std::path::Path;

use jail::error::Context;
use jail::gate::{Job, Report, violation};
use jail::{Launcher, Needs, Session, view};
use monitor_client::{Found, Place, Role, Want};
use policy::{Lock, Policy, RepoPath, Rule, Violation};

pub use self::commit::VerifiedChange;
use self::questions::Answerer;
use crate::{Checkout, CommitText, Error, FileChange, FileRead, Result, Uploads, Watch};

/// An attempt's workspace, with every process in it dead or frozen.
#[derive(Clone, Copy)]
pub struct Tree<'a> {
    /// The mounted overlay.
    pub merged: BorrowedFd<'a>,
    /// Its upper directory, which only says where to look.
    pub upper: BorrowedFd<'a>,
    /// An overlay of just the agent's lower layers. Required whenever setup or a snapshot is among them.
    pub after_setup: Option<BorrowedFd<'a>>,
}

/// What changed, and every rule that it breaks. Paths are the agent's words and may hold a credential.
#[derive(Clone, Debug, Default)]
pub struct Verdict {
    /// In path order.
    pub files: Vec<FileChange>,
    pub violations: Vec<Violation>,
    /// The first paths that were left out only because of a new ignore rule. A folder ends in `/`.
    pub hidden: Vec<RepoPath>,
    /// How many such paths there are in all.
    pub hidden_count: u64,
    /// What breaks no rule, but a reviewer should know.
    pub warning: Option<String>,
}

impl Verdict {
    pub fn files_edited(&self) -> u64 {
        self.files.len() as u64
    }

    pub fn lines_changed(&self) -> u64 {
        self.files.iter().map(|file| file.lines).fold(0, u64::saturating_add)
    }
}

/// The final word on a tree.
#[derive(Debug, Default)]
pub struct Judgement {
    pub verdict: Verdict,
    /// For `git apply`. It lacks files whose credentials could not be masked in it, and is not masked yet.
    pub patch: Vec<u8>,
    /// The content that the patch's new LFS pointers stand for, unless it holds a credential.
    pub lfs_objects: Uploads,
    /// Present when something changed and no rule was broken.
    pub verified: Option<VerifiedChange>,
}

/// What an attempt's tree is judged against.
pub struct Gate<'a> {
    pub checkout: &'a Checkout,
    pub policy: &'a Policy,
    /// The attempt's live credentials, each in every encoding.
    pub credentials: &'a [Vec<u8>],
    /// Paths from the root that are never published, in `.gitignore` syntax.
    pub scratch_paths: &'a [String],
    /// Untracked files that match these patterns are no part of the change.
    pub artifacts: &'a [String],
    /// Its jails must be able to read the agent's files.
    pub jails: &'a dyn Launcher,
    /// Asked while the jail works. An error stops it.
    pub go_on: &'a dyn Fn() -> Result<()>,
}

impl Gate<'_> {
    /// The verdict on a live, frozen tree. Nothing is kept.
    pub fn check(&self, tree: &Tree) -> Result<Verdict> {
        Ok(self.examine(tree, None)?.verdict)
    }

    /// Judges the tree of an attempt whose processes are all dead.
    pub fn judge(&self, tree: &Tree, text: &CommitText) -> Result<Judgement> {
        self.examine(tree, Some(text))
    }

    fn examine(&self, tree: &Tree, text: Option<&CommitText>) -> Result<Judgement> {
        let written = Place::Workspace(tree.upper).look(b"", Want::Names(1));
        if matches!(written.context("read the workspace")?.0, Found::Folder { names, .. } if names.is_empty())
        {
            return Ok(Judgement::default());
        }
        let (checkout, watch) = (self.checkout, &Watch::default());
        let mut answerer = Answerer::new(tree.upper, self.credentials, &checkout.mirror.cache)?;
        let work = checkout.mirror.cache.scratch()?;
        // It ends by itself, while its report is checked.
        let (session, job) = self.start_jail(tree, text, work.path())?;
        let report = match session.run(&job, |question, payload| answerer.answer(question, payload))
        {
            Err(Error::Limit(why)) => {
                let detail =
                    format!("{why}; add generated files to .gitignore, or make a smaller change");
                Report {
                    violations: vec![violation(Rule::Unpublishable, None, detail)],
                    ..Report::default()
                }
            }
            report => report?,
        };
        let (unfit, lfs_url) = lfs::check(&report.files, checkout, watch)?;
        let mut verdict = Verdict {
            files: Vec::new(),
            violations: report.violations,
            hidden_count: report.hidden_count.max(report.hidden.len() as u64),
            hidden: report.hidden,
            warning: head::warning(&report.head_history, checkout, watch)?,
        };
        for file in report.files {
            verdict.violations.extend(self.policy.check_path(&file.change.path));
            if file.is_link {
                verdict.violations.extend(self.policy.check_link(&file.change.path));
            }
            verdict.violations.extend(file.violations);
            verdict.files.push(file.change);
        }
        let totals = self.policy.check_totals(verdict.files_edited(), verdict.lines_changed());
        verdict.violations.extend(unfit.into_iter().chain(totals));

        let Some(text) = text.filter(|_| !verdict.files.is_empty()) else {
            return Ok(Judgement { verdict, ..Judgement::default() });
        };
        let parts = [&text.message, &text.author_name, &text.author_email];
        if parts.iter().any(|part| answerer.credentials.in_bytes(part.replace('\0', "").as_bytes()))
        {
            let detail = "the commit's text holds a live credential";
            verdict.violations.push(violation(Rule::Credential, None, detail));
        }
        let Answerer { patch, pack, mut uploads, .. } = answerer;
        let lfs_objects = uploads.clone();
        lfs_url.into_iter().for_each(|url| uploads.send_to(url));
        let verify =
            || commit::verify(checkout, (report.commit, pack), &verdict.files, uploads, watch);
        let verified = verdict.violations.is_empty().then(verify).transpose()?;
        Ok(Judgement { verdict, patch, lfs_objects, verified })
    }

    fn start_jail(
        &self,
        tree: &Tree,
        text: Option<&CommitText>,
        work: &Path,
    ) -> Result<(Session<'_>, Job)> {
        let checkout = self.checkout;
        let job = Job {
            mirror: checkout.mirror.repo.git_dir.clone(),
            layers: checkout.layers(),
            facts: checkout.facts.clone(),
            locked: checkout.lock == Lock::Files,
            scratch_paths: self.scratch_paths.into(),
            artifacts: self.artifacts.into(),
            has_credentials: !self.credentials.is_empty(),
            text: text.cloned(),
            work: work.into(),
        };
        let needs = Needs {
            role: Role::Gate,
            read: [checkout.layers(), vec![checkout.objects()]].concat(),
            write: vec![job.work.clone()],
            descriptors: [tree.merged, tree.upper].into_iter().chain(tree.after_setup).collect(),
        };
        Ok((Session::start(self.jails, &needs, "read the change", self.go_on)?, job))
    }
}

/// Reads one regular file of a workspace, with no link in its path.
pub fn read_file(merged: BorrowedFd, path: &str, max_bytes: u64) -> Result<FileRead> {
    view::read(Place::Workspace(merged), path.as_bytes(), max_bytes)
        .context(format_args!("read {path:?}"))
}
