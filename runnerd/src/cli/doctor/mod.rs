//! `runnerd doctor`: the host, the configuration, a real attempt for each promise, and the services.

mod host;
mod listeners;
mod probes;
mod report;
mod settings;
mod split;

use std::process::ExitCode;

use anyhow::Result;
use attempt::{Cancel, Control, Runner};

use self::report::{Finding, Report, failure};
use super::Context;
use super::terminal::cancel_at_signal;

#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 if the host is fit, 1 if any check failed.")]
pub(super) struct Args {
    /// Print the checks as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn main(context: &Context, args: Args) -> Result<ExitCode> {
    // The probes read it again, when the supervisor has left the working directory.
    let context =
        &Context { config: context.config.as_deref().map(std::path::absolute).transpose()? };
    let mut report = Report::new(args.json);
    host::check(&mut report);
    let runner = settings::check(context, &mut report);
    let cancel = cancel_at_signal()?;
    // A probe on an unfit host would only repeat the failure above.
    match runner.filter(|_| report.is_fit()) {
        Some(runner) => {
            report.add("probe split", split::probe(runner.state().path()));
            probes::run(context, &runner, &cancel, &mut report);
            services(&runner, &cancel, &mut report)?;
        }
        None => report.add("probes", Finding::Skipped),
    }
    report.finish()
}

/// A built-in service that the operator never asked for may be absent.
fn services(runner: &Runner, cancel: &Cancel, report: &mut Report) -> Result<()> {
    let control = Control { cancel: cancel.clone(), ..Control::default() };
    for (name, _) in runner.config().catalog()?.ports() {
        let wanted = runner.config().configured_services().any(|other| other == name);
        let finding = match runner.check_service(name, &control) {
            Ok(()) => Finding::Ok("installed, and ready to start".into()),
            Err(error) if wanted => {
                failure(error, format!("correct or remove [services.{name:?}]"))
            }
            Err(_) => {
                Finding::Note(format!("not installed, and no [services.{name:?}] asks for it"))
            }
        };
        report.add(&format!("service {name}"), finding);
    }
    Ok(())
}
