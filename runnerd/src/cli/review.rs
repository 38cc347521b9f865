//! Past attempts.

use std::io::IsTerminal;
use std::process::ExitCode;

use anyhow::Result;
use evidence::TerminalFilter;

use super::terminal::{print, print_json, print_receipt, table};
use super::{Context, DONE};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// List attempts, newest first
    List {
        #[arg(long)]
        json: bool,
    },
    /// Print an attempt's receipt
    Receipt {
        attempt: String,
        #[arg(long)]
        json: bool,
        /// As Markdown
        #[arg(long, conflicts_with = "json")]
        md: bool,
    },
    /// Print an attempt's change as a patch, also if it was refused
    Diff { attempt: String },
}

pub(super) fn main(context: &Context, command: Command) -> Result<ExitCode> {
    let runner = context.runner()?;
    runner.mark_interrupted()?;
    let state = runner.state();
    match command {
        Command::List { json } => {
            let receipts: Vec<_> =
                state.attempts()?.iter().rev().flat_map(|dir| dir.receipt()).collect();
            let row = |receipt: &evidence::Receipt| {
                let outcome = receipt.outcome.map_or("running", |outcome| outcome.as_str());
                [receipt.attempt.clone(), outcome.into(), receipt.repo.clone().unwrap_or_default()]
            };
            match json {
                true => print_json(&receipts)?,
                false => print(table(&receipts.iter().map(row).collect::<Vec<_>>()))?,
            }
        }
        Command::Receipt { attempt, md: true, .. } => {
            print(state.attempt(&attempt)?.receipt()?.to_markdown())?
        }
        Command::Receipt { attempt, json, .. } => {
            print_receipt(&state.attempt(&attempt)?.receipt()?, json)?
        }
        Command::Diff { attempt } => {
            let patch = state.attempt(&attempt)?.patch(state.keys()?.data_key())?;
            // Anywhere but on a terminal, the bytes must stay as `git apply` needs them.
            let mut filter = TerminalFilter::for_patch();
            match std::io::stdout().is_terminal() {
                true => print(filter.push(&patch) + &filter.finish())?,
                false => print(patch)?,
            }
        }
    }
    DONE
}
