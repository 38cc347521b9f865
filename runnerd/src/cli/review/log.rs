//! `runnerd log`.

use std::io;
use std::ops::ControlFlow;
use std::process::ExitCode;

use anyhow::Result;
use attempt::Needs;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use evidence::{AttemptDir, AttemptState, CSV_HEADER, Phase, csv_cell, wording};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use search::{Access, Cursor, EventFilter, Found, HostSummary, Index, LARGE_UPLOAD};
use serde_json::json;

use super::output::{Format, Lines, note, report_damage, to_the_second};
use super::scope::{self, Period};
use crate::cli::Context;
use crate::cli::terminal::table;

const PAUSE: Timespec = Timespec { tv_sec: 0, tv_nsec: 250_000_000 };
/// Each is the key of that name in the summary's JSON.
const SUMMARY_COLUMNS: &str = "host,attempts,connections,denials,bytes_up,bytes_down,first_seen,\
    last_seen,largest_upload,largest_upload_attempt,first_ever,first_ever_attempt";

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// Only this attempt
    attempt: Option<String>,
    /// Only this host, in any letter case; *.example.com is every name below one
    #[arg(long, value_name = "NAME")]
    host: Option<String>,
    /// Only requests that the proxy denied
    #[arg(long)]
    denied: bool,
    /// Only requests that the proxy allowed
    #[arg(long, conflicts_with = "denied")]
    allowed: bool,
    /// Only attempts on this repository
    #[arg(long, value_name = "PATH|URL")]
    repo: Option<String>,
    /// Only the traffic of this phase
    #[arg(long, value_parser = phase())]
    phase: Option<Phase>,
    #[command(flatten)]
    period: Period,
    /// Go on printing events as they come; with an attempt, until it ends
    #[arg(long, short, conflicts_with_all = ["summary", "until"])]
    follow: bool,
    /// One line for each host: connections, denials, bytes, and when it was first and last seen
    #[arg(long)]
    summary: bool,
    #[command(flatten)]
    format: Format,
}

fn phase() -> impl TypedValueParser<Value = Phase> {
    PossibleValuesParser::new(Phase::ALL.iter().map(|phase| phase.as_str()))
        .try_map(|word| word.parse::<Phase>())
}

pub(super) fn main(context: &Context, args: &Args) -> Result<ExitCode> {
    let repo = args.repo.as_deref().map(scope::Repo::new);
    let runner = &super::open(context, Needs::default())?;
    let dir = args.attempt.as_deref().map(|id| runner.attempt(id)).transpose()?;
    let mut index = Index::open(runner.state().path())?;
    // A summary says which hosts are new, which takes every attempt to know.
    if args.summary || dir.is_none() {
        super::refresh(&mut index)?;
    }
    if let Some(dir) = &dir {
        index.refresh_attempt(dir.attempt())?;
    }
    let filter = EventFilter {
        attempt: dir.as_ref().map(|dir| dir.attempt().into()),
        repo: repo.map(|repo| repo.key(&index)).transpose()?,
        host: args.host.clone(),
        access: args.denied.then_some(Access::Denied).or(args.allowed.then_some(Access::Allowed)),
        phase: args.phase,
        since: args.period.since,
        until: args.period.until,
    };
    let mut lines = Lines::new();
    match args.summary {
        true => summary(&mut lines, &index.hosts(&filter)?, &args.format)?,
        false => events(&mut lines, &mut index, &filter, dir.as_ref(), args)?,
    }
    lines.flush()?;
    report_damage(&index, filter.attempt.as_deref())
}

fn events(
    lines: &mut Lines,
    index: &mut Index,
    filter: &EventFilter,
    dir: Option<&AttemptDir>,
    args: &Args,
) -> Result<()> {
    if args.format.csv {
        lines.text(CSV_HEADER)?;
    }
    let (mut seen, mut last_round) = (Cursor::default(), !args.follow);
    loop {
        let show = |found| match write(lines, &found, &args.format) {
            Ok(()) => ControlFlow::Continue(()),
            Err(error) => ControlFlow::Break(error),
        };
        if let ControlFlow::Break(error) = index.new_events(filter, &mut seen, show)? {
            return Err(error.into());
        }
        lines.flush()?;
        if last_round {
            return Ok(());
        }
        // An attempt that has ended before the refresh has nothing to add after it.
        last_round =
            dir.map(AttemptDir::state).transpose()?.is_some_and(|now| now != AttemptState::Live);
        if !last_round {
            pause()?;
        }
        match dir {
            Some(dir) => index.refresh_attempt(dir.attempt())?,
            None => index.refresh()?,
        }
    }
}

fn write(lines: &mut Lines, found: &Found, format: &Format) -> io::Result<()> {
    match format {
        Format { json: true, .. } => lines.json(&found.line),
        Format { csv: true, .. } => lines.text(&found.record.to_csv()),
        _ => lines.text(&found.record.to_line()),
    }
}

/// Waits a moment, and notices a reader that has gone even when there is nothing to write.
fn pause() -> io::Result<()> {
    let stdout = io::stdout();
    match poll(&mut [PollFd::new(&stdout, PollFlags::empty())], Some(&PAUSE)) {
        Ok(0) | Err(rustix::io::Errno::INTR) => Ok(()),
        Ok(_) => Err(io::ErrorKind::BrokenPipe.into()),
        Err(error) => Err(error.into()),
    }
}

fn summary(lines: &mut Lines, hosts: &[HostSummary], format: &Format) -> io::Result<()> {
    match format {
        Format { json: true, .. } => {
            hosts.iter().try_for_each(|host| lines.json(&json!(host).to_string()))
        }
        Format { csv: true, .. } => {
            lines.text(SUMMARY_COLUMNS)?;
            hosts.iter().try_for_each(|host| lines.text(&csv_row(host)))
        }
        _ if hosts.is_empty() => {
            note("No hosts.");
            Ok(())
        }
        _ => {
            let heading = [
                "HOST",
                "ATTEMPTS",
                "CONNECTIONS",
                "DENIED",
                "SENT",
                "RECEIVED",
                "FIRST SEEN",
                "LAST SEEN",
                "",
            ];
            let rows = [heading.map(String::from)].into_iter().chain(hosts.iter().map(row));
            lines.text(table(&rows.collect::<Vec<_>>()).trim_end())
        }
    }
}

fn csv_row(host: &HostSummary) -> String {
    let json = json!(host);
    let cell = |key| json[key].as_str().map_or_else(|| json[key].to_string(), csv_cell);
    SUMMARY_COLUMNS.split(',').map(cell).collect::<Vec<_>>().join(",")
}

fn row(host: &HostSummary) -> [String; 9] {
    let large = host.largest_upload >= LARGE_UPLOAD;
    [
        host.host.clone(),
        host.attempts.to_string(),
        host.connections.to_string(),
        host.denials.to_string(),
        wording::size(host.bytes_up),
        wording::size(host.bytes_down),
        to_the_second(host.first_seen),
        to_the_second(host.last_seen),
        if large {
            format!("large upload by {}", host.largest_upload_attempt)
        } else {
            String::new()
        },
    ]
}
