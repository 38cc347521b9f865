//! An attempt's output and slow steps, on standard error.

use std::io::{self, IsTerminal, Write};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use attempt::{Cancel, Control, Terminal};
use evidence::{Receipt, TerminalFilter, terminal_line};
use indicatif::ProgressBar;
use recording::{Entry, Kind};

use super::terminal::has_colours;

/// Of each entry of the transcript.
const ENTRY_LINES: usize = 6;

enum Item {
    Output(Vec<u8>),
    /// Safe for a terminal.
    Entry(String),
    Step(String),
    /// Leave the line clean, and then drop this.
    Flush(Sender<()>),
    End,
}

/// It writes on a thread of its own, so that a reader who stalls cannot hold the attempt up.
/// `limits.output` bounds what may wait. Dropping it writes the rest, and leaves the line clean.
pub(super) struct Screen {
    items: Sender<Item>,
    writer: Option<JoinHandle<()>>,
}

impl Screen {
    pub(super) fn new() -> io::Result<Self> {
        let (items, queue) = mpsc::channel();
        let writer = std::thread::Builder::new().spawn(move || {
            let mut filter = TerminalFilter::for_output(has_colours(&io::stderr()));
            let mut line = Line::default();
            for item in queue {
                match item {
                    Item::Output(bytes) => line.write(&filter.push(&bytes)),
                    Item::Entry(text) => {
                        line.write(&format!("{}{text}", if line.is_open { "\n" } else { "" }))
                    }
                    Item::Step(step) => line.show_step(&step),
                    Item::Flush(_done) => {
                        line.write(&(filter.finish() + if line.is_open { "\n" } else { "" }))
                    }
                    Item::End => break,
                }
            }
            line.write(&(filter.finish() + if line.is_open { "\n" } else { "" }));
        })?;
        Ok(Self { items, writer: Some(writer) })
    }

    pub(super) fn control(&self, cancel: Cancel) -> Control {
        let (output, steps) = (self.items.clone(), self.items.clone());
        let (items, entries) = (self.items.clone(), self.items.clone());
        let show_entry = move |entry: Entry| {
            if entry.kind != Kind::System {
                drop(entries.send(Item::Entry(entry.to_terminal(Some(ENTRY_LINES)))));
            }
        };
        let open_terminal = move |receipt: &Receipt| {
            let (done, flushed) = mpsc::channel();
            drop(items.send(Item::Flush(done)));
            let _ = flushed.recv();
            open_terminal(receipt)
        };
        Control {
            cancel,
            terminal: Some(Box::new(open_terminal)),
            output: Some(Box::new(move |bytes| drop(output.send(Item::Output(bytes.into()))))),
            steps: io::stderr().is_terminal().then(|| Arc::new(show_entry) as _),
            progress: Some(Arc::new(move |step| drop(steps.send(Item::Step(step.into()))))),
            ..Control::default()
        }
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let _ = self.items.send(Item::End);
        let _ = self.writer.take().map(JoinHandle::join);
    }
}

/// Hands the terminal to a shell, after what the person should know before they type.
fn open_terminal(receipt: &Receipt) -> io::Result<Terminal> {
    for notice in &receipt.notices {
        writeln!(io::stderr(), "Notice: {}", terminal_line(notice))?;
    }
    writeln!(
        io::stderr(),
        "You are in attempt {}. When you exit, the gate judges the change.",
        receipt.attempt
    )?;
    let (stream, ours) = UnixStream::pair()?;
    let thread = std::thread::Builder::new().spawn(move || terminal::connect(&ours))?;
    Ok(Terminal { stream, wait: Box::new(|| drop(thread.join())) })
}

/// The terminal's last line.
#[derive(Default)]
struct Line {
    spinner: Option<ProgressBar>,
    is_open: bool,
}

impl Line {
    /// An attempt goes on when nobody reads its output.
    fn write(&mut self, text: &str) {
        self.show_step("");
        let _ = io::stderr().write_all(text.as_bytes());
        self.is_open = if text.is_empty() { self.is_open } else { !text.ends_with('\n') };
    }

    fn show_step(&mut self, step: &str) {
        if step.is_empty() || !io::stderr().is_terminal() {
            return self.spinner.take().iter().for_each(ProgressBar::finish_and_clear);
        }
        if self.is_open {
            self.write("\n");
        }
        let spinner = self.spinner.get_or_insert_with(ProgressBar::new_spinner);
        spinner.set_message(terminal_line(step));
        spinner.enable_steady_tick(Duration::from_millis(100));
    }
}
