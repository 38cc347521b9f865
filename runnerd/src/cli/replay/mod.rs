//! `runnerd replay`.

mod report;

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::sync::Arc;

use anyhow::{Context as _, Result};
use attempt::{Documents, Job, Needs, Recorded, Request};
use evidence::{Outcome, terminal_line};
use serde::{Deserialize, Serialize};

use self::report::Report;
use super::terminal::{inert, print, print_json};
use super::{Context, DONE, bad_input, run};

#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 the same change and verdict, 1 not the same, 2 bad input.")]
pub(super) struct Args {
    /// A recorded attempt, or a folder that `runnerd export` wrote of one
    #[arg(value_name = "ATTEMPT|DIR")]
    attempt: String,
    /// Use this baseline in place of the commit's
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// The commit to start from [default: the recorded one]
    #[arg(long = "ref", value_name = "REV")]
    rev: Option<String>,
    /// Run on a stored image [default: the attempt's; for a folder, as `run` would]
    #[arg(long, value_name = "NAME")]
    image: Option<String>,
    /// The repository [default: the attempt's; for a folder, the current one]
    #[arg(long, value_name = "PATH|URL")]
    repo: Option<String>,
    /// Show a host path in the sandbox, read-only, beside the attempt's own
    #[arg(long, value_name = "PATH")]
    read_only: Vec<PathBuf>,
    /// Show another repository at /repos/NAME [default: the attempt's; for a folder, none]
    #[arg(long, value_name = "REPO[@REV]")]
    with: Vec<String>,
    /// Set a variable from a file; no secret is recorded
    #[arg(long, value_name = "NAME=FILE")]
    secret: Vec<String>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    /// Only print what the attempt names on this host
    #[arg(long, hide = true)]
    print_paths: bool,
}

/// What an attempt names that the monitor must allow.
#[derive(Default, Serialize, Deserialize)]
struct Paths {
    attempt: String,
    repo: Option<String>,
    read_only: Vec<String>,
    fetch_allow: Vec<String>,
    with: Vec<String>,
}

pub(super) fn main(context: &Context, args: Args) -> Result<ExitCode> {
    if args.print_paths {
        let Recorded { receipt, started, .. } =
            context.runner(Needs::default())?.recorded(&args.attempt)?;
        let (read_only, fetch_allow) = (started.read_only, started.fetch_allow);
        print_json(&Paths {
            attempt: receipt.attempt,
            repo: receipt.repo,
            read_only,
            fetch_allow,
            with: started.with,
        })?;
        return DONE;
    }
    let is_bundle =
        args.attempt.contains('/') || Path::new(&args.attempt).join("receipt.json").exists();
    if is_bundle && !Path::new(&args.attempt).is_dir() {
        return Err(bad_input(format!("there is no folder {}", args.attempt)).into());
    }
    let bundle = is_bundle.then(|| run::place(Path::new(&args.attempt))).transpose()?;
    let paths = match &bundle {
        Some(_) => Paths::default(),
        None => match paths_of(context, &args.attempt)? {
            Ok(paths) => paths,
            Err(status) => return Ok(status),
        },
    };
    let read_only =
        paths.read_only.iter().map(Path::new).chain(args.read_only.iter().map(AsRef::as_ref));
    let given = Request {
        repo: args.repo.or(paths.repo).unwrap_or(".".into()),
        rev: args.rev,
        image: args.image,
        read_only: read_only.map(run::place).collect::<Result<_, _>>()?,
        fetch_allow: paths.fetch_allow,
        with: run::other_repos(if args.with.is_empty() { &paths.with } else { &args.with }),
        secrets: run::secrets(&args.secret)?,
        ..Request::default()
    };
    let baseline =
        args.policy.map(|file| Documents::read(&file).map(|bytes| (file, bytes))).transpose()?;
    let mut needs = run::needs_of(&given)?;
    needs.bounds.files.extend(bundle.clone().map(Into::into));
    let runner = context.runner(needs)?;
    let mut recorded = match &bundle {
        Some(folder) => Recorded::in_bundle(folder, runner.config())?,
        None => runner.recorded(&paths.attempt)?,
    };
    let (request, replay) = recorded.replay(given, baseline, runner.config())?;
    request.check()?;
    let receipt =
        run::carry_out(&runner, Job { replay: Some(Arc::new(replay)), ..Job::new(request) })?;
    if receipt.ended.is_none() {
        let why = receipt.error.unwrap_or_default();
        return Err(match receipt.outcome {
            Some(Outcome::Rejected) if why.contains("names no commit") && is_bundle => {
                bad_input(format!("{why}; a shallow clone may lack it, so fetch it or give --ref"))
                    .into()
            }
            Some(Outcome::Rejected) => bad_input(why).into(),
            _ => {
                anyhow::anyhow!("the replay {} failed before its agent ran: {why}", receipt.attempt)
            }
        });
    }
    let report = Report::new(&recorded, &runner.recorded(&receipt.attempt)?);
    match args.json {
        true => print(evidence::terminal_json(&serde_json::to_string_pretty(&report)?) + "\n")?,
        false => print(inert(&report.to_text()))?,
    }
    Ok(if report.same { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// The monitor's bounds are fixed before root is given up, and root reads no evidence. So another
/// process reads it first. If that one fails, it has said why, and its status is the error.
fn paths_of(context: &Context, attempt: &str) -> Result<Result<Paths, ExitCode>> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(context.config.iter().flat_map(|file| [Path::new("--config"), file]));
    command.args(["replay", "--print-paths", "--", attempt]).stderr(Stdio::inherit());
    let ran =
        command.output().with_context(|| format!("cannot read {}", terminal_line(attempt)))?;
    Ok(match ran.status.code() {
        Some(0) => Ok(serde_json::from_slice(&ran.stdout)?),
        status => Err(if status == Some(2) { 2.into() } else { ExitCode::FAILURE }),
    })
}
