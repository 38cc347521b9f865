//! `golden record`, `check` and `list`.

use agent_runtime::golden::{FOLDER, Goldens};
use agent_runtime::{Divergence, Error, Nobody, Replay, Result};
use evidence::wording::count;
use evidence::{markdown_code, terminal_line};

use crate::args::Golden;
use crate::console::{Console, notice, print};
use crate::context::Context;
use crate::{replay, run};

/// One session's check.
#[derive(Default)]
struct Checked {
    effects: u64,
    assertions: usize,
    divergence: Option<Divergence>,
    problems: Vec<String>,
}

pub(crate) fn golden(mut context: Context, command: Golden) -> Result<()> {
    let goldens = Goldens::of(&context.places.root);
    context.places.is_portable = true;
    match command {
        Golden::List => list(&goldens),
        Golden::Check { filter, md } => {
            let mut slugs = goldens.slugs()?;
            slugs.retain(|slug| filter.as_ref().is_none_or(|part| slug.contains(part)));
            if slugs.is_empty() {
                let named = filter.map_or(String::new(), |part| format!(" named like {part:?}"));
                let advice = "`runnerd agent golden record TASK` makes one";
                return Err(Error::Invalid(format!("{FOLDER} has no session{named}; {advice}")));
            }
            check(context, &goldens, slugs, md)
        }
        Golden::Record { task, slug, yes } => {
            let slug = Goldens::slug(slug.as_deref(), &task)?;
            goldens.check_sidecar(&slug)?;
            let (_, record) = run::carry_out(&context, &task, yes)?;
            goldens.keep(&slug, &task, &record.trace)?;
            print(&format!(
                "\nWrote {FOLDER}/{slug}.jsonl. It quotes what the agent read, so look before you \
                 commit it.\nAssertions go in {FOLDER}/{slug}.json.\n\n"
            ))?;
            context.flags.auto = false;
            check(context, &goldens, vec![slug], false)
        }
    }
}

fn list(goldens: &Goldens) -> Result<()> {
    let slugs = goldens.slugs()?;
    let width = slugs.iter().map(|slug| slug.chars().count()).max();
    let Some(width) = width else { return print(&format!("{FOLDER} has no session.\n")) };
    for slug in slugs {
        let golden = goldens.open(&slug)?;
        let calls = count(golden.model_calls(), "model call");
        let assertions = count(golden.assertions as u64, "assertion");
        let [slug, task] = [&slug, golden.task()].map(terminal_line);
        print(&format!("{slug:<width$}  {calls} · {assertions} · {task}\n"))?;
    }
    Ok(())
}

fn check(mut context: Context, goldens: &Goldens, slugs: Vec<String>, md: bool) -> Result<()> {
    context.places.trusts_all = true;
    // A malformed file is reported once, and not for each session.
    context.configure(&mut Console::mute())?;
    context.package()?;
    let (total, mut failed, mut advice) = (slugs.len() as u64, 0, "");
    for slug in slugs {
        let checked = check_one(&context, goldens, &slug).unwrap_or_else(|error| Checked {
            problems: vec![error.to_string()],
            ..Checked::default()
        });
        if checked.divergence.is_some() {
            advice = "; if the change is meant, record again";
        }
        failed += u64::from(!checked.has_passed());
        print(&if md { checked.to_markdown(&slug) } else { checked.to_text(&slug) })?;
    }
    match failed {
        0 => Ok(()),
        _ => Err(Error::Failed(format!(
            "{failed} of {} failed{advice}",
            count(total, "golden session")
        ))),
    }
}

fn check_one(context: &Context, goldens: &Goldens, slug: &str) -> Result<Checked> {
    let golden = goldens.open(slug)?;
    let has_copy = context.places.root.join("agents/default").exists();
    if has_copy && golden.recorded.is_of_default_agent() && context.flags.agent.is_none() {
        notice(&format!(
            "{slug} is of the built-in agent; to check your copy, add --agent agents/default"
        ));
    }
    let configuration = context.configure(&mut Nobody)?;
    let replay =
        Replay::of(&golden.recorded, configuration, context.package()?, context.flags.auto)?;
    replay.notices.iter().for_each(|text| notice(&format!("{slug}: {text}")));
    Ok(Checked {
        effects: replay.effects,
        assertions: golden.assertions,
        problems: replay::partial(&replay).into_iter().chain(golden.broken).collect(),
        divergence: replay.divergence,
    })
}

impl Checked {
    fn has_passed(&self) -> bool {
        self.divergence.is_none() && self.problems.is_empty()
    }

    fn totals(&self) -> String {
        let assertions = count(self.assertions as u64, "assertion");
        format!("{} · {assertions}", count(self.effects, "effect"))
    }

    fn to_text(&self, slug: &str) -> String {
        let slug = terminal_line(slug);
        if self.has_passed() {
            return format!("ok    {slug} · {}\n", self.totals());
        }
        let problems = self.problems.iter().map(|problem| terminal_line(problem));
        let lines = self.divergence.iter().map(Divergence::to_text).chain(problems);
        let lines: String =
            lines.map(|it| format!("      {}\n", it.replace('\n', "\n      "))).collect();
        format!("FAIL  {slug}\n{lines}")
    }

    fn to_markdown(&self, slug: &str) -> String {
        let slug = markdown_code(slug);
        if self.has_passed() {
            return format!("**Passed** {slug} · {}\n\n", self.totals());
        }
        let problems =
            self.problems.iter().map(|problem| format!("- {}\n", markdown_code(problem)));
        let parts: String =
            self.divergence.iter().map(Divergence::to_markdown).chain(problems).collect();
        format!("**Failed** {slug}\n\n{parts}\n")
    }
}
