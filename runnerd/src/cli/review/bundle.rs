//! `runnerd export`, `key` and `verify`.

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context as _, Result};
use attempt::{Needs, Runner};
use evidence::{
    Action, AttemptDir, CommitKey, Files, PublicKeys, Verified, VerifyError, terminal_line, wording,
};
use git::{Access, Origin, Preview, Watch};
use monitor_client::Bounds;
use serde_json::json;

use super::output::{note, print_json};
use crate::cli::terminal::{print, table};
use crate::cli::{DONE, actor, bad_input, invoking_user};

/// Room for the keys of some 35,000 hosts.
const MAX_KEY_FILE_BYTES: u64 = 4 << 20;

#[derive(clap::Args)]
pub(in crate::cli) struct Verify {
    /// The folder that `runnerd export` wrote
    dir: PathBuf,
    /// What `runnerd key` printed. Repeat it to accept several runners
    #[arg(long, value_name = "FILE", required = true)]
    key: Vec<PathBuf>,
    /// The repository that holds the commit [default: the current folder]
    #[arg(long, value_name = "PATH", requires = "commit")]
    repo: Option<String>,
    /// Also prove that this commit is the one that passed the gate
    #[arg(long, value_name = "REV")]
    commit: Option<String>,
    /// Also prove that the runner itself ran the tests on that change, and that they passed
    #[arg(long)]
    require_tests: bool,
    /// The result as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn export(runner: &Runner, attempt: &str, to: &Path) -> Result<ExitCode> {
    let dir = runner.attempt(attempt)?;
    write_files(
        to,
        verified_bundle(runner, &dir)?.iter().map(|(name, bytes)| (&name[..], &bytes[..])),
    )?;
    note(&format!("Exported {} to {}.", dir.attempt(), to.display()));
    DONE
}

/// For a command that fills this folder.
pub(super) fn writing(folder: &Path) -> Result<Needs> {
    let bounds = Bounds { output: Some(std::path::absolute(folder)?.into()), ..Bounds::default() };
    Ok(Needs { bounds, ..Needs::default() })
}

pub(super) fn write_files<'a>(
    to: &Path,
    mut files: impl Iterator<Item = (&'a str, &'a [u8])>,
) -> Result<()> {
    monitor_client::Output::new(to)
        .and_then(|output| {
            files.try_for_each(|(name, bytes)| output.create(name)?.write_all(bytes))
        })
        .with_context(|| format!("cannot export to {}", to.display()))
}

pub(super) fn verified_bundle(runner: &Runner, dir: &AttemptDir) -> Result<Files> {
    let keys = runner.state().keys()?;
    let mut signers = keys.public_pem()?;
    if runner.config().fleet.is_some() {
        signers += &runner.store()?.fleet_keys()?;
    }
    match dir.verify(keys.data_key(), &PublicKeys::from_pem(&signers)?) {
        Ok(_) => {}
        Err(VerifyError::Unreadable(error)) => return Err(error.into()),
        Err(error) => {
            let place = dir.path().display();
            return Err(error).context(format!("the evidence in {place} does not verify"));
        }
    }
    Ok(dir.bundle(keys.data_key())?)
}

pub(super) fn key(runner: &Runner, rotate: bool) -> Result<ExitCode> {
    let mut keys = runner.state().keys()?;
    if rotate {
        let audit = runner.state().audit()?;
        keys.rotate()?;
        audit.append(&actor(), None, Action::KeyRotated { key_id: keys.key_id() })?;
        let id = keys.key_id();
        note(&format!(
            "New attempts are signed by key {}. Give this output to whoever verifies them.",
            wording::abbreviate(&id)
        ));
    }
    print(keys.public_pem()?)?;
    DONE
}

pub(super) fn ssh_key(runner: &Runner, gitea_token: Option<&str>) -> Result<ExitCode> {
    let key = CommitKey::of(runner.state().keys()?.data_key());
    if !runner.config().commit.sign {
        note("Commits are not signed until the configuration has commit.sign = true.");
    }
    print(match gitea_token {
        Some(token) => key.sign("gitea", token.trim().as_bytes())?,
        None => key.public()? + "\n",
    })?;
    DONE
}

