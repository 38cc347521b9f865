//! Reading what the person types. A signal ends each wait.

use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use agent_runtime::{Error, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::stdio::stdin;
use rustix::termios::{OptionalActions, tcgetattr, tcsetattr};
use rustyline::error::ReadlineError;
use rustyline::{Behavior, Config, DefaultEditor};

use crate::signals::Signals;

const SIGNAL_CHECK: Duration = Duration::from_millis(50);
const MAX_HISTORY: usize = 100;
const MAX_LINE_BYTES: usize = 8 << 20;

pub(crate) enum Typed {
    Line(String),
    /// Ctrl-C.
    Cancelled,
    End,
}

/// A prompt with line editing and history, or plain lines if the input is not a terminal.
pub(crate) struct Prompt {
    signals: Signals,
    history: Vec<String>,
}

impl Prompt {
    pub(crate) fn new(signals: &Signals) -> Self {
        Self { signals: signals.clone(), history: Vec::new() }
    }

    pub(crate) fn read(&mut self, prompt: &'static str) -> Result<Typed> {
        let typed = match io::stdin().is_terminal() {
            true if !self.signals.is_ending() => self.edit(prompt)?,
            _ => read_line(&self.signals)?.map_or(Typed::End, Typed::Line),
        };
        if let Typed::Line(line) = &typed {
            self.history.push(line.clone());
        }
        self.signals.resume();
        Ok(typed)
    }

    /// The editor holds SIGINT for as long as it lives, and no flag can end its wait. So each line
    /// gets a new one, on a thread.
    fn edit(&self, prompt: &'static str) -> Result<Typed> {
        let history = self.history[self.history.len().saturating_sub(MAX_HISTORY)..].to_vec();
        let edit = move || {
            let config = Config::builder().behavior(Behavior::PreferTerm).build();
            let mut editor = DefaultEditor::with_config(config)?;
            history.into_iter().try_for_each(|line| editor.add_history_entry(line).map(drop))?;
            editor.readline(prompt)
        };
        let (modes, (sender, receiver)) = (tcgetattr(stdin()), mpsc::channel());
        std::thread::Builder::new().spawn(move || sender.send(edit())).map_err(unreadable)?;
        loop {
            return match receiver.recv_timeout(SIGNAL_CHECK) {
                Ok(Ok(line)) => Ok(Typed::Line(line)),
                Ok(Err(ReadlineError::Interrupted)) => Ok(Typed::Cancelled),
                Ok(Err(ReadlineError::Eof)) => Ok(Typed::End),
                Ok(Err(cause)) => Err(unreadable(cause)),
                Err(RecvTimeoutError::Timeout) if !self.signals.is_ending() => continue,
                Err(_) => {
                    let _ =
                        modes.and_then(|modes| tcsetattr(stdin(), OptionalActions::Now, &modes));
                    Err(Error::Interrupted)
                }
            };
        }
    }
}

/// `None` at the end of the input. It reads no further than the line, which leaves the rest to the
/// editor.
pub(crate) fn read_line(signals: &Signals) -> Result<Option<String>> {
    let timeout = Timespec { tv_sec: 0, tv_nsec: SIGNAL_CHECK.subsec_nanos().into() };
    let (mut line, mut byte) = (Vec::new(), [0]);
    while line.last() != Some(&b'\n') {
        if signals.is_interrupted() {
            return Err(Error::Interrupted);
        }
        if line.len() == MAX_LINE_BYTES {
            return Err(Error::Invalid(format!("a line is over {} MiB", MAX_LINE_BYTES >> 20)));
        }
        let ready = poll(&mut [PollFd::new(&stdin(), PollFlags::IN)], Some(&timeout));
        let ready = ready.and_then(|count| if count == 0 { Err(Errno::INTR) } else { Ok(()) });
        match ready.and_then(|()| rustix::io::read(stdin(), &mut byte)) {
            Ok(0) if line.is_empty() => return Ok(None),
            Ok(0) => break,
            Ok(_) => line.extend(byte),
            Err(Errno::INTR | Errno::AGAIN) => {}
            Err(cause) => return Err(unreadable(cause)),
        }
    }
    let line = String::from_utf8_lossy(&line);
    Ok(Some(line.trim_start_matches('\u{feff}').trim_end_matches(['\n', '\r']).into()))
}

fn unreadable(cause: impl std::fmt::Display) -> Error {
    Error::Failed(format!("cannot read the input: {cause}"))
}
