//! What a commit's `.gitattributes` files mean for its checkout.

use std::collections::{BTreeMap, BTreeSet};

use bstr::ByteSlice;

use super::Facts;
use super::build::{Builder, is_attributes};
use crate::git::records;
use crate::stage::Stage;
use crate::{CommitId, FileRead, Result, limits};

/// Without one of these words in a rule, git writes each blob as it is.
const CONVERSIONS: [&str; 4] = ["crlf", "filter", "ident", "working-tree-encoding"];

/// Each takes a run of git to read.
const FEW_RULE_FILES: usize = 100;

impl Facts {
    /// Takes in the content of every `.gitattributes` of the commit.
    pub(super) fn set_attributes(&mut self, files: &[FileRead]) {
        self.has_attributes = !files.is_empty();
        self.lfs = may_say(files, &["filter=lfs"]);
        self.filters_or_encodes = may_say(files, &["filter=", "working-tree-encoding"]);
    }
}

/// A file that could not be read may say anything.
fn may_say(files: &[FileRead], words: &[&str]) -> bool {
    files.iter().any(|file| match file {
        FileRead::Bytes(rules) => words.iter().any(|word| rules.contains_str(word)),
        _ => true,
    })
}

impl Builder<'_> {
    /// The files of `old` that the job's commit writes differently because of its attributes. The
    /// index must be that of `old`. It gives up on rules that are many or oddly named.
    pub(super) fn follow_attributes(
        &self,
        old: &CommitId,
        changed: &BTreeSet<Vec<u8>>,
        facts: &mut Facts,
    ) -> Result<Option<Vec<Vec<u8>>>> {
        let paths = self.git().args(["ls-files", "-z"]).run()?;
        let all = records(&paths).chain(changed.iter().map(Vec::as_slice));
        let rule_files: BTreeSet<_> = all.filter(|it| is_attributes(it)).map(Vec::from).collect();
        let names = rule_files.iter().map(|path| path.to_str().ok()).collect::<Option<Vec<_>>>();
        let Some(names) = names.filter(|names| names.len() <= FEW_RULE_FILES) else {
            return Ok(None);
        };
        let of_commit = |commit: &CommitId| -> Result<_> {
            let mut rules =
                self.repo.read_files(commit, &names, limits::RULE_FILE_BYTES, self.watch)?;
            rules.retain(|file| !matches!(file, FileRead::Absent));
            if !may_say(&rules, &CONVERSIONS) {
                return Ok((rules, Vec::new()));
            }
            let stage =
                Stage::new(&self.job.mirror, &self.job.work, commit, &rule_files, self.watch)?;
            let check = ["check-attr", "--cached", "--all", "-z", "--stdin"];
            Ok((rules, stage.git().args(check).run_with(&paths)?))
        };
        let ((_, before), (rules, after)) = (of_commit(old)?, of_commit(&self.job.commit)?);
        facts.set_attributes(&rules);
        let (before, after) = (conversions(&before), conversions(&after));
        let named = before.keys().chain(after.keys());
        let differing = named.filter(|path| before.get(*path) != after.get(*path));
        Ok(Some(differing.map(|path| path.to_vec()).collect()))
    }
}

type Attributes<'a> = BTreeMap<&'a [u8], &'a [u8]>;

/// From the output of `git check-attr`, each path that git may convert, with the attributes that say how.
fn conversions(output: &[u8]) -> BTreeMap<&[u8], Attributes<'_>> {
    let (fields, mut all) = (records(output).collect::<Vec<_>>(), BTreeMap::new());
    for [path, name, value] in fields.as_chunks().0 {
        if ["text", "eol"].iter().chain(&CONVERSIONS).any(|known| known.as_bytes() == *name) {
            all.entry(*path).or_insert_with(Attributes::new).insert(*name, *value);
        }
    }
    // `text` and `eol=lf` alone change only what is read from a file.
    let converts = |(name, value): (&&[u8], &&[u8])| *name != b"text" && *value != b"lf";
    all.retain(|_, attributes| attributes.iter().any(converts));
    all
}