pub(super) fn verify(args: &Verify) -> Result<ExitCode> {
    let (verified, commit) = check(args).inspect_err(|error| {
        if args.json {
            // A closed pipe must not take the failure's place.
            let _ = print_json(&json!({ "verified": false, "error": format!("{error:#}") }));
        }
    })?;
    match args.json {
        true => print_json(&json!({
            "verified": true,
            "key_id": verified.key_id,
            "commit": commit,
            "statement": verified.statement,
        }))?,
        false => print(describe(&verified, commit.as_deref()))?,
    }
    DONE
}

/// The evidence, and the commit that was proved.
fn check(args: &Verify) -> Result<(Verified, Option<String>)> {
    let keys = read_keys(&args.key)?;
    let fails = || format!("{} does not verify", args.dir.display());
    let verified = evidence::verify(&args.dir, &keys).with_context(fails)?;
    if args.require_tests {
        verified.check_tests().with_context(fails)?;
    }
    let Some(rev) = &args.commit else { return Ok((verified, None)) };
    let origin = Origin::parse(args.repo.as_deref().unwrap_or("."))?;
    let access = Access { user: invoking_user(), ..Access::default() };
    let commit = Preview::open(&origin, rev, &access, &Watch::default())?.commit().to_string();
    verified.check_commit(&commit).with_context(fails)?;
    Ok((verified, Some(commit)))
}

fn read_keys(files: &[PathBuf]) -> attempt::Result<PublicKeys> {
    let mut all = String::new();
    for path in files {
        let unusable = |cause: &dyn std::fmt::Display| {
            bad_input(format!("cannot read keys from {}: {cause}", path.display()))
        };
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_KEY_FILE_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|cause| unusable(&cause))?;
        if bytes.len() as u64 > MAX_KEY_FILE_BYTES {
            return Err(unusable(&"it is over 4 MiB; save the output of `runnerd key`"));
        }
        let text = String::from_utf8(bytes)
            .map_err(|_| unusable(&"it is not UTF-8; save the output of `runnerd key` as UTF-8"))?;
        PublicKeys::from_pem(&text).map_err(|cause| unusable(&cause))?;
        all += &text;
    }
    Ok(PublicKeys::from_pem(&all)?)
}

fn describe(verified: &Verified, commit: Option<&str>) -> String {
    let signed = &verified.statement.predicate;
    let outcome = signed.outcome.map(|outcome| match verified.receipt.ended {
        Some(evidence::Ended::Interrupted) => {
            format!("{outcome}; the runner stopped before its end")
        }
        _ => outcome.to_string(),
    });
    let passed = signed.publishing.as_ref().map(|passed| match commit {
        Some(commit) => format!("{commit} is the one that passed the gate"),
        None => passed.commit.clone(),
    });
    let log = format!(
        "{}, ending in {}",
        wording::count(signed.log.events, "event"),
        signed.log.last_hash
    );
    let facts = [
        ("Outcome", outcome),
        ("Repository", signed.repo.clone()),
        ("Base", signed.base_commit.clone()),
        ("Commit", passed),
        (
            "Tests",
            signed
                .tests
                .as_ref()
                .map(|tests| format!("{}: {}", wording::tests(tests), tests.command)),
        ),
        ("Inside", Some(verified.receipt.attached.join(", ")).filter(|people| !people.is_empty())),
        ("Policy", signed.policy_digest.clone()),
        ("Log", Some(log)),
        ("Key", Some(verified.key_id.clone())),
    ];
    let rows = facts.into_iter().filter_map(|(label, fact)| Some([format!("  {label}"), fact?]));
    format!("Verified  {}\n{}", terminal_line(&signed.attempt), table(&rows.collect::<Vec<_>>()))
}
