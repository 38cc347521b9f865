//! `runnerd audit`.

use std::io::Read;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use attempt::{Needs, Runner};
use evidence::{
    AUDIT_CSV_HEADER, Action, AuditEvent, Reader, Record, csv_cell, terminal_line, wording,
};
use search::AuditFile;

use super::output::{Format, Lines, covers_the_fleet, note};
use super::scope::Period;
use crate::cli::{Context, DONE, bad_input};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// Only what concerns this attempt
    attempt: Option<String>,
    /// Only what this user, token or attempt did
    #[arg(long, value_name = "NAME")]
    actor: Option<String>,
    #[command(flatten)]
    period: Period,
    /// The logs of every host of the fleet, each line with its host
    #[arg(long)]
    fleet: bool,
    /// Print the signed checkpoint of this host's log, to keep elsewhere
    #[arg(long, conflicts_with_all = ["attempt", "actor", "fleet", "csv"])]
    checkpoint: bool,
    /// Fail unless the log still has this saved checkpoint
    #[arg(long, value_name = "FILE")]
    against: Option<PathBuf>,
    #[command(flatten)]
    format: Format,
}

pub(super) fn main(context: &Context, args: &Args) -> Result<ExitCode> {
    let read = |path: &PathBuf| {
        let mut bytes = Vec::new();
        let read =
            std::fs::File::open(path).and_then(|it| it.take(1 << 16).read_to_end(&mut bytes));
        read.map(|_| bytes)
            .map_err(|cause| bad_input(format!("cannot read {}: {cause}", path.display())))
    };
    let saved = args.against.as_ref().map(read).transpose()?;
    let runner = &context.runner(Needs::default())?;
    let log = runner.state().audit()?;
    // Lines that come meanwhile are no fault, and a fault is told after the lines.
    let checkpoint = saved.iter().try_for_each(|saved| log.check_against(saved).map(drop));
    let checkpoint = checkpoint.and_then(|()| log.checkpoint());
    let is_whole = print_entries(runner, args)?;
    if args.checkpoint && is_whole {
        let none = || bad_input("the audit log has no checkpoint until its next entry");
        let mut lines = Lines::new();
        lines.json(&serde_json::to_string(&checkpoint?.ok_or_else(none)?)?)?;
        return lines.flush().map_err(Into::into).and(DONE);
    }
    if let Some(checkpoint) = checkpoint? {
        let events = wording::count(checkpoint.end.events, "event");
        note(&format!(
            "Key {} signed its first {events}.",
            wording::abbreviate(&checkpoint.key_id)
        ));
    }
    if runner.config().fleet.is_some() && !args.fleet {
        note("This is one host's log. Add --fleet for them all.");
    }
    Ok(if is_whole { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Says whether nothing can be missing from them.
fn print_entries(runner: &Runner, args: &Args) -> Result<bool> {
    let mut is_whole = !args.fleet || covers_the_fleet(runner.copy_audit_logs());
    let mut files = search::audit_files(runner.state().path())?;
    files.retain(|file| args.fleet || file.host.is_none());
    let attempt = args.attempt.as_deref().map(|name| runner.attempt_id(name)).transpose()?;
    // The log must be readable when the store is not, so names are a courtesy.
    let store = runner.store().ok();
    let names = store.and_then(|store| store.repo_names().ok()).unwrap_or_default();
    let (mut lines, mut merged, mut notes) = (Lines::new(), Vec::new(), Vec::new());
    if args.format.csv {
        lines.text(&format!("{AUDIT_CSV_HEADER}{}", if args.fleet { ",host" } else { "" }))?;
    }
    let print = |lines: &mut Lines, text: &str| {
        if args.format.json { lines.json(text) } else { lines.text(text) }
    };
    let mut is_named = false;
    for AuditFile { path, host } in files {
        let host = host.or(store.map(|store| store.host().into())).filter(|_| args.fleet);
        let of = host.as_ref().map(|host| format!(" of {host}")).unwrap_or_default();
        let mut reader = Reader::<AuditEvent>::open(&runner.state().path().join(path))?;
        let mut fault = None;
        while let Some(record) = reader.next() {
            let Ok(mut record) = record.map_err(|error| fault = Some(error)) else { break };
            record.event.action.name_repo(&names);
            is_named |= attempt.as_ref() == Some(&record.attempt);
            if matches!(record.event.action, Action::CheckpointFailed { .. })
                && args.is_in_period(&record)
            {
                is_whole = false;
                notes.push(format!("runnerd: lines{of} before event {} may be lost", record.seq));
            }
            if args.wants(&record, attempt.as_ref()) {
                let text = args.render(&record, reader.line(), host.as_deref());
                if args.fleet {
                    merged.push((record.time, text))
                } else {
                    print(&mut lines, &text)?
                }
            }
        }
        is_whole &= fault.is_none();
        let end = reader.position();
        notes.push(match (fault, end.events) {
            (Some(fault), _) => format!("runnerd: the chain{of} is broken: {fault}"),
            (None, 0) => format!("The audit log{of} is empty."),
            (None, events) => {
                let events = wording::count(events, "event");
                format!("The chain{of} holds over {events}, and ends in {}.", end.last_hash)
            }
        });
    }
    notes.extend(attempt.filter(|_| !is_named).map(|id| format!("No entry is about {id}.")));
    merged.sort_by_key(|(time, _)| *time);
    merged.iter().try_for_each(|(_, text)| print(&mut lines, text))?;
    lines.flush()?;
    notes.iter().for_each(|text| note(text));
    Ok(is_whole)
}

impl Args {
    fn is_in_period(&self, record: &Record<AuditEvent>) -> bool {
        self.period.since.is_none_or(|since| record.time >= since)
            && self.period.until.is_none_or(|until| record.time < until)
    }

    fn wants(&self, record: &Record<AuditEvent>, attempt: Option<&String>) -> bool {
        !self.checkpoint
            && attempt.is_none_or(|id| [&record.attempt, &record.event.actor].contains(&id))
            && self.actor.as_ref().is_none_or(|actor| *actor == record.event.actor)
            && self.is_in_period(record)
    }

    fn render(&self, record: &Record<AuditEvent>, line: &[u8], host: Option<&str>) -> String {
        let line = String::from_utf8_lossy(line.trim_ascii());
        match (&self.format, host) {
            (Format { json: true, .. }, None) => line.into(),
            (Format { json: true, .. }, Some(host)) => {
                format!(r#"{{"host":{},{}"#, serde_json::json!(host), &line[1..])
            }
            (Format { csv: true, .. }, None) => record.to_csv(),
            (Format { csv: true, .. }, Some(host)) => {
                format!("{},{}", record.to_csv(), csv_cell(host))
            }
            (_, None) => record.to_line(),
            (_, Some(host)) => format!("{:<12}  {}", terminal_line(host), record.to_line()),
        }
    }
}
