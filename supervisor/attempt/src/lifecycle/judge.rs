//! Taking a tree to the gate, and a verified change to the publisher.

use std::cell::OnceCell;
use std::time::{Duration, Instant};

use broker::protocol::Answer;
use evidence::{FileChange, FileStatus, Outcome, Publishing, SessionTotals};
use git::{CommitText, Gate, Judgement, Status, VerifiedChange};
use policy::Violation;

use super::Attempt;
use super::agent::AgentResult;
use super::earlier::LFS_OBJECT;
use super::plan::Plan;
use super::workspace::Workspace;
use crate::Intent;
use crate::error::{Result, failed};
use crate::publish::Publisher;
use crate::request::first_line;

/// How long the gate may go on after a cancel, for the sake of the patch.
const CANCELLED_PATIENCE: Duration = Duration::from_secs(5);

pub(super) enum Decision {
    NoChange,
    Refused,
    Publish(Box<VerifiedChange>),
}

impl Attempt<'_> {
    fn with_gate<T>(
        &self,
        plan: &Plan,
        workspace: &Workspace,
        go_on: &dyn Fn() -> git::Result<()>,
        act: impl FnOnce(Gate<'_>) -> git::Result<T>,
    ) -> Result<T> {
        Ok(act(Gate {
            checkout: &plan.checkout,
            policy: &plan.pinned.policy,
            credentials: &self.journal.patterns(),
            scratch_paths: plan.launch.scratch_paths(),
            artifacts: &plan.pinned.environment.artifacts,
            jails: &self.runner.gate_jails(&workspace.group),
            go_on,
        })?)
    }

    /// The answer of `check_change`, on a frozen tree.
    pub(super) fn check(&self, plan: &Plan, workspace: &Workspace) -> Result<Answer> {
        const SHOWN: usize = 200;
        let go_on =
            || match self.control.cancel.is_cancelled() || Instant::now() >= workspace.deadline {
                true => Err(git::Error::Failed(
                    "the attempt is ending, so the check was given up".into(),
                )),
                false => Ok(()),
            };
        let verdict =
            self.with_gate(plan, workspace, &go_on, |gate| gate.check(&workspace.tree()))?;
        let policy = &plan.pinned.policy;
        let totals = format!(
            "{}, {}",
            evidence::against(verdict.files_edited(), policy.max_files(), "file"),
            evidence::against(verdict.lines_changed(), policy.max_lines(), "line")
        );
        let hidden =
            verdict.hidden.iter().map(|path| format!("\n- {path}: left out, by a new ignore rule"));
        let warning = verdict.warning.iter().map(|warning| format!("\n- {warning}"));
        let hidden: String = hidden.chain(warning).collect();
        if verdict.violations.is_empty() {
            return Ok(Answer::Text(format!("The change so far would pass: {totals}.{hidden}")));
        }
        let violations = policy::gravest_first(&verdict.violations).concat();
        let lines: String =
            violations.iter().take(SHOWN).map(|found| format!("\n- {found}")).collect();
        let rest = verdict.violations.len().checked_sub(SHOWN).filter(|rest| *rest > 0);
        let rest = rest.map(|rest| format!("\n- and {rest} more")).unwrap_or_default();
        Ok(Answer::WouldRefuse(format!(
            "The change so far would be refused: {totals}.{lines}{rest}{hidden}"
        )))
    }

    /// A cancelled attempt is judged too, since that is what keeps its patch.
    pub(super) fn judge(&self, plan: &Plan, result: &AgentResult) -> Result<Judgement> {
        let (job, author) = (self.job, &self.runner.config().commit);
        let untitled = format!("Apply the change of attempt {}", job.id);
        let subject = job.request.subject().unwrap_or(&untitled);
        let text = CommitText {
            message: format!("{subject}\n\nRunnerd-Attempt: {}\n", job.id),
            author_name: author.name.clone(),
            author_email: author.email.clone(),
        };
        let cancelled_at = OnceCell::new();
        let go_on = || {
            let since =
                self.control.cancel.is_cancelled().then(|| cancelled_at.get_or_init(Instant::now));
            match since.is_some_and(|since| since.elapsed() > CANCELLED_PATIENCE) {
                true => Err(git::Error::Cancelled),
                false => Ok(()),
            }
        };
        self.with_gate(plan, &result.workspace, &go_on, |gate| {
            gate.judge(&result.workspace.tree(), &text)
        })
    }

    /// `test` gives what is wrong with a change that broke no other rule.
    pub(super) fn record_verdict(
        &self,
        judgement: Judgement,
        test: impl FnOnce(&VerifiedChange) -> Result<Option<Violation>>,
    ) -> Result<Decision> {
        let Judgement { mut verdict, patch, lfs_objects, verified } = judgement;
        self.journal.recorder().write_patch(&patch)?;
        // An object that masking would alter is left out, since its name is its hash.
        let credentials = self.journal.credentials();
        for (oid, content) in
            lfs_objects.objects().filter(|(_, content)| credentials.mask(content) == &content[..])
        {
            self.journal.recorder().write_file(&format!("{LFS_OBJECT}{oid}"), content)?;
        }
        let tested = verified.as_ref().map_or(Ok(None), test);
        verdict.violations.extend(tested.iter().flatten().cloned());
        let file = |file: &git::FileChange| FileChange {
            path: file.path.to_string(),
            lines: file.lines,
            status: match file.status {
                Status::Added => FileStatus::Added,
                Status::Modified => FileStatus::Modified,
                Status::Deleted => FileStatus::Deleted,
            },
        };
        self.journal.append(evidence::Verdict {
            files: verdict.files.iter().map(file).collect(),
            files_edited: verdict.files_edited(),
            lines_changed: verdict.lines_changed(),
            violations: verdict.violations.clone(),
            hidden: verdict.hidden.iter().map(ToString::to_string).collect(),
        })?;
        verdict.warning.iter().try_for_each(|warning| self.journal.notice(warning))?;
        if let unnamed @ 1.. = verdict.hidden_count - verdict.hidden.len() as u64 {
            self.journal
                .notice(format!("New ignore rules hid {unnamed} more paths than are listed."))?;
        }
        tested.map(|_| match verified {
            _ if !verdict.violations.is_empty() => Decision::Refused,
            Some(change) => Decision::Publish(Box::new(change)),
            None => Decision::NoChange,
        })
    }

    /// Once the intent is on disk the attempt never runs again, and only the push is repeated.
    pub(super) fn publish(&self, plan: &Plan, mut change: VerifiedChange) -> Result<Outcome> {
        let (job, pinned) = (self.job, &plan.pinned);
        let (mirror, watch) = (&pinned.source.mirror, self.control.watch_to_the_end());
        // An earlier try of this attempt may have stored a commit that it never meant to push.
        mirror.forget(&job.id)?;
        if let Some(signer) = self.runner.commit_signer()? {
            change.sign(&signer, &watch)?;
        }
        let (tree, stored) = (change.tree(), mirror.store(&job.id, change, &watch)?);
        let publishing = Publishing {
            branch: pinned.branch.to_string(),
            commit: stored.id().to_string(),
            tree,
            expected: pinned.continues.then(|| pinned.base.to_string()),
        };
        self.record_session_totals()?;
        self.control.cancel.check()?;
        if let Some(before_push) = &self.control.before_push {
            before_push(&Intent { mirror, stored: &stored, publishing: &publishing })
                .map_err(failed)?;
        }
        self.journal.append(publishing)?;
        self.journal.recorder().sync()?;
        self.runner.state().sync_marks()?;
        let title = job.session.as_ref().and_then(|session| first_line(session.title.as_deref()?));
        let publisher = Publisher {
            runner: self.runner,
            source: &pinned.source,
            journal: &self.journal,
            rev: job.request.rev.as_deref().or_else(|| self.earlier.as_ref()?.rev.as_deref()),
            title: title.or(job.request.subject()),
            watch: &watch,
        };
        publisher.publish(Some(stored)).map(|()| Outcome::Published)
    }

    /// For the pull request's body.
    fn record_session_totals(&self) -> Result<()> {
        let Some(session) = &self.job.session else { return Ok(()) };
        let (before, receipt) = (session.totals, self.journal.recorder().receipt().clone());
        self.journal.append(SessionTotals {
            attempts: before.attempts + 1,
            files_edited: before.files_edited + receipt.change.files_edited,
            lines_changed: before.lines_changed + receipt.change.lines_changed,
            input_tokens: before.input_tokens.saturating_add(receipt.model.input_tokens),
            output_tokens: before.output_tokens.saturating_add(receipt.model.output_tokens),
        })
    }
}
