//! Long listings, in each of their formats.

use std::collections::BTreeSet;
use std::io::{self, BufWriter, IsTerminal, StdoutLock, Write};
use std::process::ExitCode;

use anyhow::Result;
use evidence::{terminal_json, terminal_line};
use jiff::Timestamp;
use search::{EventFilter, Index};
use serde::Serialize;

#[derive(clap::Args)]
#[group(multiple = false)]
pub(super) struct Format {
    /// One JSON object a line
    #[arg(long)]
    pub(super) json: bool,
    /// CSV with a header, safe to open in a spreadsheet
    #[arg(long)]
    pub(super) csv: bool,
}

/// Standard output, buffered until [`Self::flush`].
pub(super) struct Lines {
    out: BufWriter<StdoutLock<'static>>,
    on_terminal: bool,
}

impl Lines {
    pub(super) fn new() -> Self {
        Self { on_terminal: io::stdout().is_terminal(), out: BufWriter::new(io::stdout().lock()) }
    }

    pub(super) fn text(&mut self, line: &str) -> io::Result<()> {
        writeln!(self.out, "{line}")
    }

    /// Off a terminal the bytes stay as they are, so a line still has the hash that the next names.
    pub(super) fn json(&mut self, json: &str) -> io::Result<()> {
        if self.on_terminal { self.text(&terminal_json(json)) } else { self.text(json) }
    }

    pub(super) fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

pub(super) fn print_json(value: &impl Serialize) -> Result<()> {
    let mut lines = Lines::new();
    lines.json(&serde_json::to_string_pretty(value)?)?;
    Ok(lines.flush()?)
}

/// A remark beside the result, on standard error.
pub(super) fn note(text: &str) {
    let _ = writeln!(io::stderr(), "{}", terminal_line(text));
}

pub(super) fn to_the_second(time: Timestamp) -> String {
    format!("{time:.0}")
}

/// Says why, if copying from the fleet failed.
pub(super) fn covers_the_fleet(copied: attempt::Result<()>) -> bool {
    copied
        .inspect_err(|error| note(&format!("runnerd: this may lack what other hosts did: {error}")))
        .is_ok()
}

/// A listing that may lack events says so, and fails. With an attempt, only its log matters.
pub(super) fn report_gaps(index: &Index, filter: &EventFilter, is_whole: bool) -> Result<ExitCode> {
    index.host_notes(filter)?.iter().for_each(|text| note(text));
    let mut named = BTreeSet::new();
    report_damage(index, filter.attempt.as_deref(), &mut named)?;
    Ok(if is_whole && named.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Names each damaged log that is not `named` yet.
pub(super) fn report_damage(
    index: &Index,
    only: Option<&str>,
    named: &mut BTreeSet<String>,
) -> Result<()> {
    for search::Damage { attempt, cause } in index.damage()? {
        if only.is_none_or(|only| only == attempt) && named.insert(attempt.clone()) {
            note(&format!(
                "runnerd: events may be missing, because the log of {attempt} is not whole: {cause}"
            ));
        }
    }
    Ok(())
}
