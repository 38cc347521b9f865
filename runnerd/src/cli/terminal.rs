//! Printing: results on standard output, and all else on standard error.

use std::io::{self, IsTerminal, Write};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::Result;
use evidence::{Receipt, TerminalFilter};
use indicatif::ProgressBar;
use runner::{Cancel, Control};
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
    let (mut signals, handle) =
        (signal_hook::iterator::Signals::new([SIGINT, SIGTERM, SIGHUP])?, cancel.clone());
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

/// An attempt's output and slow steps, on standard error. Dropping it leaves the line clean.
pub(super) struct Screen(Arc<Mutex<Shown>>);

struct Shown {
    filter: TerminalFilter,
    spinner: Option<ProgressBar>,
    mid_line: bool,
}

impl Screen {
    pub(super) fn new() -> Self {
        let filter = TerminalFilter::for_output(has_colours(&io::stderr()));
        Self(Arc::new(Mutex::new(Shown { filter, spinner: None, mid_line: false })))
    }

    pub(super) fn control(&self, cancel: Cancel) -> Control {
        let (output, progress) = (self.0.clone(), self.0.clone());
        Control {
            cancel,
            output: Some(Box::new(move |bytes| {
                let mut shown = output.lock().unwrap_or_else(PoisonError::into_inner);
                let text = shown.filter.push(bytes);
                shown.write(&text);
            })),
            progress: Some(Arc::new(move |step| {
                progress.lock().unwrap_or_else(PoisonError::into_inner).step(step)
            })),
            before_push: None,
        }
    }
}

impl Shown {
    /// An attempt goes on when nobody reads its output.
    fn write(&mut self, text: &str) {
        self.step("");
        let _ = io::stderr().write_all(text.as_bytes());
        self.mid_line = if text.is_empty() { self.mid_line } else { !text.ends_with('\n') };
    }

    fn step(&mut self, step: &str) {
        if step.is_empty() || !io::stderr().is_terminal() {
            return self.spinner.take().iter().for_each(ProgressBar::finish_and_clear);
        }
        if self.mid_line {
            self.write("\n");
        }
        let spinner = self.spinner.get_or_insert_with(ProgressBar::new_spinner);
        spinner.set_message(evidence::terminal_line(step));
        spinner.enable_steady_tick(Duration::from_millis(100));
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let mut shown = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let (mid_line, rest) = (shown.mid_line, shown.filter.finish());
        shown.write(&(rest + if mid_line { "\n" } else { "" }));
    }
}
