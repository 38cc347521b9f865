//! The `runnerd` command. It parses arguments and prints; the other crates do the work.

mod cli;

use std::process::ExitCode;

fn main() -> ExitCode {
    attempt::play_role().unwrap_or_else(cli::main)
}
