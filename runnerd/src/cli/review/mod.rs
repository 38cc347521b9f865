//! The reviewer's commands: reading, searching and verifying past attempts.

mod artifacts;
mod attempt_output;
mod audit;
mod bundle;
mod list;
mod log;
mod output;
mod policy_replay;
mod scope;
mod transcript;
mod web;

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::Result;
use attempt::{Needs, Runner};
use evidence::{AttemptDir, TerminalFilter, patch_files, patch_gaps};
use search::{EventFilter, Index};

pub(super) use self::policy_replay::{against, suggest};
use super::Context;
use super::terminal::{print, print_receipt};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub(super) enum Command {
    /// List attempts, newest first
    List(list::Args),
    /// Print an attempt's receipt
    Receipt {
        attempt: String,
        /// As JSON
        #[arg(long)]
        json: bool,
        /// As Markdown
        #[arg(long, conflicts_with = "json")]
        md: bool,
    },
    /// Print an attempt's change as a patch, also if it was refused
    Diff { attempt: String },
    /// Print what an attempt's commands printed
    Output(attempt_output::Args),
    /// Print a recorded attempt's prompts, replies, tool calls and results
    Transcript(transcript::Args),
    /// List an attempt's artifacts, or write them into a new folder
    Artifacts(artifacts::Args),
    /// Search the events of one attempt or all, oldest first
    Log(log::Args),
    /// Write an attempt's signed evidence, decrypted, into a new folder
    Export { attempt: String, dir: PathBuf },
    /// Print the public keys that verify this runner's evidence, as PEM
    Key {
        /// Replace the signing key first. Evidence from before still verifies
        #[arg(long)]
        rotate: bool,
        /// Print the SSH key that verifies published commits instead
        #[arg(long, conflicts_with = "rotate")]
        ssh: bool,
        /// Print that key's signature of the token that Gitea shows when it is asked to verify the key
        #[arg(long, value_name = "TOKEN", requires = "ssh")]
        gitea_token: Option<String>,
    },
    /// Check an exported bundle, offline and without root; exit 0 only if it is whole and unaltered
    Verify(bundle::Verify),
    /// Print what people and callers did, and check that log's chain
    Audit(audit::Args),
    /// Serve the reviewers' web pages on loopback, and print a link that signs in
    Console(web::Args),
}

pub(super) fn main(context: &Context, command: Command) -> Result<ExitCode> {
    let plain = Needs::default;
    match command {
        Command::List(args) => list::main(context, &args),
        Command::Receipt { attempt, json, md } => {
            receipt(&open(context, plain())?, &attempt, json, md)
        }
        Command::Diff { attempt } => diff(&open(context, plain())?, &attempt),
        Command::Output(args) => attempt_output::main(&open(context, plain())?, &args),
        Command::Transcript(args) => transcript::main(&open(context, plain())?, &args),
        Command::Artifacts(args) => artifacts::main(context, &args),
        Command::Log(args) => log::main(context, &args),
        Command::Export { attempt, dir } => {
            bundle::export(&open(context, bundle::writing(&dir)?)?, &attempt, &dir)
        }
        Command::Key { ssh: true, gitea_token, .. } => {
            bundle::ssh_key(&context.runner(plain())?, gitea_token.as_deref())
        }
        Command::Key { rotate, .. } => bundle::key(&context.runner(plain())?, rotate),
        Command::Verify(args) => bundle::verify(&args),
        Command::Audit(args) => audit::main(context, &args),
        Command::Console(args) => web::main(context, &args),
    }
}

/// An attempt whose runner died is finished first, so that it never reads as running.
fn open(context: &Context, needs: Needs) -> Result<Runner> {
    let runner = context.runner(needs)?;
    runner.mark_interrupted()?;
    Ok(runner)
}

/// Brings the index up to date with this host and its fleet. The first search after many attempts has
/// them all to read, and says so. Returns whether it covers the fleet's finished attempts.
fn refresh(runner: &Runner, index: &mut Index) -> Result<bool> {
    let (done, waiting) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            if waiting.recv_timeout(Duration::from_secs(2)) == Err(RecvTimeoutError::Timeout)
                && std::io::stderr().is_terminal()
            {
                output::note("Adding new attempts to the search index…");
            }
        });
        let _done = done;
        let is_whole = output::covers_the_fleet(runner.copy_evidence());
        if !index.refresh()? {
            index.check_every_log()?;
        }
        Ok(is_whole)
    })
}

fn receipt(runner: &Runner, attempt: &str, json: bool, markdown: bool) -> Result<ExitCode> {
    let dir = runner.attempt(attempt)?;
    let receipt = dir.receipt()?;
    match (json, markdown) {
        (true, _) => output::print_json(&receipt)?,
        (_, true) => print(receipt.to_markdown())?,
        _ => print_receipt(&receipt, false)?,
    }
    check_log(runner, &dir)
}

fn diff(runner: &Runner, attempt: &str) -> Result<ExitCode> {
    let dir = runner.attempt(attempt)?;
    let patch = dir.patch(runner.state().keys()?.data_key())?;
    let gaps = patch_gaps(&dir.receipt()?, &patch_files(&String::from_utf8_lossy(&patch)));
    // Anywhere but on a terminal, the bytes must stay as `git apply` needs them.
    let mut filter = TerminalFilter::for_patch();
    match std::io::stdout().is_terminal() {
        true => print(filter.push(&patch) + &filter.finish())?,
        false => print(patch)?,
    }
    gaps.iter().for_each(|gap| output::note(gap));
    check_log(runner, &dir)
}

/// A log that was cut must not pass for an attempt that did little.
fn check_log(runner: &Runner, dir: &AttemptDir) -> Result<ExitCode> {
    let mut index = Index::open(runner.state().path())?;
    index.refresh_attempt(dir.attempt())?;
    output::report_gaps(
        &index,
        &EventFilter { attempt: Some(dir.attempt().into()), ..Default::default() },
        true,
    )
}
