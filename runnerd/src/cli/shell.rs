//! `runnerd shell` and `runnerd attach`.

use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::process::ExitCode;

use anyhow::Result;
use api::Client;
use attempt::{Needs, Shell};
use evidence::Outcome;

use super::daemon::id;
use super::{Context, DONE, actor, bad_input, run};

#[derive(clap::Args)]
#[command(
    after_help = "Without a command, it starts the image's shell. The exit status is 0 whatever the gate \
    says, unless you give --publish; then it is that of `run`."
)]
#[group(skip)]
pub(super) struct Args {
    /// Publish the change if it passes the gate and the shell exits with 0
    #[arg(long)]
    publish: bool,
    #[command(flatten)]
    run: run::Args,
}

#[derive(clap::Args)]
pub(super) struct Attach {
    attempt: String,
}

/// `$TERM`, if there is a terminal.
fn term() -> Result<Option<String>> {
    if !::terminal::is_present() {
        Err(bad_input(
            "this needs a terminal on standard input and error; a script can use `runnerd run`",
        ))?;
    }
    let is_name = |term: &String| {
        term.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
    };
    Ok(std::env::var("TERM").ok().filter(is_name))
}

pub(super) fn main(context: &Context, Args { publish, run }: Args) -> Result<ExitCode> {
    let json = run.json;
    let receipt = run::receipt(context, run, Some(Shell { publish, term: term()? }));
    let status = run::conclude(&receipt, json)?;
    if !publish && receipt.outcome == Some(Outcome::Refused) { DONE } else { Ok(status) }
}

/// Root reaches any attempt of this host. Anyone else asks the daemon, which wants an admin.
pub(super) fn attach(context: &Context, Attach { attempt }: &Attach) -> Result<ExitCode> {
    let (term, connect) = (term()?, |stream: UnixStream| {
        writeln!(
            io::stderr(),
            "You are in the running attempt, and its evidence records that. It goes on when you exit."
        )?;
        ::terminal::connect(&stream)
    });
    if rustix::process::geteuid().is_root() {
        let runner = context.runner(Needs::default())?;
        connect(runner.attach(runner.attempt(attempt)?.attempt(), &actor(), term)?)?;
    } else {
        let query = term.map(|term| format!("?term={term}")).unwrap_or_default();
        let client = Client::new(&context.config()?.api.socket)?;
        client
            .with_terminal(&format!("/v1/attempts/{}/attach{query}", id(attempt)?), connect)??;
    }
    DONE
}
