//! `runnerd list`.

use std::process::ExitCode;

use anyhow::Result;
use attempt::Needs;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use evidence::{Outcome, wording};
use search::{Access, AttemptFilter, AttemptSummary, Index, Status};

use super::output::{note, print_json, report_gaps, to_the_second};
use super::scope::{self, Period};
use crate::cli::Context;
use crate::cli::terminal::{print, table};

const MAX_TITLE_CHARS: usize = 60;

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// Only on this repository
    #[arg(long, value_name = "PATH|URL")]
    repo: Option<String>,
    /// Only with this outcome
    #[arg(long, value_parser = status())]
    outcome: Option<Status>,
    /// Only those that reached or were denied this host; *.example.com is every name below one
    #[arg(long, value_name = "NAME")]
    host: Option<String>,
    /// Only those that were denied that host, or without --host any
    #[arg(long)]
    denied: bool,
    #[command(flatten)]
    period: Period,
    /// At most this many
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<usize>,
    /// A JSON array of receipts
    #[arg(long)]
    json: bool,
}

fn status() -> impl TypedValueParser<Value = Status> {
    let words = Outcome::ALL.iter().map(|outcome| outcome.as_str()).chain(["unfinished"]);
    PossibleValuesParser::new(words).map(|word| {
        let outcome = Outcome::ALL.iter().find(|outcome| outcome.as_str() == word);
        outcome.map_or(Status::Unfinished, |&outcome| Status::Finished(outcome))
    })
}

pub(super) fn main(context: &Context, args: &Args) -> Result<ExitCode> {
    let repo = args.repo.as_deref().map(scope::Repo::new);
    let runner = &super::open(context, Needs::default())?;
    let mut index = Index::open(runner.state().path())?;
    let is_whole = super::refresh(runner, &mut index)?;
    let filter = AttemptFilter {
        repo: repo.map(|repo| repo.key(&index)).transpose()?,
        status: args.outcome,
        host: args.host.clone(),
        access: args.denied.then_some(Access::Denied),
        since: args.period.since,
        until: args.period.until,
        ..AttemptFilter::default()
    };
    let attempts = index.attempts(&filter, None, args.limit.unwrap_or(usize::MAX))?.items;
    if args.json {
        let mut receipts = Vec::new();
        for summary in attempts.iter().filter(|summary| summary.damage.is_none()) {
            receipts.extend(index.find(&summary.attempt)?.map(|dir| dir.receipt()).transpose()?);
        }
        print_json(&receipts)?;
    } else if attempts.is_empty() {
        note("No attempts.");
    } else {
        let heading = ["ATTEMPT", "STARTED", "OUTCOME", "FILES", "DENIED", "REPOSITORY", "TASK"];
        let rows = [heading.map(String::from)].into_iter().chain(attempts.iter().map(row));
        print(table(&rows.collect::<Vec<_>>()))?;
        let total = wording::count(index.count(&filter)?, "attempt");
        note(
            &args.limit.map_or(format!("{total}."), |_| format!("{} of {total}.", attempts.len())),
        );
    }
    report_gaps(&index, &filter.traffic(), is_whole)
}

fn row(attempt: &AttemptSummary) -> [String; 7] {
    let unfinished = if attempt.running { "running" } else { "partial" };
    let interrupted =
        (attempt.ended == Some(evidence::Ended::Interrupted)).then_some("interrupted");
    let cap = attempt.ended.and_then(wording::cap).or(interrupted).map(|cap| format!(" ({cap})"));
    let mut title = attempt.title.clone();
    if let Some((end, _)) = title.char_indices().nth(MAX_TITLE_CHARS) {
        title.replace_range(end.., "…");
    }
    let known = |is_known: bool, text| match (&attempt.damage, is_known) {
        (None, true) => text,
        (None, false) => "-".into(),
        (Some(_), _) => "unknown".into(),
    };
    let outcome = attempt.outcome.map_or(unfinished, Outcome::as_str);
    [
        attempt.attempt.clone(),
        attempt.started_at.map(to_the_second).unwrap_or_default(),
        attempt
            .damage
            .as_ref()
            .map_or(format!("{outcome}{}", cap.unwrap_or_default()), |_| "damaged".into()),
        known(attempt.judged, attempt.files_edited.to_string()),
        known(
            true,
            match (attempt.is_cut_short(), attempt.denials) {
                (false, count) => count.to_string(),
                (true, 0) => "unknown".into(),
                (true, count) => format!("at least {count}"),
            },
        ),
        attempt.repo.clone(),
        title,
    ]
}
