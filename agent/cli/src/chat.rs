//! The two prompts: the chat, and the one for Kernel.

use std::io::{self, IsTerminal};

use agent_runtime::{Conversation, Error, Result, Session, Source};

use crate::console::{notice, print, report};
use crate::context::{Context, Purpose, Record, finish};
use crate::input::{Prompt, Typed};

const HELP: &str = "\
/undo     Take back the agent's latest edit
/receipt  Show what this session has done so far
/exit     Leave, as Ctrl-D does
Ctrl-C    Interrupt the turn, and keep the conversation
";

pub(crate) fn chat(context: &Context, resume: Option<Option<String>>) -> Result<()> {
    let resumed = resume.map(|id| context.records().resume(id.as_deref())).transpose()?;
    let purpose = Purpose { command: "chat", needs_model: true, ..Purpose::default() };
    let (mut session, record) = context.start(&mut context.console()?, purpose)?;
    let mut conversation =
        resumed.unwrap_or_else(|| Conversation { id: record.run_id.clone(), messages: Vec::new() });
    let (id, model) = (&conversation.id, record.model.as_deref().unwrap_or_default());
    let earlier = match conversation.messages.len() {
        0 => String::new(),
        count => format!(", resumed with {count} messages"),
    };
    notice(&format!("session {id} with {model}{earlier}; /help lists the commands"));
    let ended =
        session.load().and_then(|()| converse(context, &mut session, &record, &mut conversation));
    if !conversation.messages.is_empty() {
        notice(&format!("go on with `runnerd agent --resume {}`", conversation.id));
    }
    finish(session, ended)
}

fn converse(
    context: &Context,
    session: &mut Session,
    record: &Record,
    conversation: &mut Conversation,
) -> Result<()> {
    let mut prompt = Prompt::new(&context.signals);
    loop {
        let line = match prompt.read("> ")? {
            Typed::Line(line) => line,
            Typed::Cancelled => continue,
            Typed::End => return Ok(()),
        };
        let done = match line.trim() {
            "" => Ok(()),
            "/exit" | "/quit" => return Ok(()),
            "/help" => print(HELP),
            "/undo" => session.undo().and_then(|summary| print(&(summary + "\n"))),
            "/receipt" => record.receipt().and_then(|mut receipt| {
                receipt.status = Some("so far".into());
                print(&receipt.to_text())
            }),
            word if is_command(word) => {
                Err(Error::Invalid(format!("there is no {word}; try /help")))
            }
            text => {
                let turn = session.chat_turn(&mut conversation.messages, text);
                context.records().save(conversation).and(turn)
            }
        };
        survive(context, done)?;
    }
}

pub(crate) fn repl(context: &Context) -> Result<()> {
    let purpose = Purpose { command: "repl", ..Purpose::default() };
    let (mut session, _) = context.start(&mut context.console()?, purpose)?;
    let ended = session.load().and_then(|()| evaluate_lines(context, &mut session));
    finish(session, ended)
}

fn evaluate_lines(context: &Context, session: &mut Session) -> Result<()> {
    let (mut prompt, mut text) = (Prompt::new(&context.signals), String::new());
    loop {
        let has_ended = match prompt.read(if text.is_empty() { "kernel> " } else { "   ...> " })? {
            Typed::Line(line) => {
                text += &(line + "\n");
                false
            }
            Typed::Cancelled => {
                text.clear();
                false
            }
            Typed::End => true,
        };
        if has_ended || !Session::is_incomplete(&text) {
            let source = Source { name: "input".into(), text: std::mem::take(&mut text) };
            let value = session.evaluate(&source);
            survive(
                context,
                value.and_then(|value| value.map_or(Ok(()), |it| print(&(it + "\n")))),
            )?;
        }
        if has_ended {
            return Ok(());
        }
    }
}

/// A person sees an error and goes on. Lines from a pipe were written without knowing of it.
fn survive(context: &Context, done: Result<()>) -> Result<()> {
    if context.signals.is_ending() || !io::stdin().is_terminal() {
        return done;
    }
    done.inspect_err(report).or(Ok(()))
}

/// Such as `/undo`, and not a path such as `/etc/hosts` or a sentence.
fn is_command(line: &str) -> bool {
    line.strip_prefix('/').is_some_and(|word| word.chars().all(|it| it.is_ascii_alphabetic()))
}
