//! `runnerd agent`, as a program of its own.

fn main() -> std::process::ExitCode {
    runnerd_agent_cli::main_from(std::env::args_os().skip(1))
}
