//! `runnerd run`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use attempt::config::parse_duration;
use attempt::{Job, Needs, OtherRepo, Request, Result, Runner, Shell, WorkTree};
use evidence::{Outcome, Receipt};

use super::screen::Screen;
use super::terminal::{cancel_at_signal, print_receipt};
use super::{Context, actor, bad_input, confining, invoking_user, read_secret};

#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 0 published or no change, 1 failed, 2 rejected, 3 refused by the gate."
)]
pub(super) struct Args {
    #[command(flatten)]
    options: Options,
    /// Show a host path in the sandbox, read-only, such as a toolchain in a home folder
    #[arg(long, value_name = "PATH")]
    read_only: Vec<PathBuf>,
    /// Start with the work tree's uncommitted changes, untracked files included
    #[arg(long)]
    uncommitted: bool,
    /// Print the receipt as JSON
    #[arg(long)]
    pub(super) json: bool,
}

// The options that `run` and `submit` share. They are checked later, so that a mistake in one
// still gets a receipt.
#[derive(clap::Args)]
pub(super) struct Options {
    /// The repository
    #[arg(long, value_name = "PATH|URL", default_value = ".")]
    repo: String,
    /// The commit to start from [default: HEAD]
    #[arg(long = "ref", value_name = "REV")]
    rev: Option<String>,
    /// Start from this attempt's commit, with its change in place and, unless you give one, its task
    #[arg(long, value_name = "ATTEMPT")]
    pub(super) from: Option<String>,
    /// What to do; its first line is the commit's subject
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub(super) task: Option<String>,
    /// The branch to create [default: runnerd/ATTEMPT]
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
    /// Reject the attempt unless the policy has this digest
    #[arg(long, value_name = "DIGEST")]
    baseline_digest: Option<String>,
    /// Read the policy from another commit, so that a pull request cannot bring its own
    #[arg(long, value_name = "REV")]
    policy_ref: Option<String>,
    /// A shell command to run first, whose writes are no part of the change [default: environment.setup]
    #[arg(long, value_name = "COMMAND")]
    setup: Option<String>,
    /// Keep the result of setup for as long as this file of the repository is unchanged
    #[arg(long, value_name = "PATH")]
    cache_key: Vec<String>,
    /// Run on a stored image [default: environment.image, or the host's /usr]
    #[arg(long, value_name = "NAME")]
    image: Option<String>,
    /// `files` makes what the agent may not edit read-only; `none` leaves it all to the gate
    /// [default: environment.lock, or files]
    #[arg(long, value_name = "files|none")]
    lock: Option<String>,
    /// Where the repository is in the sandbox [default: environment.workdir, or /repo]
    #[arg(long, value_name = "PATH")]
    workdir: Option<String>,
    /// Let submodules and LFS files come from this private repository, or from those beneath it
    #[arg(long, value_name = "PATH|URL")]
    fetch_allow: Vec<String>,
    /// Show another repository, read-only, at /repos/NAME
    #[arg(long, value_name = "REPO[@REV]")]
    with: Vec<String>,
    /// Start a service that the baseline declares, such as postgres:16
    #[arg(long, value_name = "NAME")]
    start_service: Vec<String>,
    /// Keep untracked files that match this .gitignore pattern as artifacts, and out of the change
    #[arg(long, value_name = "PATTERN")]
    artifact: Vec<String>,
    /// Publish only if the baseline's test_command passes on the change, in a fresh sandbox
    #[arg(long)]
    require_tests: bool,
    /// Keep each request and reply of the model, for `runnerd transcript` and `runnerd replay`
    #[arg(long)]
    record: bool,
    /// Set a variable
    #[arg(long, value_name = "NAME=VALUE")]
    env: Vec<String>,
    /// Set a variable from a file; its value is masked in the evidence and never published
    #[arg(long, value_name = "NAME=FILE")]
    secret: Vec<String>,
    /// End the agent after this long, such as 10m, and judge what exists [default: limits.timeout]
    #[arg(long, value_name = "DURATION", allow_hyphen_values = true)]
    timeout: Option<String>,
    /// End the agent after this many model tokens, and judge what exists
    #[arg(long, value_name = "N", allow_hyphen_values = true)]
    token_cap: Option<String>,
    /// Run an agent by its recipe: builtin, claude-code, codex, gemini-cli, opencode,
    /// mini-swe-agent, aider, jern, or your own [default: builtin, unless a command is given]
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// The agent's model
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// The command to run in the repository, in place of an agent
    #[arg(last = true)]
    command: Vec<String>,
}

