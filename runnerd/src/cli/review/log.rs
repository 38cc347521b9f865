//! `runnerd log`.

use std::collections::BTreeSet;
use std::io;
use std::ops::ControlFlow;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::Result;
use attempt::{Needs, Runner};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use evidence::{AttemptDir, AttemptState, CSV_HEADER, Phase, csv_cell, wording};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use search::{Access, Cursor, EventFilter, Found, HostSummary, Index, LARGE_UPLOAD, Order};
use serde_json::json;

use super::output::{
    Format, Lines, covers_the_fleet, note, report_damage, report_gaps, to_the_second,
};
use super::scope::{self, Period};
use crate::cli::terminal::table;
use crate::cli::{Context, bad_input};

const PAUSE: Timespec = Timespec { tv_sec: 0, tv_nsec: 250_000_000 };
/// Each is the key of that name in the summary's JSON.
const SUMMARY_COLUMNS: &str = "host,attempts,connections,denials,bytes_up,bytes_down,first_seen,\
    last_seen,largest_upload,largest_upload_attempt,first_ever,first_ever_attempt,open_connections";

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// Only this attempt
    attempt: Option<String>,
    /// Only this host, in any letter case; *.example.com is every name below one, and *part* every name with that in it
    #[arg(long, value_name = "NAME")]
    host: Option<String>,
    /// Only requests that the proxy or an upstream's rules denied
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
    /// Print a cursor with each event, and begin after this one; `start` begins with the first event
    #[arg(long, value_name = "CURSOR", conflicts_with = "summary")]
    cursor: Option<String>,
    #[command(flatten)]
    format: Format,
    /// One OCSF event a line, for a SIEM
    #[arg(long, conflicts_with_all = ["json", "csv", "summary"])]
    ocsf: bool,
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
    let is_whole = dir.is_some() && !args.summary || super::refresh(runner, &mut index)?;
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
        false => events(&mut lines, (runner, &mut index), &filter, dir.as_ref(), args)?,
    }
    lines.flush()?;
    report_gaps(&index, &filter, is_whole)
}

fn events(
    lines: &mut Lines,
    (runner, index): (&Runner, &mut Index),
    filter: &EventFilter,
    dir: Option<&AttemptDir>,
    args: &Args,
) -> Result<()> {
    let (order, mut seen) = match args.cursor.as_deref() {
        None => (Order::OldestFirst, Cursor::default()),
        Some("start") => (Order::Arrival, Cursor::default()),
        Some(text) => (Order::Arrival, index.resume(text).map_err(bad_input)?),
    };
    let generation = args.cursor.as_ref().map(|_| index.generation()).transpose()?;
    if args.format.csv {
        lines.text(&format!("{CSV_HEADER}{}", generation.as_ref().map_or("", |_| ",cursor")))?;
    }
    let (mut last_round, mut has_fleet) = (!args.follow, true);
    let (mut damaged, mut checked) = (BTreeSet::new(), Instant::now());
    loop {
        let show = |found| match write(lines, &found, generation.as_deref(), args) {
            Ok(()) => ControlFlow::Continue(()),
            Err(error) => ControlFlow::Break(error),
        };
        if let ControlFlow::Break(error) = index.new_events(filter, order, &mut seen, show)? {
            return Err(error.into());
        }
        lines.flush()?;
        if last_round {
            return Ok(());
        }
        report_damage(index, filter.attempt.as_deref(), &mut damaged)?;
        // An attempt that has ended before the refresh has nothing to add after it.
        last_round =
            dir.map(AttemptDir::state).transpose()?.is_some_and(|now| now != AttemptState::Live);
        if !last_round {
            pause()?;
        }
        match dir {
            Some(dir) => index.refresh_attempt(dir.attempt())?,
            None => {
                // An outage is reported once. What it held back comes when it is over.
                let copied = runner.copy_evidence();
                has_fleet = if has_fleet { covers_the_fleet(copied) } else { copied.is_ok() };
                if !index.refresh()? && checked.elapsed() > search::CHECK_EVERY {
                    index.check_every_log()?;
                    checked = Instant::now();
                }
            }
        }
    }
}

fn write(
    lines: &mut Lines,
    found: &Found,
    generation: Option<&str>,
    args: &Args,
) -> io::Result<()> {
    let cursor = generation.map(|generation| found.cursor.to_resume_at(generation));
    let with = |text: String, form: &dyn Fn(&str, &str) -> String| {
        cursor.as_ref().map_or(text.clone(), |cursor| form(&text, cursor))
    };
    match args.format {
        _ if args.ocsf => {
            let mut event = found.record.to_ocsf();
            cursor.iter().for_each(|cursor| event["unmapped"]["cursor"] = json!(cursor));
            lines.json(&event.to_string())
        }
        Format { json: true, .. } => lines.json(&with(found.line.clone(), &|line, cursor| {
            format!(r#"{{"cursor":"{cursor}",{}"#, &line.trim_start()[1..])
        })),
        Format { csv: true, .. } => {
            lines.text(&with(found.record.to_csv(), &|row, cursor| format!("{row},{cursor}")))
        }
        _ => lines.text(&with(found.record.to_line(), &|line, cursor| format!("{cursor}  {line}"))),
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
        wording::size_so_far(host.bytes_up, host.open_connections == 0),
        wording::size_so_far(host.bytes_down, host.open_connections == 0),
        to_the_second(host.first_seen),
        to_the_second(host.last_seen),
        if large {
            format!("large upload by {}", host.largest_upload_attempt)
        } else {
            String::new()
        },
    ]
}
