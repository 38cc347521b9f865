//! `runnerd completions` and `runnerd man-pages`, both made from the command line's own definition.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::Shell;

use super::terminal::print;
use super::{Cli, DONE};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Print a shell's completion script
    Completions { shell: Shell },
    /// Write a man page for each command into a folder
    #[command(hide = true)]
    ManPages { folder: PathBuf },
}

pub(super) fn main(command: Command) -> Result<ExitCode> {
    match command {
        Command::Completions { shell } => {
            // The generator panics when a write fails.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "runnerd", &mut script);
            print(script)?;
        }
        Command::ManPages { folder } => std::fs::create_dir_all(&folder)
            .and_then(|()| clap_mangen::generate_to(Cli::command(), &folder))
            .with_context(|| format!("cannot write man pages to {}", folder.display()))?,
    }
    DONE
}
