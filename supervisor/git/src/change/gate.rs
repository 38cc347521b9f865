//! The gate: every rule, applied to one reading of the tree.

use std::collections::HashSet;

use bstr::ByteSlice;
use policy::{Lock, Policy, RepoPath, Rule, Violation};

use super::draft::Diff;
use super::scan::{Folder, scan};
use super::{
    CommitText, Credentials, Draft, Edit, FileChange, Tree, Verdict, convert, git_dir, head, lfs,
    links, violation,
};
use crate::error::Context;
use crate::view::{Kind, View};
use crate::{Checkout, Result, Watch, limits};

/// A binary file counts one line for each started run of this many bytes.
const BINARY_LINE: u64 = 80;

/// What an attempt's tree is judged against.
pub struct Gate<'a> {
    pub checkout: &'a Checkout,
    pub policy: &'a Policy,
    /// The attempt's live credentials, each in every encoding.
    pub credentials: &'a [Vec<u8>],
    /// Paths from the root that are never published, in `.gitignore` syntax.
    pub scratch_paths: &'a [String],
    pub watch: &'a Watch,
}

/// A change that broke no rule. Only [`Gate::judge`] makes one.
#[derive(Debug)]
pub struct VerifiedChange(Draft);

impl VerifiedChange {
    pub(crate) fn into_draft(self) -> Draft {
        self.0
    }
}

/// The final word on a tree.
#[derive(Debug)]
pub struct Judgement {
    pub verdict: Verdict,
    /// For `git apply`. It lacks files whose credentials could not be masked in it, and is not masked yet.
    pub patch: Vec<u8>,
    /// Present when something changed and no rule was broken.
    pub verified: Option<VerifiedChange>,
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
        let root = Folder::root(tree, self.checkout.view()?).context("open the workspace")?;
        let (mut edits, mut verdict) = scan(&root, self.checkout, self.scratch_paths, self.watch)?;
        if self.checkout.lock == Lock::Files {
            let tampering = git_dir::tampering(&root.now, root.before());
            verdict.violations.extend(tampering.context("read the workspace's .git")?);
        }
        verdict.warning = head::warning(&root.now, self.checkout, self.watch)?;
        if edits.is_empty() {
            return Ok(Judgement { verdict, patch: Vec::new(), verified: None });
        }

        // A conversion can hide a credential or reveal one, so look on both sides of it.
        let credentials = Credentials::new(self.credentials)?;
        let mut tainted = holding(&credentials, &edits);
        lfs::clean(&mut edits, self.checkout, self.watch)?;
        verdict.violations.extend(convert::convert(&mut edits, self.checkout, self.watch)?);
        tainted.extend(holding(&credentials, &edits));
        verdict.violations.extend(take_too_long(&mut edits));

        let (mut draft, mut diff) = self.draft(edits.iter(), text)?;
        reconcile(&mut edits, &diff, &root.base).context("read the checkout")?;
        verdict.files = edits.iter().map(|edit| count(edit, &diff)).collect();
        for edit in &edits {
            verdict.violations.extend(self.check_edit(
                edit,
                tainted.contains(&edit.path),
                &edits,
                &root.base,
            )?);
        }
        let (unfit, lfs_url) = lfs::check(&edits, self.checkout, self.watch)?;
        verdict.violations.extend(unfit);
        verdict
            .violations
            .extend(self.policy.check_totals(verdict.files_edited(), verdict.lines_changed()));

