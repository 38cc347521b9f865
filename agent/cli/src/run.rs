//! `run` and `script`.

use std::path::Path;

use agent_runtime::{AttemptFolder, Error, Result, Source};

use crate::args::Run;
use crate::console::{print, report};
use crate::context::{Context, Purpose, finish};

pub(crate) fn run(context: &Context, args: Run) -> Result<()> {
    let attempt = context.places.attempt.as_deref().map(AttemptFolder::open).transpose()?;
    let answer = carry_out(context, args);
    let message = answer.as_ref().map_or_else(ToString::to_string, Clone::clone);
    let written = attempt.map_or(Ok(()), |folder| folder.write_final_message(&message));
    answer.and(written)
}

fn carry_out(context: &Context, args: Run) -> Result<String> {
    let task = match &args.task_file {
        Some(file) => Source::at(file)?.text,
        None => args.task.unwrap_or_default(),
    };
    if task.trim().is_empty() {
        return Err(Error::Invalid("the task is empty; say what the agent should do".into()));
    }
    let purpose =
        Purpose { command: "run", task: Some(&task), approves_all: args.yes, needs_model: true };
    let mut console = context.console()?;
    let (mut session, record) = context.start(&mut console, purpose)?;
    let answer = session.run_task(&task).inspect(|text| console.conclude(text));
    let answer = finish(session, answer);
    match record.receipt() {
        Ok(receipt) => print(&format!("\n{}", receipt.to_text()))?,
        // A command of the agent may have removed the trace. The work is done all the same.
        Err(error) => report(&error),
    }
    answer
}

pub(crate) fn script(context: &Context, file: &Path) -> Result<()> {
    let source = Source::at(file)?;
    let purpose = Purpose { command: "script", ..Purpose::default() };
    let (mut session, _) = context.start(&mut context.console()?, purpose)?;
    let evaluated = session.evaluate(&source).map(drop);
    finish(session, evaluated)
}
