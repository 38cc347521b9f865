//! The attempt that another one goes on from.

use std::collections::BTreeSet;

use evidence::{AttemptDir, AttemptState, Event, MASK, Receipt, StartingChange};
use git::Uploads;
use policy::Rule;

use super::Attempt;
use super::plan::Plan;
use super::starting_change::StartingFiles;
use crate::Runner;
use crate::error::{Result, invalid};

/// The start of the name under which the evidence keeps a new LFS object. Its SHA-256 follows.
pub(super) const LFS_OBJECT: &str = "lfs-";

pub(super) struct Earlier {
    dir: AttemptDir,
    pub(super) receipt: Receipt,
    pub(super) repo_id: String,
    /// The revision that its caller named, into which its pull request would have gone.
    pub(super) rev: Option<String>,
    pub(super) base: String,
    /// The commit that its setup ran on.
    pub(super) first: String,
    pub(super) policy_commit: String,
}

impl Earlier {
    pub(super) fn find(runner: &Runner, name: &str) -> Result<Self> {
        let dir = runner.attempt(name)?;
        let (id, receipt) = (dir.attempt(), dir.receipt()?);
        if dir.state()? == AttemptState::Live {
            return Err(invalid(format!("{id} is still running; wait for it, or cancel it")));
        }
        let (mut repo_id, mut rev) = (String::new(), None);
        for record in dir.events()? {
            match record?.event {
                Event::Started(started) => (repo_id, rev) = (started.repo_id, started.rev),
                Event::Pinned { base_commit: base, policy_commit, setup_commit } => {
                    // The logs of the first release do not say where a session's setup ran.
                    let session = receipt
                        .session
                        .as_ref()
                        .filter(|_| setup_commit.is_none() && base != policy_commit);
                    let session = session
                        .map(|id| Ok::<_, crate::Error>(runner.store()?.session(id)?))
                        .transpose()?;
                    let first = setup_commit
                        .or(session.and_then(|session| Some(session.pin?.first_commit)));
                    let first = first.unwrap_or(base.clone());
                    return Ok(Self { dir, receipt, repo_id, rev, base, first, policy_commit });
                }
                _ => {}
            }
        }
        Err(invalid(format!(
            "{id} ended before it had a commit, so there is nothing to go on from"
        )))
    }
}

impl Attempt<'_> {
    pub(super) fn change_of(
        &self,
        earlier: &Earlier,
        plan: &Plan,
    ) -> Result<(StartingFiles, StartingChange)> {
        let (Earlier { dir, receipt, .. }, keys) = (earlier, self.runner.state().keys()?);
        let before = receipt.starting_change.as_ref().and_then(|change| change.from.as_ref());
        if let Some(before) = before.filter(|_| !receipt.change.judged) {
            self.journal.notice(format!(
                "The gate never read the change of {}. This attempt starts as that one did, from {before}.",
                dir.attempt()
            ))?;
            return self.change_of(&Earlier::find(self.runner, before)?, plan);
        }
        let mut stored = dir.files(keys.data_key())?;
        let patch = stored.remove("change.patch").unwrap_or_default();
        let objects = stored
            .into_iter()
            .filter_map(|(name, bytes)| Some((name.strip_prefix(LFS_OBJECT)?.into(), bytes)));
        let (objects, jails) =
            (Uploads::from_files(objects.collect())?, self.runner.checkout_jails());
        let (content, report) = plan.checkout.files_of_patch(
            (&patch, MASK),
            &objects,
            &jails,
            &self.control.watch(),
        )?;
        let files = StartingFiles { content, paths: report.files.clone() };

        let unstorable =
            receipt.violations.iter().filter(|found| found.rule == Rule::Unpublishable);
        if patch.is_empty()
            && (!receipt.change.judged || unstorable.clone().any(|found| found.path.is_none()))
        {
            self.journal.notice(format!(
                "The gate could not read the change of {}, so none of it was stored. This attempt \
                 starts from its commit alone.",
                dir.attempt()
            ))?;
        }
        let laid: BTreeSet<_> = report.files.iter().map(ToString::to_string).collect();
        let known = receipt
            .change
            .files
            .iter()
            .map(|file| &file.path)
            .chain(unstorable.flat_map(|found| &found.path));
        let mut incomplete: BTreeSet<_> =
            known.filter(|path| !laid.contains(*path)).cloned().collect();
        incomplete.extend(report.incomplete.iter().map(ToString::to_string));
        let (from, incomplete) = (Some(dir.attempt().into()), incomplete.into_iter().collect());
        Ok((files, StartingChange { from, files: laid.len() as u64, incomplete }))
    }
}
