//! The `attempt` command alone, for this crate's tests. The product's is a role of `runnerd`.

fn main() -> std::process::ExitCode {
    runnerd_broker::attempt_main(std::env::args_os().skip(1))
}
