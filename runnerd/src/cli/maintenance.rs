//! `runnerd publish` and `runnerd gc`.

use std::process::ExitCode;

use anyhow::Result;
use attempt::Needs;
use bytesize::ByteSize;
use monitor_client::Bounds;

use super::terminal::{inert, print, print_json};
use super::{Context, DONE, actor, invoking_user};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub(super) enum Command {
    /// Try an attempt's failed push or pull request again
    Publish {
        attempt: String,
        /// Print the receipt as JSON
        #[arg(long)]
        json: bool,
    },
    /// Evict checkouts, snapshots and images to a size budget, and delete evidence past its retention
    Gc {
        /// The budget, such as 10GiB [default: retention.cache_size]
        #[arg(long, value_name = "SIZE")]
        max_size: Option<ByteSize>,
        #[arg(long)]
        json: bool,
    },
}

pub(super) fn main(context: &Context, command: Command) -> Result<ExitCode> {
    // Both finish pushes, and only an attempt's evidence says which repository it was on.
    let bounds =
        Bounds { repositories: vec!["/".into()], caller: invoking_user(), ..Bounds::default() };
    let confines = matches!(command, Command::Gc { .. });
    let runner = context.runner(Needs { confines, bounds, ..Needs::default() })?;
    match command {
        Command::Publish { attempt, json } => super::run::conclude(
            &runner.publish_again(&runner.attempt_id(&attempt)?, &actor(), invoking_user())?,
            json,
        ),
        Command::Gc { max_size, json } => {
            attempt::check_can_confine()?;
            let done = runner.collect_garbage(
                max_size.map(|size| size.as_u64()),
                &actor(),
                &mut || Ok(()),
            );
            let failed: Vec<_> =
                done.failures.iter().map(|(step, why)| format!("{step}: {why}")).collect();
            let ending =
                if failed.is_empty() { DONE } else { Err(anyhow::anyhow!(failed.join("\n"))) };
            if json {
                return print_json(&done).and(ending);
            }
            let images =
                if done.images.is_empty() { "none".into() } else { done.images.join(", ") };
            print(inert(&format!(
                "Freed {}. Checkouts, snapshots and images now take {}.\n  Checkouts and snapshots removed: {}\n  \
                 Mirrors removed: {}\n  Images removed: {images}\n  Attempts past their retention: {}\n",
                ByteSize(done.bytes_freed),
                ByteSize(done.cache_bytes_left),
                done.cache_entries,
                done.mirrors,
                done.attempts.len(),
            )))?;
            ending
        }
    }
}
