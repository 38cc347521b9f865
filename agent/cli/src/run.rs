//! `run` and `script`.

use std::path::Path;

use agent_runtime::{AttemptFolder, Error, Result, Source};

use crate::args::Run;
use crate::console::{print, report};
use crate::context::{Context, Purpose, Record, finish};

pub(crate) fn run(context: &Context, args: Run) -> Result<()> {
    let attempt = context.places.attempt.as_deref().map(AttemptFolder::open).transpose()?;
    let task = match &args.task_file {
        Some(file) => Source::at(file).map(|source| source.text),
        None => Ok(args.task.unwrap_or_default()),
    };
    let answer = task.and_then(|task| carry_out(context, &task, args.yes)).map(|(text, _)| text);
    let message = answer.as_ref().map_or_else(ToString::to_string, Clone::clone);
    let written = attempt.map_or(Ok(()), |folder| folder.write_final_message(&message));
    answer.and(written)
}

/// The agent's final text, and where the run's trace is.
pub(crate) fn carry_out(
    context: &Context,
    task: &str,
    approves_all: bool,
) -> Result<(String, Record)> {
    if task.trim().is_empty() {
        return Err(Error::Invalid("the task is empty; say what the agent should do".into()));
    }
    let purpose = Purpose { command: "run", task: Some(task), approves_all, needs_model: true };
    let mut console = context.console()?;
    let (mut session, record) = context.start(&mut console, purpose)?;
    let answer = session.run_task(task).inspect(|text| console.conclude(text));
    let answer = finish(session, answer);
    match record.receipt() {
        Ok(receipt) => print(&format!("\n{}", receipt.to_text()))?,
        // A command of the agent may have removed the trace. The work is done all the same.
        Err(error) => report(&error),
    }
    answer.map(|text| (text, record))
}

pub(crate) fn script(context: &Context, file: &Path) -> Result<()> {
    let source = Source::at(file)?;
    let purpose = Purpose { command: "script", ..Purpose::default() };
    let (mut session, _) = context.start(&mut context.console()?, purpose)?;
    let evaluated = session.evaluate(&source).map(drop);
    finish(session, evaluated)
}
