//! `runnerd artifacts`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use attempt::Needs;
use evidence::{ARTIFACTS, Artifacts, wording};

use super::bundle::{verified_bundle, write_files, writing};
use super::output::{note, print_json};
use crate::cli::terminal::{print, table};
use crate::cli::{Context, DONE};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    attempt: String,
    /// A new or empty folder to write them into
    dir: Option<PathBuf>,
    /// The list as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn main(context: &Context, args: &Args) -> Result<ExitCode> {
    let runner = super::open(context, args.dir.as_deref().map_or(Ok(Needs::default()), writing)?)?;
    let (dir, limits) = (runner.attempt(&args.attempt)?, &runner.config().limits);
    let (max_files, max_bytes) = (limits.artifact_files.into(), limits.artifact_size.as_u64());
    let all = dir.receipt()?.artifacts.unwrap_or(Artifacts {
        max_files,
        max_bytes,
        ..Artifacts::default()
    });
    if let Some(to) = &args.dir {
        let bundle = verified_bundle(&runner, &dir)?;
        write_files(
            to,
            bundle
                .iter()
                .filter_map(|(name, bytes)| Some((name.strip_prefix(ARTIFACTS)?, &bytes[..]))),
        )?;
        note(&format!(
            "Wrote {} to {}.",
            wording::count(all.files.len() as u64, "file"),
            to.display()
        ));
    } else if all.files.is_empty() && !args.json {
        note("No artifacts were kept.");
    } else if !args.json {
        let rows = all.files.iter().map(|file| [wording::size(file.bytes), file.path.clone()]);
        print(table(
            &[["SIZE", "PATH"].map(String::from)].into_iter().chain(rows).collect::<Vec<_>>(),
        ))?;
    }
    all.withheld.iter().for_each(|file| note(&format!("Withheld {}: {}.", file.path, file.why)));
    if let unnamed @ 1.. = all.withheld_count.saturating_sub(all.withheld.len() as u64) {
        note(&format!("Withheld {unnamed} more."));
    }
    if args.json { print_json(&all).and(DONE) } else { DONE }
}
