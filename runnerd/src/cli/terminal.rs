//! Printing: results on standard output, and all else on standard error.

use std::io::{self, IsTerminal, Write};

use anyhow::Result;
use attempt::Cancel;
use evidence::{Receipt, TerminalFilter};
use serde::Serialize;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

/// Unlike `print!`, it does not panic at a closed pipe.
pub(super) fn print(text: impl AsRef<[u8]>) -> io::Result<()> {
    io::stdout().write_all(text.as_ref())
}

pub(super) fn print_json(value: &impl Serialize) -> Result<()> {
    Ok(print(serde_json::to_string_pretty(value)? + "\n")?)
}

pub(super) fn print_receipt(receipt: &Receipt, json: bool) -> Result<()> {
    match json {
        true => print_json(receipt),
        false => Ok(print(receipt.to_terminal(has_colours(&io::stdout())))?),
    }
}

/// Aligned columns. Each cell is made safe for a terminal.
pub(super) fn table<const N: usize>(rows: &[[String; N]]) -> String {
    let rows: Vec<_> =
        rows.iter().map(|row| row.each_ref().map(|cell| evidence::terminal_line(cell))).collect();
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(width);
    let line = |row: &[String; N]| {
        let cells: String =
            row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        format!("{}\n", cells.trim_end())
    };
    rows.iter().map(line).collect()
}

pub(super) fn has_colours(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// Text of several lines, with its control characters spelled out.
pub(super) fn inert(text: &str) -> String {
    let mut filter = TerminalFilter::for_patch();
    filter.push(text.as_bytes()) + &filter.finish()
}

/// Shows this thread's warnings until the guard is dropped. The daemon sets up its own logs.
pub(super) fn warnings() -> tracing::subscriber::DefaultGuard {
    let plain = tracing_subscriber::fmt().without_time().with_target(false).with_writer(io::stderr);
    tracing::subscriber::set_default(plain.with_max_level(tracing::Level::WARN).finish())
}

/// Cancels at Ctrl-C. A second one exits at once, and leaves the rest to recovery.
pub(super) fn cancel_at_signal() -> io::Result<Cancel> {
    let cancel = Cancel::default();
    let caught = [SIGINT, SIGTERM].into_iter().chain((!ignores_hang_ups()).then_some(SIGHUP));
    let (mut signals, handle) = (signal_hook::iterator::Signals::new(caught)?, cancel.clone());
    std::thread::Builder::new().spawn(move || {
        for signal in &mut signals {
            if signal == SIGINT && handle.is_cancelled() {
                std::process::exit(128 + signal);
            }
            handle.cancel();
        }
    })?;
    Ok(cancel)
}

/// As under `nohup`.
fn ignores_hang_ups() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status
        .lines()
        .find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    ignored.is_some_and(|mask| mask >> (SIGHUP - 1) & 1 == 1)
}
