//! The command line: every subcommand, and how an error becomes an exit status.

mod daemon;
mod demo;
mod doctor;
mod image;
mod init;
mod knowledge;
mod maintenance;
mod manual;
mod memory_edit;
mod policy;
mod replay;
mod review;
mod run;
mod sample;
mod screen;
mod shell;
mod terminal;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::OnceLock;

use anyhow::Result;
use attempt::{Config, Needs, Runner};
use clap::{Parser, Subcommand};
use git::User;

/// Runs an untrusted coding agent in a sandbox, and publishes only what the repository's baseline allows
#[derive(Parser)]
#[command(
    name = "runnerd",
    version,
    after_help = "Start with `sudo runnerd demo`. An attempt can be named by its id, a unique prefix of it, or `last`."
)]
struct Cli {
    /// The configuration [default: /etc/runnerd/config.toml, which may be absent]
    #[arg(long, value_name = "FILE", env = "RUNNERD_CONFIG", global = true, display_order = 900)]
    config: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

// Deferred, since building every subcommand's options would take each run half a millisecond.
#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Run one attempt: pin a commit, run a command or agent, judge its change, and publish it
    Run(Box<run::Args>),
    /// Open a shell in an attempt's sandbox, and see what the gate says of your change
    Shell(Box<shell::Args>),
    /// Open a shell in a running attempt; its evidence records that
    Attach(shell::Attach),
    /// Run a recorded attempt again, with the recording in the model's place; it publishes nothing
    Replay(replay::Args),
    /// Use the built-in agent in this work tree, with no root and no sandbox; alone, it starts a chat
    Agent(Box<agent_cli::Args>),
    /// Run sample attempts on a small repository
    Demo,
    /// Check this host and its configuration, and probe each promise of confinement
    Doctor(doctor::Args),
    /// Write a first baseline for a repository
    Init(init::Args),
    /// Check a repository's policy
    #[command(subcommand)]
    Policy(policy::Command),
    #[command(flatten)]
    Review(review::Command),
    #[command(flatten)]
    Daemon(daemon::Command),
    #[command(flatten)]
    Knowledge(knowledge::Command),
    /// Manage the images that attempts can run on
    #[command(subcommand)]
    Image(image::Command),
    #[command(flatten)]
    Upkeep(maintenance::Command),
    #[command(flatten)]
    Manual(manual::Command),
}

/// What a subcommand may ask for. Nothing is read until it does.
struct Context {
    config: Option<PathBuf>,
}

/// Once it is open, for an error that a full disk may have caused.
static STATE: OnceLock<attempt::State> = OnceLock::new();

impl Context {
    fn config(&self) -> attempt::Result<Config> {
        Config::load(self.config.as_deref())
    }

    /// Gives up root first, so call it once, and before any thread starts.
    fn runner(&self, needs: Needs) -> attempt::Result<Runner> {
        let mut config = self.config()?;
        let runner = config.give_up_root(needs).and_then(|()| Runner::open(config))?;
        STATE.get_or_init(|| runner.state().clone());
        Ok(runner)
    }
}

pub(crate) fn main() -> ExitCode {
    let Cli { config, command } = Cli::parse();
    let context = &Context { config };
    actor();
    let _diagnostics = terminal::warnings();
    let done = match command {
        Command::Run(args) => run::main(context, *args),
        Command::Shell(args) => shell::main(context, *args),
        Command::Attach(args) => shell::attach(context, &args),
        Command::Replay(args) => replay::main(context, args),
        Command::Agent(args) => Ok(agent_cli::main(*args)),
        Command::Demo => demo::main(context),
        Command::Doctor(args) => doctor::main(context, args),
        Command::Init(args) => init::main(context, args),
        Command::Policy(command) => policy::main(context, command),
        Command::Review(command) => review::main(context, command),
        Command::Daemon(command) => daemon::main(context, command),
        Command::Knowledge(command) => knowledge::main(context, command),
        Command::Image(command) => image::main(context, command),
        Command::Upkeep(command) => maintenance::main(context, command),
        Command::Manual(command) => manual::main(command),
    };
    done.unwrap_or_else(report)
}

/// Bad input exits with 2, as a rejected attempt does, and any other failure with 1.
fn report(error: anyhow::Error) -> ExitCode {
    if error
        .downcast_ref()
        .is_some_and(|error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe)
    {
        return ExitCode::SUCCESS;
    }
    let _ = writeln!(io::stderr(), "runnerd: {}", terminal::inert(&format!("{error:#}")));
    if let Some(state) = STATE.get().filter(|state| state.is_full()) {
        let folder = state.path().display();
        let _ = writeln!(io::stderr(), "runnerd: the disk of {folder} is full; run `runnerd gc`");
    }
    let sorted = error
        .downcast::<attempt::Error>()
        .or_else(|error| error.downcast::<git::Error>().map(Into::into))
        .or_else(|error| error.downcast::<evidence::Error>().map(Into::into))
        .or_else(|error| error.downcast::<images::Error>().map(Into::into))
        .or_else(|error| error.downcast::<forge::Error>().map(Into::into))
        .or_else(|error| error.downcast::<store::Error>().map(Into::into));
    sorted.map_or(ExitCode::FAILURE, |error| error.outcome().exit_status().into())
}

/// An error that exits with 2.
fn bad_input(message: impl ToString) -> attempt::Error {
    attempt::Error::Invalid(message.to_string())
}

/// Who typed the command, for the logs. `main` asks first, before root is given up.
fn actor() -> String {
    static UID: OnceLock<u32> = OnceLock::new();
    let uid = *UID.get_or_init(|| rustix::process::getuid().as_raw());
    let own = || if uid == 0 { "root".into() } else { format!("uid {uid}") };
    std::env::var("SUDO_USER").unwrap_or_else(|_| own())
}

/// The user who called sudo, whose git settings and keys reach a URL.
fn invoking_user() -> Option<User> {
    let id = |name| std::env::var(name).ok()?.parse().ok();
    let ssh_agent = std::env::var_os("SSH_AUTH_SOCK");
    Some(User { ssh_agent, ..User::with_uid(id("SUDO_UID")?, id("SUDO_GID")?) })
}

/// For a command that starts sandboxes or jails.
fn confining() -> Needs {
    Needs { confines: true, ..Needs::default() }
}

/// For a command that reads these files of its command line.
fn reading<'a>(files: impl IntoIterator<Item = &'a PathBuf>) -> Needs {
    let mut needs = Needs::default();
    needs.bounds.files = files.into_iter().flat_map(std::path::absolute).map(Into::into).collect();
    needs
}

/// A secret as a file holds it, less a byte order mark and its last line end.
/// The error names `option` and not the path, which may be the secret typed in its place.
fn read_secret(option: &str, path: &std::path::Path) -> attempt::Result<String> {
    use io::Read;
    let mut text = String::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(1 << 20).read_to_string(&mut text))
        .map_err(|cause| bad_input(format!("cannot read the file given to {option}: {cause}")))?;
    let text = text.strip_prefix('\u{feff}').unwrap_or(&text);
    Ok(text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(text).into())
}

const DONE: Result<ExitCode> = Ok(ExitCode::SUCCESS);