        let Some(text) = text.filter(|_| !edits.is_empty()) else {
            return Ok(Judgement { verdict, patch: Vec::new(), verified: None });
        };
        if [&text.message, &text.author_name, &text.author_email]
            .iter()
            .any(|part| credentials.in_bytes(part.replace('\0', "").as_bytes()))
        {
            verdict.violations.push(violation(
                Rule::Credential,
                None,
                "the commit's text holds a live credential",
            ));
        }
        let shown: Vec<_> = edits
            .iter()
            .filter(|edit| !tainted.contains(&edit.path) || maskable(&credentials, edit, &diff))
            .collect();
        if shown.len() < edits.len() {
            (draft, diff) = self.draft(shown.into_iter(), Some(text))?;
        }
        draft.uploads = lfs::uploads(edits, lfs_url);
        let verified = verdict.violations.is_empty().then_some(VerifiedChange(draft));
        Ok(Judgement { verdict, patch: diff.patch, verified })
    }

    fn draft<'e>(
        &self,
        edits: impl Iterator<Item = &'e Edit>,
        text: Option<&CommitText>,
    ) -> Result<(Draft, Diff)> {
        let puts: Vec<_> = edits.map(|edit| (&edit.path[..], edit.new.as_ref())).collect();
        let checkout = self.checkout;
        let draft = Draft::write(
            &checkout.mirror,
            checkout.commit(),
            &puts,
            text.unwrap_or(&CommitText::default()),
            self.watch,
        )?;
        let diff = draft.diff(text.is_some(), self.watch)?;
        Ok((draft, diff))
    }

    fn check_edit(
        &self,
        edit: &Edit,
        tainted: bool,
        all: &[Edit],
        base: &View,
    ) -> Result<Vec<Violation>> {
        let mut found = self.policy.check_path(&RepoPath::new(edit.path.clone()));
        if tainted {
            found.push(violation(
                Rule::Credential,
                Some(&edit.path),
                "it holds a live credential of this attempt",
            ));
        }
        if edit.new.as_ref().is_some_and(|blob| blob.kind == Kind::Link) {
            let escape = links::escape(&edit.path, all, base).context("follow a new link")?;
            found.extend(
                escape.map(|detail| violation(Rule::LinkEscapes, Some(&edit.path), detail)),
            );
        }
        Ok(found)
    }
}

/// Refuses the files with more lines than git may be asked to compare.
fn take_too_long(edits: &mut Vec<Edit>) -> impl Iterator<Item = Violation> {
    let too_long = |edit: &mut Edit| edit.new_bytes().lines().nth(limits::FILE_LINES).is_some();
    edits.extract_if(.., too_long).map(|edit| {
        let detail = format!("it has more than {} lines", limits::FILE_LINES);
        violation(Rule::Unpublishable, Some(&edit.path), detail)
    })
}

/// Makes the edits exactly the paths that the commit changes, so that nothing in it goes unjudged.
///
/// A conversion can undo an edit. A new file can displace tracked ones that setup, not the agent, removed.
fn reconcile(edits: &mut Vec<Edit>, diff: &Diff, base: &View) -> std::io::Result<()> {
    edits.retain(|edit| diff.lines.contains_key(&edit.path));
    let known: HashSet<_> = edits.iter().map(|edit| edit.path.clone()).collect();
    for path in diff.lines.keys().filter(|&path| !known.contains(path)) {
        let old_size = base.at(path, |node| Ok(node.size()))?.or(Some(0));
        edits.push(Edit { path: path.clone(), old_size, new: None, large: None });
    }
    edits.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(())
}

/// The paths that would publish a credential, in their name or their content.
fn holding(credentials: &Credentials, edits: &[Edit]) -> HashSet<Vec<u8>> {
    let holds = |edit: &&Edit| {
        edit.new.is_some()
            && (credentials.in_bytes(&edit.path) || credentials.in_bytes(edit.new_bytes()))
    };
    edits.iter().filter(holds).map(|edit| edit.path.clone()).collect()
}

/// Whether a patch shows the edit's credentials as they are. It encodes binaries, quotes names and marks lines.
fn maskable(credentials: &Credentials, edit: &Edit, diff: &Diff) -> bool {
    let is_text = matches!(diff.lines.get(&edit.path), Some(Some(_))) && edit.large.is_none();
    is_text && !credentials.in_bytes(&edit.path) && !credentials.across_lines(edit.new_bytes())
}

fn count(edit: &Edit, diff: &Diff) -> FileChange {
    let new_size = edit.large.as_ref().map_or(edit.new_bytes().len() as u64, lfs::Large::size);
    let by_size = edit.old_size.unwrap_or(0).div_ceil(BINARY_LINE) + new_size.div_ceil(BINARY_LINE);
    // A pointer's lines say only whether the content changed.
    let lines = diff.lines.get(&edit.path).copied().flatten();
    let lines = lines.filter(|&lines| edit.large.is_none() || lines == 0).unwrap_or(by_size);
    FileChange { path: RepoPath::new(edit.path.clone()), status: edit.status(), lines }
}
