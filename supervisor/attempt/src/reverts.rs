//! Learning from published commits that people have reverted.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use git::{CommitId, Revert, Watch};
use store::{Draft, Evidence, Kind};

use crate::error::{Context, Result, failed};
use crate::request::first_line;
use crate::{Runner, Source};

/// Only so many of a repository's latest published commits are watched.
const WATCHED: usize = 1000;

impl Runner {
    /// Lines of `COMMIT ATTEMPT`, oldest first.
    fn published_list(&self, source: &Source) -> PathBuf {
        self.state().path().join("published").join(source.origin().id())
    }

    pub(crate) fn remember_published(&self, source: &Source, attempt: &str, commit: &CommitId) {
        let list = File::options().create(true).append(true).open(self.published_list(source));
        if let Err(error) =
            list.and_then(|mut list| list.write_all(format!("{commit} {attempt}\n").as_bytes()))
        {
            tracing::warn!(attempt, %error, "a revert of this commit will go unnoticed");
        }
    }

    /// Looks once for each new commit that an attempt starts from. It never fails an attempt.
    pub(crate) fn suggest_reverts(&self, source: &Source, base: &CommitId, watch: &Watch) {
        let (list, seen) =
            (self.published_list(source), self.published_list(source).with_extension("seen"));
        if !list.exists() || fs::read_to_string(&seen).is_ok_and(|seen| seen == base.as_str()) {
            return;
        }
        let look = || {
            let list = fs::read_to_string(&list).context("read the list of published commits")?;
            let entry = |line| {
                str::split_once(line, ' ').and_then(|(commit, id)| Some((commit.parse().ok()?, id)))
            };
            let (commits, attempts): (Vec<CommitId>, Vec<&str>) =
                list.lines().rev().take(WATCHED).filter_map(entry).unzip();
            let reverts = source.mirror.reverts(&commits, &source.access, watch)?;
            for (attempt, reverts) in attempts.into_iter().zip(reverts) {
                reverts.first().map_or(Ok(()), |revert| self.suggest(source, attempt, revert))?;
            }
            fs::write(&seen, base.as_str()).context("note the last commit seen")
        };
        if let Err(error) = look() {
            tracing::warn!(repo = %source.origin(), %error, "cannot look for reverts");
        }
    }

    fn suggest(&self, source: &Source, attempt: &str, revert: &Revert) -> Result<()> {
        // Retention may have deleted what the claim would be made of.
        let Ok(dir) = self.state().attempt(attempt) else { return Ok(()) };
        let receipt = dir.receipt()?;
        // One claim that the store refuses would keep every older revert from being suggested.
        let cut = |text: &str, length| {
            let plain = text.trim().chars().filter(|c| !c.is_control() || matches!(c, '\n' | '\t'));
            plain.take(length).collect::<String>()
        };
        let paths = receipt.change.files.iter().map(|file| file.path.clone());
        let anchors = paths.filter(|path| !path.trim().is_empty() && path.len() <= 500);
        let subject = receipt.task.as_deref().and_then(first_line).unwrap_or("(no task)");
        let draft = Draft {
            kind: Kind::Rejected,
            statement: format!(
                "The change of attempt {attempt} was reverted: {}",
                cut(subject, 500)
            ),
            scope: String::new(),
            anchors: anchors.take(32).collect(),
            evidence: vec![Evidence {
                source: store::Source::Quote,
                text: cut(&format!("{}: {}", revert.commit, revert.message), 600),
                date: revert.date.parse().map_err(failed)?,
            }],
        };
        Ok(self
            .store()?
            .claims()
            .suggest(&source.repo(), &draft, "runnerd", |_| false)
            .map(drop)?)
    }
}
