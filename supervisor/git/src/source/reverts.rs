//! The commits on the default branch that undo others.

use bstr::ByteSlice;
use jail::git::records;

use crate::{Access, CommitId, Mirror, Result, Watch};

const GITS_WORDS: &str = "This reverts commit ";
/// How the line begins in git's own message, in GitLab's and in GitHub's.
const PATTERN: &str = "This reverts (commit|merge request) |^Reverts [^ ]*#[0-9]";
/// Of the newest reverts, and of the commits in one merge.
const MAX_COUNT: &str = "--max-count=200";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Logged {
    pub id: CommitId,
    /// In RFC 3339.
    pub date: String,
    pub message: String,
    is_merge: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Revert {
    pub commit: Logged,
    /// The commits that its message names, with all that a merge among them brought in.
    pub undone: Vec<Logged>,
}

impl Mirror {
    /// Newest first. History from before `oldest` is not searched.
    pub fn reverts(
        &self,
        oldest: &CommitId,
        access: &Access,
        watch: &Watch,
    ) -> Result<Vec<Revert>> {
        let Some(tip) = self.default_tip(access, watch)? else { return Ok(Vec::new()) };
        let range = [tip.as_str(), &format!("^{oldest}")];
        let reverts =
            self.log(&[&["--extended-regexp", "--grep", PATTERN], &range[..]].concat(), watch)?;
        let ids: Vec<_> = reverts.iter().flat_map(named).collect();
        let mut found = Vec::new();
        if !ids.is_empty() {
            found = self.log(&[&ids[..], &["--no-walk"]].concat(), watch)?;
        }
        let expand = |commit: Logged| {
            let mut undone = Vec::new();
            for one in found.iter().filter(|one| named(&commit).any(|id| id == one.id.as_str())) {
                match one.is_merge {
                    true => undone.extend(self.log(&[&format!("{0}^..{0}", one.id)], watch)?),
                    false => undone.push(one.clone()),
                }
            }
            Ok(Revert { commit, undone })
        };
        reverts.into_iter().map(expand).collect()
    }

    fn log(&self, arguments: &[&str], watch: &Watch) -> Result<Vec<Logged>> {
        let git = self.repo.git("look for reverts", watch);
        let git = git.args(["log", "-z", "--format=%H,%cI,%P,%B", "--ignore-missing", MAX_COUNT]);
        let parse = |record: &[u8]| {
            let text = record.to_str_lossy();
            let mut parts = text.splitn(4, ',');
            Some(Logged {
                id: parts.next()?.parse().ok()?,
                date: parts.next()?.into(),
                is_merge: parts.next()?.contains(' '),
                message: parts.next()?.into(),
            })
        };
        Ok(records(&git.args(arguments).run()?).filter_map(parse).collect())
    }
}

/// The whole ids that follow git's words.
fn named(revert: &Logged) -> impl Iterator<Item = &str> {
    let rests = revert.message.split(GITS_WORDS).skip(1).take(20);
    let words = rests.filter_map(|rest| rest.split(|c: char| !c.is_ascii_hexdigit()).next());
    words.filter(|word| word.parse::<CommitId>().is_ok())
}
