//! `runnerd init`.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use attempt::Needs;
use git::{CommitText, FileRead, Watch};
use monitor_client::Bounds;
use policy::{BASELINE_PATH, FirstBaseline, MANIFESTS, Project};
use rustix::fs::{Gid, Mode, OFlags, Uid, fchown, mkdirat, openat};

use super::policy::Commit;
use super::terminal::{inert, print};
use super::{Context, DONE, bad_input, invoking_user};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The repository [default: the current folder]
    #[arg(long, value_name = "PATH|URL")]
    repo: Option<String>,
    /// Propose the baseline on the repository's forge, and write no file
    #[arg(long)]
    pull_request: bool,
}

pub(super) fn main(context: &Context, args: Args) -> Result<ExitCode> {
    let commit = Commit::read(&context.config()?, args.repo.as_deref(), None)?;
    if commit.files[0] != FileRead::Absent {
        Err(bad_input(format!(
            "{} has {BASELINE_PATH} already; see it with `runnerd policy check`",
            commit.origin
        )))?;
    }
    let FirstBaseline { json: baseline, reasons, fit } = derive(&commit)?;
    let explained = format!("{}\n{fit}\n", explain(&reasons));
    if args.pull_request {
        let url = propose(context, &commit, &baseline)?;
        print(inert(&format!(
            "Proposed {BASELINE_PATH}:\n\n{explained}\nReview and merge {url}\n"
        )))?;
        return DONE;
    }
    let top = commit.origin.work_tree().ok_or_else(|| {
        bad_input(format!(
            "{} has no work tree here; run this in a clone, or add --pull-request",
            commit.origin
        ))
    })?;
    let path = top.join(BASELINE_PATH);
    write(top, &baseline)
        .map_err(|cause| bad_input(format!("cannot create {}: {cause}", path.display())))?;
    print(inert(&format!(
        "Wrote {}:\n\n{explained}\nEdit it as you need, then commit it: attempts read it from the commit.\n",
        path.display()
    )))?;
    DONE
}

/// Each key, and beneath it each value with its reason. A long value has a line to itself.
fn explain(reasons: &[[String; 3]]) -> String {
    const WIDTH: usize = 22;
    let line = |[_, value, why]: &[String; 3]| match value.chars().count() <= WIDTH {
        true => format!("  {value:WIDTH$}  {why}\n"),
        false => format!("  {value}\n  {:WIDTH$}  {why}\n", ""),
    };
    let keys = reasons.chunk_by(|one, other| one[0] == other[0]);
    keys.map(|rows| format!("{}\n{}", rows[0][0], rows.iter().map(line).collect::<String>()))
        .collect()
}

fn derive(commit: &Commit) -> Result<FirstBaseline> {
    let (preview, watch) = (&commit.preview, &Watch::default());
    let reads = preview.read_files(&MANIFESTS, 1 << 20, watch)?;
    let text = |(name, read)| match read {
        FileRead::Bytes(bytes) => Some((name, String::from_utf8_lossy(&bytes).into_owned())),
        _ => None,
    };
    let manifests: Vec<_> = MANIFESTS.into_iter().zip(reads).filter_map(text).collect();
    // A partial clone lacks the files of its history.
    let history = preview.history(watch).unwrap_or_else(|cause| {
        tracing::warn!("the baseline is made without the history: {cause}");
        Vec::new()
    });
    Ok(Project { tracked: &commit.tracked, manifests: &manifests, history: &history }
        .first_baseline())
}

/// It follows no link and replaces nothing. Under sudo, what it makes is the work tree's owner's.
fn write(top: &Path, baseline: &str) -> std::io::Result<()> {
    let (folder, name) = BASELINE_PATH.split_once('/').unwrap_or_default();
    let top = File::open(top)?;
    let owner = top.metadata()?;
    let give = |made: &File| match rustix::process::geteuid().is_root() {
        true => fchown(made, Some(Uid::from_raw(owner.uid())), Some(Gid::from_raw(owner.gid()))),
        false => Ok(()),
    };
    let is_new = mkdirat(&top, folder, Mode::from(0o777)).is_ok();
    let folder =
        File::from(openat(&top, folder, OFlags::DIRECTORY | OFlags::NOFOLLOW, Mode::empty())?);
    if is_new {
        give(&folder)?;
    }
    let create = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL;
    let mut file = File::from(openat(&folder, name, create, Mode::from(0o666))?);
    give(&file)?;
    file.write_all(baseline.as_bytes())
}

fn propose(context: &Context, commit: &Commit, baseline: &str) -> Result<String> {
    const TITLE: &str = "Add a baseline for coding agents";
    const BODY: &str = "`.jern/baseline.json` says what a coding agent may do in this repository. This first \
        one lets it edit the usual paths and run the tests, and grants no host, service or memory.\n\n\
        `runnerd policy check --ref runnerd/baseline` shows its rules.";
    let (repositories, caller) = (commit.origin.folders(), invoking_user());
    let bounds = Bounds { repositories, caller, ..Bounds::default() };
    let (runner, watch) = (context.runner(Needs { bounds, ..Needs::default() })?, Watch::default());
    let source = runner.source(&commit.origin, invoking_user())?;
    let base = source.mirror.pin(commit.id.as_str(), &source.access, &watch)?;
    let author = &runner.config().commit;
    let text = CommitText {
        message: format!("{TITLE}\n"),
        author_name: author.name.clone(),
        author_email: author.email.clone(),
    };
    let proposal =
        forge::Proposal { branch: "runnerd/baseline", base: None, title: TITLE, body: BODY };
    let signer = runner.commit_signer()?;
    let text = (&text, signer.as_ref().map(|signer| signer as git::Signer<'_>));
    Ok(source.propose_file(&base, BASELINE_PATH, baseline, text, &proposal, &watch)?)
}
