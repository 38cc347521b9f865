//! `runnerd output`.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use attempt::Runner;
use evidence::{AttemptDir, AttemptState, StreamPosition, TerminalFilter, wording};

use super::output::note;
use crate::cli::DONE;
use crate::cli::terminal::{has_colours, print};

pub(super) const PAUSE: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    attempt: String,
    /// Go on printing until the attempt ends
    #[arg(long, short)]
    follow: bool,
}

/// An attempt's evidence. To `follow` it is to wait until there is some.
pub(super) fn find(runner: &Runner, attempt: &str, follow: bool) -> Result<AttemptDir> {
    let id = runner.attempt_id(attempt)?;
    // One that is queued, or runs on another host, has no evidence here yet.
    let is_elsewhere = || {
        runner
            .store()
            .is_ok_and(|store| store.attempt(&id).is_ok_and(|attempt| attempt.result.is_none()))
    };
    let here = runner.state().attempt_dir(&id)?;
    while follow && here.state()? == AttemptState::Absent && is_elsewhere() {
        std::thread::sleep(PAUSE);
    }
    Ok(runner.state().attempt(&id)?)
}

pub(super) fn main(runner: &Runner, args: &Args) -> Result<ExitCode> {
    let (dir, keys) = (find(runner, &args.attempt, args.follow)?, runner.state().keys()?);
    let mut position = StreamPosition::default();
    let mut filter =
        io::stdout().is_terminal().then(|| TerminalFilter::for_output(has_colours(&io::stdout())));
    loop {
        let goes_on = args.follow && dir.state()? == AttemptState::Live;
        let bytes = dir.more_output(keys.data_key(), &mut position)?;
        print(filter.as_mut().map(|filter| filter.push(&bytes).into_bytes()).unwrap_or(bytes))?;
        io::stdout().flush()?;
        if !goes_on {
            break;
        }
        std::thread::sleep(PAUSE);
    }
    print(filter.map(|mut filter| filter.finish()).unwrap_or_default())?;
    if let dropped @ 1.. = dir.receipt()?.output.bytes_dropped {
        note(&format!(
            "{} of the middle were not kept, because of limits.output.",
            wording::size(dropped)
        ));
    }
    DONE
}
