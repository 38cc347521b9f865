//! `runnerd audit`.

use std::process::ExitCode;

use anyhow::Result;
use attempt::Runner;
use evidence::{AUDIT_CSV_HEADER, wording};

use super::output::{Format, Lines, note};
use super::scope::Period;
use crate::cli::DONE;

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// Only what concerns this attempt
    attempt: Option<String>,
    /// Only what this user, token or attempt did
    #[arg(long, value_name = "NAME")]
    actor: Option<String>,
    #[command(flatten)]
    period: Period,
    #[command(flatten)]
    format: Format,
}

pub(super) fn main(runner: &Runner, args: &Args) -> Result<ExitCode> {
    let (mut reader, mut lines) = (runner.state().audit()?.read()?, Lines::new());
    // The log must be readable when the store is not, so names are a courtesy.
    let repos = runner.store().ok().and_then(|store| store.repos().ok()).unwrap_or_default();
    let names = repos.into_iter().map(|repo| (repo.id, repo.name)).collect();
    if args.format.csv {
        lines.text(AUDIT_CSV_HEADER)?;
    }
    while let Some(record) = reader.next() {
        let mut record = record?;
        record.event.action.name_repo(&names);
        let wanted = args
            .attempt
            .as_ref()
            .is_none_or(|id| [&record.attempt, &record.event.actor].contains(&id))
            && args.actor.as_ref().is_none_or(|actor| *actor == record.event.actor)
            && args.period.since.is_none_or(|since| record.time >= since)
            && args.period.until.is_none_or(|until| record.time < until);
        match args.format {
            _ if !wanted => {}
            Format { json: true, .. } => {
                lines.json(String::from_utf8_lossy(reader.line()).trim_end())?;
            }
            Format { csv: true, .. } => lines.text(&record.to_csv())?,
            _ => lines.text(&record.to_line())?,
        }
    }
    lines.flush()?;
    let end = reader.position();
    note(&match end.events {
        0 => "The audit log is empty.".to_owned(),
        events => {
            let events = wording::count(events, "event");
            format!("The chain holds over {events}, and ends in {}.", end.last_hash)
        }
    });
    DONE
}
