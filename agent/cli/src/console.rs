//! The terminal: replies and results on standard output, and all else on standard error.

use std::cell::RefCell;
use std::io::{self, IsTerminal, Write};
use std::rc::Rc;

use agent_runtime::{Answer, Error, Output, Question, Result, User};
use evidence::TerminalFilter;

use crate::input::read_line;
use crate::signals::Signals;

/// A clone is the same console.
#[derive(Clone)]
pub(crate) struct Console {
    /// `None` if there is nobody to ask.
    asking: Option<Signals>,
    reply: Rc<RefCell<Reply>>,
}

/// The reply that is arriving, or else the last one.
struct Reply {
    filter: TerminalFilter,
    text: String,
    has_ended: bool,
}

impl Console {
    /// It asks only if a person can both see the question and answer it.
    pub(crate) fn new(signals: &Signals) -> Self {
        let is_attended = io::stdin().is_terminal() && io::stderr().is_terminal();
        Self { asking: is_attended.then(|| signals.clone()), ..Self::mute() }
    }

    /// It never asks.
    pub(crate) fn mute() -> Self {
        let reply =
            Reply { filter: TerminalFilter::for_patch(), text: String::new(), has_ended: true };
        Self { asking: None, reply: Rc::new(reply.into()) }
    }

    /// Shows an agent's final text, unless that is the reply which was just streamed.
    pub(crate) fn conclude(&mut self, text: &str) {
        if !self.reply.borrow().text.contains(text) {
            self.show(Output::Line(text));
        }
    }
}

impl User for Console {
    /// A closed output does not end a run, whose trace and edits are still wanted.
    fn show(&mut self, output: Output<'_>) {
        let reply = &mut *self.reply.borrow_mut();
        let _ = match output {
            Output::Text(piece) => {
                if std::mem::take(&mut reply.has_ended) {
                    reply.text.clear();
                }
                reply.text.push_str(piece);
                write(&reply.filter.push(piece.as_bytes()))
            }
            Output::EndOfReply if std::mem::replace(&mut reply.has_ended, true) => Ok(()),
            Output::EndOfReply => {
                write(&(reply.filter.finish() + if reply.text.ends_with('\n') { "" } else { "\n" }))
            }
            Output::Line(line) => write(&(inert(line) + "\n")),
            // The agent's source says what it calls.
            Output::Call { .. } | Output::Result { .. } => Ok(()),
            Output::Notice(text) => writeln!(io::stderr(), "runnerd: {}", inert(text)),
        };
    }

    fn ask(&mut self, question: &Question<'_>) -> Answer {
        let Some(signals) = &self.asking else { return Answer::NobodyToAsk };
        let mut shown = framed(question);
        let choices = match question.always {
            Some(tool) => format!("[y]es, [n]o, [a]lways for {}", evidence::terminal_line(tool)),
            None => "[y]es, [n]o".into(),
        };
        loop {
            if write!(io::stderr(), "{}{} {choices}: ", std::mem::take(&mut shown), question.prompt)
                .is_err()
            {
                return Answer::NobodyToAsk;
            }
            let Ok(Some(line)) = read_line(signals) else {
                let _ = writeln!(io::stderr());
                return Answer::No;
            };
            match line.trim().to_ascii_lowercase().as_str() {
                "y" | "yes" => return Answer::Yes,
                "n" | "no" | "" => return Answer::No,
                "a" | "always" if question.always.is_some() => return Answer::Always,
                _ => {}
            }
        }
    }
}

/// Each line gets a margin, so that none can pass for the question.
fn framed(Question { subject, detail, .. }: &Question<'_>) -> String {
    let has_colours = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let line = |(line, is_detail): (&str, bool)| {
        let line = line.split('\t').map(evidence::terminal_line).collect::<Vec<_>>().join("\t");
        match line.chars().next().filter(|_| has_colours && is_detail) {
            Some('+') => format!("│ \x1b[32m{line}\x1b[0m\n"),
            Some('-') => format!("│ \x1b[31m{line}\x1b[0m\n"),
            _ => format!("│ {line}\n"),
        }
    };
    let lines = subject.split('\n').map(|line| (line, false));
    lines.chain(detail.lines().map(|line| (line, true))).map(line).collect()
}

/// Prints a command's result, with its control characters spelled out.
pub(crate) fn print(text: &str) -> Result<()> {
    match write(&inert(text)) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::Failed(format!("cannot write the output: {cause}")))
        }
        _ => Ok(()),
    }
}

pub(crate) fn report(error: &Error) {
    notice(&error.to_string());
}

pub(crate) fn notice(text: &str) {
    Console::mute().show(Output::Notice(text));
}

fn write(text: &str) -> io::Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(text.as_bytes()).and_then(|()| out.flush())
}

fn inert(text: &str) -> String {
    let mut filter = TerminalFilter::for_patch();
    filter.push(text.as_bytes()) + &filter.finish()
}
