//! Learning from published commits that people have reverted.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use git::{CommitId, Logged, Revert, Watch};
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

    /// Lines of `ATTEMPT NUMBER`, for the pull requests.
    fn pulls_list(&self, source: &Source) -> PathBuf {
        self.published_list(source).with_extension("pulls")
    }

    pub(crate) fn remember_published(&self, source: &Source, attempt: &str, commit: &CommitId) {
        remember(self.published_list(source), format!("{commit} {attempt}\n"));
    }

    pub(crate) fn remember_pull(&self, source: &Source, attempt: &str, number: u64) {
        remember(self.pulls_list(source), format!("{attempt} {number}\n"));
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
            let watched: Vec<(CommitId, &str)> =
                list.lines().rev().take(WATCHED).filter_map(entry).collect();
            let Some((oldest, _)) = watched.last() else { return Ok(()) };
            let pulls = fs::read_to_string(self.pulls_list(source)).unwrap_or_default();
            let pulls: HashMap<_, _> =
                pulls.lines().filter_map(|line| line.split_once(' ')).collect();
            let (reverts, repo) =
                (source.mirror.reverts(oldest, &source.access, watch)?, source.origin().name());
            for (commit, attempt) in &watched {
                let trailer = format!("Runnerd-Attempt: {attempt}");
                let undoes = |revert: &&Revert| {
                    revert.undone.iter().any(|it| it.id == *commit || it.message.contains(&trailer))
                        || pulls
                            .get(attempt)
                            .is_some_and(|number| undoes_pull(revert, &repo, number))
                };
                if let Some(revert) = reverts.iter().find(undoes) {
                    self.suggest(source, attempt, &revert.commit)?;
                }
            }
            fs::write(&seen, base.as_str()).context("note the last commit seen")
        };
        if let Err(error) = look() {
            tracing::warn!(repo = %source.origin(), %error, "cannot look for reverts");
        }
    }

    fn suggest(&self, source: &Source, attempt: &str, revert: &Logged) -> Result<()> {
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
                text: cut(&format!("{}: {}", revert.id, revert.message), 600),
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

/// A squash may drop the trailer, and a forge's own revert may name only the pull request.
fn undoes_pull(revert: &Revert, repo: &str, number: &str) -> bool {
    let names_it = |line: &str| {
        let reference = line.strip_prefix("Reverts ").and_then(|rest| rest.split_once('#'));
        reference.is_some_and(|(name, found)| {
            found == number && repo.to_lowercase().ends_with(&name.to_lowercase())
        }) || line.strip_prefix("This reverts merge request !") == Some(number)
    };
    let is_squash = |it: &Logged| {
        first_line(&it.message).is_some_and(|line| line.ends_with(&format!("(#{number})")))
    };
    revert.commit.message.lines().map(str::trim).any(names_it)
        || revert.undone.iter().any(is_squash)
}

fn remember(list: PathBuf, line: String) {
    let list = File::options().create(true).append(true).open(list);
    if let Err(error) = list.and_then(|mut list| list.write_all(line.as_bytes())) {
        tracing::warn!(%error, "a revert of this commit may go unnoticed");
    }
}
