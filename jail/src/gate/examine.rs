//! One reading of the tree, from the edits to the commit.

use std::collections::HashSet;
use std::os::fd::OwnedFd;

use bstr::ByteSlice;
use policy::{RepoPath, Rule, Violation};

use super::draft::Diff;
use super::lfs::Large;
use super::scan::{Folder, scan};
use super::{
    Draft, Edit, FileChange, Job, Question, Report, ReportedFile, convert, git_dir, head, lfs,
    links, violation,
};
use crate::error::Context;
use crate::git::Repo;
use crate::view::{Kind, View};
use crate::worker::Supervisor;
use crate::{Result, Watch, limits};

/// A binary file counts one line for each started run of this many bytes.
const BINARY_LINE: u64 = 80;

pub(super) fn examine(
    job: &Job,
    descriptors: &[OwnedFd],
    supervisor: Supervisor<'_>,
) -> Result<Report> {
    let root = Folder::root(job, descriptors).context("open the workspace")?;
    let (mut edits, mut report) = scan(&root, job, supervisor)?;
    if job.locked {
        let tampering = git_dir::tampering(&root.now, root.before());
        report.violations.extend(tampering.context("read the workspace's .git")?);
    }
    report.head_history = head::history(&root.now, &job.facts.commit);
    if edits.is_empty() {
        return Ok(report);
    }

    // A conversion can hide a credential or reveal one, so look on both sides of it.
    let watch = &Watch::default();
    let mut tainted = holding_credentials(&edits, job, supervisor)?;
    lfs::clean(&mut edits, job, watch)?;
    report.violations.extend(convert::convert(&mut edits, job, watch)?);
    if job.facts.has_attributes {
        tainted.extend(holding_credentials(&edits, job, supervisor)?);
    }
    report.violations.extend(take_too_long(&mut edits));

    let (draft, mut diff) = write_draft(edits.iter(), job, watch)?;
    reconcile(&mut edits, &diff, &root.base).context("read the checkout")?;
    for edit in &edits {
        report.files.push(describe(edit, &edits, tainted.contains(&edit.path), &diff, &root.base)?);
    }
    if job.text.is_none() || edits.is_empty() {
        return Ok(report);
    }

    let mut shown = Vec::new();
    for edit in &edits {
        if !tainted.contains(&edit.path) || maskable(edit, &diff, supervisor)? {
            shown.push(edit);
        }
    }
    if shown.len() < edits.len() {
        (_, diff) = write_draft(shown.into_iter(), job, watch)?;
    }
    supervisor.ask(Question::TakePatch, &diff.patch[..])?;
    if report.violations.is_empty() && report.files.iter().all(|file| file.violations.is_empty()) {
        if let Some(pack) = draft.pack().context("read the commit")? {
            supervisor.ask(Question::TakePack, pack)?;
        }
        for edit in &edits {
            if let Some(Large::Content(_, content)) = &edit.large {
                supervisor.ask(Question::TakeLfsObject, &content[..])?;
            }
        }
        report.commit = Some(draft.commit.clone());
    }
    Ok(report)
}

fn write_draft<'e>(
    edits: impl Iterator<Item = &'e Edit>,
    job: &Job,
    watch: &Watch,
) -> Result<(Draft, Diff)> {
    let puts: Vec<_> = edits.map(|edit| (&edit.path[..], edit.new.as_ref())).collect();
    let (mirror, text) = (Repo::at(&job.mirror), job.text.clone().unwrap_or_default());
    let draft = Draft::write(&mirror, &job.work, &job.facts.commit, &puts, &text, watch)?;
    let diff = draft.diff(job.text.is_some(), watch)?;
    Ok((draft, diff))
}

fn describe(
    edit: &Edit,
    all: &[Edit],
    tainted: bool,
    diff: &Diff,
    base: &View,
) -> Result<ReportedFile> {
    let mut violations = Vec::new();
    if tainted {
        let detail = "it holds a live credential of this attempt";
        violations.push(violation(Rule::Credential, Some(&edit.path), detail));
    }
    let is_link = edit.new.as_ref().is_some_and(|blob| blob.kind == Kind::Link);
    if is_link {
        let escape = links::escape(&edit.path, all, base).context("follow a new link")?;
        violations
            .extend(escape.map(|detail| violation(Rule::LinkEscapes, Some(&edit.path), detail)));
    }
    Ok(ReportedFile {
        change: count(edit, diff),
        violations,
        is_link,
        pointer: edit.large.as_ref().and_then(Large::pointer).cloned(),
        has_content: matches!(edit.large, Some(Large::Content(..))),
    })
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
fn holding_credentials(
    edits: &[Edit],
    job: &Job,
    supervisor: Supervisor<'_>,
) -> Result<HashSet<Vec<u8>>> {
    let holds = |bytes: &[u8]| supervisor.ask(Question::HoldsCredential, bytes);
    let mut paths = HashSet::new();
    for edit in edits.iter().filter(|edit| job.has_credentials && edit.new.is_some()) {
        if holds(&edit.path)? || holds(edit.new_bytes())? {
            paths.insert(edit.path.clone());
        }
    }
    Ok(paths)
}

/// Whether a patch shows the edit's credentials as they are. It encodes binaries, quotes names and marks lines.
fn maskable(edit: &Edit, diff: &Diff, supervisor: Supervisor<'_>) -> Result<bool> {
    let is_text = matches!(diff.lines.get(&edit.path), Some(Some(_))) && edit.large.is_none();
    Ok(is_text
        && !supervisor.ask(Question::HoldsCredential, &edit.path[..])?
        && !supervisor.ask(Question::HoldsCredentialAcrossLines, edit.new_bytes())?)
}

fn count(edit: &Edit, diff: &Diff) -> FileChange {
    let new_size = edit.large.as_ref().map_or(edit.new_bytes().len() as u64, |large| {
        large.pointer().map_or(0, |pointer| pointer.size)
    });
    let by_size = edit.old_size.unwrap_or(0).div_ceil(BINARY_LINE) + new_size.div_ceil(BINARY_LINE);
    // A pointer's lines say only whether the content changed.
    let lines = diff.lines.get(&edit.path).copied().flatten();
    let lines = lines.filter(|&lines| edit.large.is_none() || lines == 0).unwrap_or(by_size);
    FileChange { path: RepoPath::new(edit.path.clone()), status: edit.status(), lines }
}
