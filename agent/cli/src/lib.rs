//! The commands of `runnerd agent`: the built-in agent on a terminal, or inside an attempt.
//!
//! It trusts its command line and the person at the terminal. All else that it prints may come from
//! a model or a repository, and is escaped first. It needs no root and no runner configuration.

mod args;
mod chat;
mod console;
mod context;
mod golden;
mod input;
mod inspect;
mod replay;
mod run;
mod signals;
mod test;
mod ui;

use std::ffi::OsString;
use std::process::ExitCode;

use agent_runtime::{Error, Package, Policy, Result, live};
use clap::Parser;

pub use crate::args::Args;
use crate::args::{Command, PolicyCommand};
use crate::console::{Console, print};
use crate::context::Context;

/// Bad input exits with 2, an interruption with 130, and any other failure with 1.
pub fn main(args: Args) -> ExitCode {
    let Err(error) = dispatch(args) else { return ExitCode::SUCCESS };
    console::report(&error);
    match error {
        Error::Invalid(_) => 2.into(),
        Error::Interrupted => 130.into(),
        _ => ExitCode::FAILURE,
    }
}

/// `words` are those after `runnerd agent`.
pub fn main_from(words: impl IntoIterator<Item = OsString>) -> ExitCode {
    #[derive(Parser)]
    #[command(name = "runnerd agent", bin_name = "runnerd agent", no_binary_name = true)]
    struct Line {
        #[command(flatten)]
        args: Args,
    }
    main(Line::parse_from(words).args)
}

fn dispatch(Args { flags, resume, command }: Args) -> Result<()> {
    if resume.is_some() && command.is_some() {
        return Err(Error::Invalid("--resume goes on with a chat, and takes no command".into()));
    }
    let attempt = match &command {
        Some(Command::Run(args)) => args.attempt.clone(),
        _ => None,
    };
    let context = Context::new(flags, attempt)?;
    let root = &context.places.root.clone();
    match command {
        None => chat::chat(&context, resume),
        Some(Command::Run(args)) => run::run(&context, args),
        Some(Command::Script { file }) => run::script(&context, &file),
        Some(Command::Repl) => chat::repl(&context),
        Some(Command::Receipt(args)) => inspect::receipt(&context, &args),
        Some(Command::Replay { trace, policy }) => {
            replay::replay(context, &trace, policy.as_deref())
        }
        Some(Command::Golden(command)) => golden::golden(context, command),
        Some(Command::Test { package, record }) => test::test(&context, package.as_deref(), record),
        Some(Command::Ui { port }) => ui::ui(context, port),
        Some(Command::Mcp) => inspect::mcp(&context),
        Some(Command::Policy { command: None, show_compiled }) => {
            inspect::policy(&context, show_compiled)
        }
        Some(Command::Policy { command: Some(PolicyCommand::Init), .. }) => print(&format!(
            "Wrote {}. The agent asks you to trust it when it starts.\n",
            Policy::init(root)?
        )),
        Some(Command::Undo) => print(&(live::undo(root, &mut Console::mute())? + "\n")),
        Some(Command::Eject) => print(&format!(
            "Wrote {} and its tests. From the workspace's root, run it with --agent agents/default.\n",
            Package::eject(root)?
        )),
    }
}
