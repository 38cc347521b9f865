//! `test`.

use std::path::Path;

use agent_runtime::testing::{self, Test};
use agent_runtime::{Error, Result, User};
use evidence::terminal_line;
use evidence::wording::count;

use crate::console::print;
use crate::context::Context;

pub(crate) fn test(context: &Context, package: Option<&Path>, records: bool) -> Result<()> {
    let mut console = context.console()?;
    let package = package.or(context.flags.agent.as_deref());
    // Only recording needs the workspace's providers, and so its trust.
    let user: &mut dyn User = if records { &mut console } else { &mut agent_runtime::Nobody };
    run_suite(context, package, records, user, &mut print)
}

/// `show` gets the report piece by piece. A test that failed is an error at the end.
pub(crate) fn run_suite(
    context: &Context,
    package: Option<&Path>,
    records: bool,
    user: &mut dyn User,
    show: &mut dyn FnMut(&str) -> Result<()>,
) -> Result<()> {
    let (mut total, mut failed) = (0, 0);
    let mut report = |Test { name, failure }| {
        let name = terminal_line(&name);
        (total, failed) = (total + 1, failed + u64::from(failure.is_some()));
        show(&match failure {
            None => format!("ok    {name}\n"),
            Some(why) => format!("FAIL  {name}\n      {}\n", why.replace('\n', "\n      ")),
        })
    };
    let configuration = context.configure(user)?;
    testing::run(package, &configuration, records, &context.signals.interrupt, &mut report)?;
    match failed {
        0 => show(&format!("{} passed\n", count(total, "test"))),
        _ => Err(Error::Failed(format!("{failed} of {} failed", count(total, "test")))),
    }
}
