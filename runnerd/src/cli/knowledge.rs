//! `runnerd memory` and `runnerd claims`.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context as _, Result};
use evidence::terminal_line;
use git::Origin;
use store::{Claim, ClaimEdit, Draft, Evidence, Kind, Memory, Repo, Source, Status};

use super::memory_edit::Edit;
use super::terminal::{inert, print, print_json};
use super::{Context, DONE, actor};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub(super) enum Command {
    /// Show, edit or delete what agents remember of a repository
    Memory {
        #[command(flatten)]
        of: RepoArg,
        #[command(subcommand)]
        command: MemoryCommand,
    },
    /// Manage what people hold to be true of a repository
    Claims {
        #[command(flatten)]
        of: RepoArg,
        #[command(subcommand)]
        command: ClaimsCommand,
    },
}

#[derive(clap::Args)]
pub(super) struct RepoArg {
    /// The repository
    #[arg(long, value_name = "PATH|URL", default_value = ".", global = true)]
    repo: String,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
pub(super) enum MemoryCommand {
    /// Print the memory, a JSON object of strings
    Show,
    /// Replace the memory with a file's content, or edit it in $VISUAL or $EDITOR
    Edit {
        /// `-` is standard input, which is the default when that is not a terminal
        #[arg(long)]
        file: Option<PathBuf>,
    },
    /// Delete the memory
    Delete,
}

#[derive(clap::Subcommand)]
pub(super) enum ClaimsCommand {
    /// List claims, newest first
    List {
        /// suggested, held or retired
        #[arg(long)]
        status: Option<Status>,
    },
    /// Add a claim, which is held at once
    #[command(mut_arg("kind", |kind| kind.required(true)), mut_arg("statement", |statement| statement.required(true)))]
    Add(Text),
    /// Hold a claim, so that agents are shown it
    Hold { id: i64 },
    /// Change a claim; anchors replace the old ones, and evidence adds to the old
    Edit {
        id: i64,
        #[command(flatten)]
        text: Text,
    },
    /// Show who changed a claim, and what it said before
    History { id: i64 },
    /// Keep a claim, and stop showing it to agents
    Retire { id: i64 },
    /// Delete a claim
    Delete { id: i64 },
}

#[derive(clap::Args)]
pub(super) struct Text {
    /// invariant, rejected, decision, preference or fact
    #[arg(long)]
    kind: Option<Kind>,
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    statement: Option<String>,
    /// Where it applies, in words
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    scope: Option<String>,
    /// A file or folder that it is about; an empty one leaves none
    #[arg(long, value_name = "PATH")]
    anchor: Vec<String>,
    /// Evidence: somebody's words
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    quote: Vec<String>,
    /// Evidence: a pull request
    #[arg(long, value_name = "URL")]
    pull_request: Vec<String>,
    /// Evidence: a session
    #[arg(long, value_name = "ID")]
    session: Vec<String>,
}

pub(super) fn main(context: &Context, command: Command) -> Result<ExitCode> {
    let (Command::Memory { of, .. } | Command::Claims { of, .. }) = &command;
    let (origin, json) = (Origin::parse(&of.repo)?, of.json);
    let repo = Repo { id: origin.id(), name: origin.name() };
    let source = match &command {
        Command::Memory { command: MemoryCommand::Edit { file }, .. } => {
            Some(Edit::new(file.as_deref())?)
        }
        _ => None,
    };
    let runner = context.runner(source.as_ref().map(Edit::needs).unwrap_or_default())?;
    match command {
        Command::Memory { command, .. } => memory(&runner, &repo, (command, source), json)?,
        Command::Claims { command, .. } => claims(runner.store()?, &repo, command, json)?,
    }
    DONE
}

fn memory(
    runner: &attempt::Runner,
    repo: &Repo,
    (command, source): (MemoryCommand, Option<Edit>),
    json: bool,
) -> Result<()> {
    let store = runner.store()?;
    let (changed, said) = match command {
        MemoryCommand::Show => {
            let text = serde_json::to_string_pretty(&store.memories().get(&repo.id)?)? + "\n";
            // Anywhere but on a terminal, it must stay the document that `edit` takes.
            return Ok(print(if std::io::stdout().is_terminal() { inert(&text) } else { text })?);
        }
        MemoryCommand::Edit { .. } => {
            let given = store.memories().get(&repo.id)?;
            let save = |bytes: &[u8]| {
                Ok(store
                    .memories()
                    .edit(repo, &given, &Memory::parse(bytes, |_| false)?, &actor())?
                    .is_some())
            };
            let changed =
                source.context("nothing to edit")?.apply(&given, runner.state().path(), save)?;
            (
                changed,
                if changed { "Stored the memory of" } else { "Nothing changed in the memory of" },
            )
        }
        MemoryCommand::Delete => {
            let changed = store.memories().delete(&repo.id, &actor())?;
            (changed, if changed { "Deleted the memory of" } else { "Nothing was stored for" })
        }
    };
    match json {
        true => print_json(&serde_json::json!({ "repo": repo.name, "changed": changed })),
        false => Ok(print(format!("{said} {}.\n", terminal_line(&repo.name)))?),
    }
}

fn claims(store: &store::Store, repo: &Repo, command: ClaimsCommand, json: bool) -> Result<()> {
    let author = &actor();
    let claim = match command {
        ClaimsCommand::List { status } => {
            return match store.claims().list(&repo.id, status)? {
                claims if json => print_json(&claims),
                claims if claims.is_empty() => {
                    Ok(print(format!("No claims for {}.\n", terminal_line(&repo.name)))?)
                }
                claims => Ok(print(claims.iter().map(describe).collect::<Vec<_>>().join("\n"))?),
            };
        }
        ClaimsCommand::Add(text) => {
            let (statement, scope, anchors, evidence) = Default::default();
            store.claims().add(
                repo,
                &text.over(Draft { kind: Kind::Fact, statement, scope, anchors, evidence }),
                author,
            )?
        }
        ClaimsCommand::Edit { id, text } => {
            let seen = store.claims().get(&repo.id, id)?;
            let version = seen.version();
            store.claims().if_at(Some(&version)).edit(
                &repo.id,
                id,
                &text.over(seen.content),
                author,
            )?
        }
        ClaimsCommand::History { id } => {
            let claim = store.claims().get(&repo.id, id)?;
            return if json { print_json(&claim) } else { Ok(print(history(&claim))?) };
        }
        ClaimsCommand::Hold { id } => store.claims().hold(&repo.id, id, author)?,
        ClaimsCommand::Retire { id } => store.claims().retire(&repo.id, id, author)?,
        ClaimsCommand::Delete { id } => {
            store.claims().delete(&repo.id, id, author)?;
            return if json {
                print_json(&serde_json::json!({ "deleted": id }))
            } else {
                Ok(print(format!("Deleted claim {id}.\n"))?)
            };
        }
    };
    if json { print_json(&claim) } else { Ok(print(describe(&claim))?) }
}

impl Text {
    fn over(self, mut draft: Draft) -> Draft {
        if !self.anchor.is_empty() {
            draft.anchors = self.anchor.into_iter().filter(|anchor| !anchor.is_empty()).collect();
        }
        let date = jiff::Timestamp::now();
        for (source, texts) in [
            (Source::Quote, self.quote),
            (Source::PullRequest, self.pull_request),
            (Source::Session, self.session),
        ] {
            draft.evidence.extend(texts.into_iter().map(|text| Evidence { source, text, date }));
        }
        Draft {
            kind: self.kind.unwrap_or(draft.kind),
            statement: self.statement.unwrap_or(draft.statement),
            scope: self.scope.unwrap_or(draft.scope),
            ..draft
        }
    }
}

/// One line for each part, so that no claim can pose as another.
fn describe(claim: &Claim) -> String {
    let Claim { id, status, content, author, created, .. } = claim;
    let head =
        format!("{id}  {status} {}, by {author} on {}", content.kind, created.strftime("%F"));
    [head].into_iter().chain(parts(content)).map(|line| terminal_line(&line) + "\n").collect()
}

fn history(claim: &Claim) -> String {
    let mut lines = vec![format!("{:.0}  made by {}", claim.created, claim.author)];
    let omitted = claim.history_omitted;
    lines.extend((omitted > 0).then(|| format!("Changes that are no longer kept: {omitted}")));
    for ClaimEdit { time, author, action, before } in &claim.history {
        let was =
            before.as_ref().map(|it| format!("; it was this {}:", it.kind)).unwrap_or_default();
        lines.push(format!("{time:.0}  {action} by {author}{was}"));
        lines.extend(before.iter().flat_map(parts));
    }
    lines.iter().map(|line| terminal_line(line) + "\n").collect()
}

fn parts(content: &Draft) -> Vec<String> {
    let named = [("scope", content.scope.clone()), ("anchors", content.anchors.join(", "))];
    let named = named.into_iter().filter(|(_, text)| !text.is_empty());
    let evidence = content.evidence.iter().map(|Evidence { source, text, date }| {
        format!("   {source}, {}: {text}", date.strftime("%F"))
    });
    let named = named.map(|(name, text)| format!("   {name}: {text}"));
    [format!("   {}", content.statement)].into_iter().chain(named).chain(evidence).collect()
}
