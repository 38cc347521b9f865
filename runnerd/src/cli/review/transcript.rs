//! `runnerd transcript`.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use attempt::Runner;
use evidence::{AttemptState, RECORDING, StreamPosition, TRANSCRIPT, terminal_json};
use recording::Transcript;

use super::attempt_output::{PAUSE, find};
use super::output::note;
use crate::cli::terminal::print;
use crate::cli::{DONE, bad_input};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    attempt: String,
    /// One JSON object a line
    #[arg(long)]
    json: bool,
    /// As Markdown
    #[arg(long, conflicts_with = "json")]
    md: bool,
    /// Go on printing until the attempt ends
    #[arg(long, short)]
    follow: bool,
}

pub(super) fn main(runner: &Runner, args: &Args) -> Result<ExitCode> {
    let (dir, keys) = (find(runner, &args.attempt, args.follow)?, runner.state().keys()?);
    let (mut position, mut transcript) = (StreamPosition::default(), Transcript::default());
    let is_live = loop {
        let is_live = dir.state()? == AttemptState::Live;
        for entry in transcript.push(&dir.more(TRANSCRIPT, keys.data_key(), &mut position)?) {
            print(match (args.json, args.md) {
                (true, _) => terminal_json(&serde_json::to_string(&entry)?) + "\n",
                (_, true) => entry.to_markdown(),
                _ => entry.to_terminal(None),
            })?;
        }
        io::stdout().flush()?;
        if !(args.follow && is_live) {
            break is_live;
        }
        std::thread::sleep(PAUSE);
    };
    let id = dir.attempt();
    match dir.receipt()?.recording {
        Some(recording) if recording.steps == 0 => note(&format!("{id} called no model.")),
        Some(_) if transcript.unreadable() == 0 => {}
        _ if is_live => {
            note(&format!("{id} is still running; --follow prints the rest as it comes."))
        }
        None if !dir.has(RECORDING) => {
            return Err(bad_input(format!("{id} was not recorded; run it with --record")).into());
        }
        _ => note(&format!("The transcript of {id} is partial: its end may be missing.")),
    }
    DONE
}
