//! The `runnerd` command. It parses arguments and prints; the other crates do the work.

mod cli;

use std::process::ExitCode;

fn main() -> ExitCode {
    if let Some(arguments) = attempt::agent_arguments() {
        return agent_cli::main_from(arguments);
    }
    let status = attempt::play_role().unwrap_or_else(cli::main);
    monitor_client::finish();
    status
}