impl Options {
    pub(super) fn into_request(self, shell: Option<Shell>) -> Result<Request> {
        let number = |text: String| {
            text.parse()
                .map_err(|_| bad_input(format!("--token-cap {text:?} is not a whole number")))
        };
        let timeout = |text: String| {
            parse_duration(&text).map_err(|why| bad_input(format!("--timeout {why}")))
        };
        if self.agent.is_none() && self.task.is_none() && self.command.is_empty() && shell.is_none()
        {
            return Err(bad_input(
                "give a --task for the built-in agent or another --agent, or give a command after \
                 `--`, as in `-- make test`",
            ));
        }
        let lock = |text: String| text.parse().map_err(|why| bad_input(format!("--lock {why}")));
        let mut fetch_allow = self.fetch_allow;
        git::repo_list::resolve(&mut fetch_allow, &std::env::current_dir().unwrap_or_default());
        Ok(Request {
            repo: self.repo,
            rev: self.rev,
            from: self.from,
            work_tree: WorkTree::Mention,
            task: self.task,
            branch: self.branch,
            baseline_digest: self.baseline_digest,
            policy_rev: self.policy_ref,
            read_only: Vec::new(),
            setup: self.setup,
            cache_keys: self.cache_key,
            image: self.image,
            lock: self.lock.map(lock).transpose()?,
            workdir: self.workdir,
            fetch_allow,
            with: other_repos(&self.with),
            start_services: self.start_service,
            artifacts: self.artifact,
            require_tests: self.require_tests,
            env: pairs(&self.env, "--env takes NAME=VALUE")?,
            record: self.record,
            secrets: secrets(&self.secret)?,
            timeout: self.timeout.map(timeout).transpose()?,
            token_cap: self.token_cap.map(number).transpose()?,
            agent: self.agent,
            model: self.model,
            command: self.command,
            shell,
        })
    }
}

/// A relative path becomes absolute, as a daemon needs it.
pub(super) fn other_repos(arguments: &[String]) -> Vec<OtherRepo> {
    let parse = |argument: &String| {
        let mut other = OtherRepo::from(argument.as_str());
        let here = std::env::current_dir().unwrap_or_default();
        git::repo_list::resolve(std::slice::from_mut(&mut other.repo), &here);
        other
    };
    arguments.iter().map(parse).collect()
}

pub(super) fn secrets(arguments: &[String]) -> Result<BTreeMap<String, String>> {
    let secret = |(name, file): (String, String)| {
        read_secret(&format!("--secret {name}=FILE"), Path::new(&file)).map(|value| (name, value))
    };
    pairs(arguments, "--secret takes NAME=FILE")?.into_iter().map(secret).collect()
}

/// The error does not quote the argument, which may be a secret put in the wrong place.
fn pairs(arguments: &[String], form: &str) -> Result<BTreeMap<String, String>> {
    let pair = |argument: &String| {
        argument.split_once('=').map(|(name, value)| (name.into(), value.into()))
    };
    arguments.iter().map(pair).collect::<Option<_>>().ok_or_else(|| bad_input(form))
}

pub(super) fn main(context: &Context, args: Args) -> anyhow::Result<ExitCode> {
    let json = args.json;
    conclude(&receipt(context, args, None), json)
}

/// Runs the attempt. One that cannot even begin has a receipt too.
pub(super) fn receipt(context: &Context, args: Args, shell: Option<Shell>) -> Receipt {
    attempt(context, args, shell).unwrap_or_else(|error| error.to_receipt(&attempt::new_id("att")))
}

/// Prints the receipt. The exit status is the outcome's, even if nobody reads it.
pub(super) fn conclude(receipt: &Receipt, json: bool) -> anyhow::Result<ExitCode> {
    if let Err(error) = print_receipt(receipt, json) {
        super::report(error);
    }
    Ok(receipt.outcome.unwrap_or(Outcome::Failed).exit_status().into())
}

fn attempt(context: &Context, args: Args, shell: Option<Shell>) -> Result<Receipt> {
    let mut request = args.options.into_request(shell)?;
    if args.uncommitted {
        request.work_tree = WorkTree::Take;
    }
    request.read_only = args.read_only.iter().map(|path| place(path)).collect::<Result<_>>()?;
    request.check()?;
    let mut needs = needs_of(&request)?;
    (needs.bounds.lists_work_trees, needs.bounds.reads_work_trees) = (true, args.uncommitted);
    carry_out(&context.runner(needs)?, Job::new(request))
}

/// What the monitor must allow for a request.
pub(super) fn needs_of(request: &Request) -> Result<Needs> {
    let mut needs = confining();
    needs.bounds.repositories = git::Origin::parse(&request.repo)?.folders();
    needs.bounds.repositories.extend(git::repo_list::folders(&request.fetch_allow));
    for other in &request.with {
        needs.bounds.repositories.extend(git::Origin::parse(&other.repo)?.folders());
    }
    needs.bounds.sources.named.clone_from(&request.read_only);
    needs.bounds.caller = invoking_user();
    Ok(needs)
}

/// Runs a job for the person at the terminal.
pub(super) fn carry_out(runner: &Runner, job: Job) -> Result<Receipt> {
    attempt::check_can_confine()?;
    let no_thread = |cause| attempt::Error::Failed(format!("cannot start a thread: {cause}"));
    let (cancel, screen) =
        (cancel_at_signal().map_err(no_thread)?, Screen::new().map_err(no_thread)?);
    runner.recover()?;
    let job = Job { caller: Some(actor()), user: invoking_user(), ..job };
    let receipt = runner.run(&job, &screen.control(cancel));
    // A request that named no commit concerns no repository, and leaves nothing behind.
    if receipt.outcome == Some(Outcome::Rejected) && receipt.base_commit.is_none() {
        let _ = runner.state().remove(&runner.state().attempt_dir(&job.id)?);
    }
    Ok(receipt)
}

/// An absolute path stays as it was typed, since that is where the sandbox shows it.
pub(super) fn place(path: &Path) -> Result<PathBuf> {
    let is_plain = path.is_absolute() && path.iter().all(|part| part != "..");
    let place = if is_plain { std::path::absolute(path) } else { path.canonicalize() };
    place.map_err(|cause| {
        bad_input(format!("cannot show the read-only path {}: {cause}", path.display()))
    })
}
