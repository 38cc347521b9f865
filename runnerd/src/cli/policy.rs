//! `runnerd policy`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use attempt::{Config, Documents, POLICY_FILES};
use git::{CommitId, FileRead, Origin, Preview, Watch};
use policy::{BASELINE_PATH, MAX_DOCUMENT_BYTES, Policy, RepoPath, Source};
use serde_json::json;

use super::terminal::{inert, print, print_json, table};
use super::{Context, DONE, invoking_user, review};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Show the rules in force, each with its layer; exit 2 on a mistake
    Check(Check),
    /// Print the edits to the policy that would have allowed what an attempt was denied
    Suggest { attempt: String },
}

#[derive(clap::Args)]
pub(super) struct Check {
    /// The repository [default: the current folder]
    #[arg(long, value_name = "PATH|URL")]
    repo: Option<String>,
    /// The commit to read [default: HEAD]
    #[arg(long = "ref", value_name = "REV")]
    rev: Option<String>,
    /// Check this file in place of the commit's baseline
    #[arg(long)]
    file: Option<PathBuf>,
    /// Show what the file would have denied in this past attempt
    #[arg(long, value_name = "ATTEMPT", requires = "file", conflicts_with_all = ["repo", "rev"])]
    against: Option<String>,
    #[arg(long)]
    json: bool,
}

pub(super) fn main(context: &Context, command: Command) -> Result<ExitCode> {
    match command {
        Command::Suggest { attempt } => review::suggest(context, &attempt),
        Command::Check(args) => check(context, &args).inspect_err(|error| {
            if args.json {
                let _ = print_json(&json!({ "error": format!("{error:#}") }));
            }
        }),
    }
}

/// A commit, read without root or a state directory.
pub(super) struct Commit {
    pub(super) origin: Origin,
    pub(super) id: CommitId,
    pub(super) files: Vec<FileRead>,
    pub(super) tracked: Vec<RepoPath>,
    pub(super) preview: Preview,
}

impl Commit {
    pub(super) fn read(config: &Config, repo: Option<&str>, rev: Option<&str>) -> Result<Self> {
        let (origin, watch) = (Origin::parse(repo.unwrap_or("."))?, Watch::default());
        let forge =
            forge::Forges::new(&config.forges, &config.network())?.find(&origin.location())?;
        let access = config.access(forge.as_ref(), invoking_user())?;
        let preview = Preview::open(&origin, rev.unwrap_or("HEAD"), &access, &watch)?;
        Ok(Self {
            id: preview.commit().clone(),
            files: preview.read_files(&POLICY_FILES, MAX_DOCUMENT_BYTES as u64, &watch)?,
            tracked: preview.tracked_paths(&watch)?,
            origin,
            preview,
        })
    }
}

fn check(context: &Context, args: &Check) -> Result<ExitCode> {
    if let (Some(file), Some(attempt)) = (&args.file, &args.against) {
        return review::against(context, file, attempt, args.json);
    }
    let config = context.config()?;
    let file = args.file.as_deref().map(Documents::read).transpose()?;
    let commit = match Commit::read(&config, args.repo.as_deref(), args.rev.as_deref()) {
        // A file can be checked where there is no repository.
        Err(_) if file.is_some() && args.repo.is_none() && args.rev.is_none() => None,
        commit => Some(commit?),
    };
    let mut files =
        commit.as_ref().map_or(vec![FileRead::Absent; 2], |commit| commit.files.clone());
    let mut notes = Vec::new();
    match (file, &commit) {
        (Some(bytes), _) => files[0] = FileRead::Bytes(bytes),
        (None, Some(commit)) if commit.origin.work_tree_differs(BASELINE_PATH, &files[0]) => notes.push(format!(
            "{BASELINE_PATH} in the work tree is not the commit's. Attempts use the commit's; check \
             the other with --file {BASELINE_PATH}"
        )),
        _ => {}
    }
    let name = args.file.as_ref().map_or(BASELINE_PATH.into(), |file| file.display().to_string());
    let policy = Documents::new(files)?.load_from(Path::new(&name), &config)?;
    let unmatched = commit.iter().flat_map(|commit| policy.unmatched(&commit.tracked));
    let rename = |warning: String| {
        warning.strip_prefix(BASELINE_PATH).map_or(warning.clone(), |rest| format!("{name}{rest}"))
    };
    let warnings: Vec<_> =
        policy.warnings().iter().cloned().chain(unmatched).map(rename).chain(notes).collect();
    let id = commit.map(|commit| commit.id);
    if args.json {
        let (digest, source, rules) = (policy.digest(), policy.source(), policy.rules());
        print_json(
            &json!({ "digest": digest, "source": source, "commit": id, "rules": rules, "warnings": warnings }),
        )?;
        return DONE;
    }
    let place = match (&args.file, policy.source(), id) {
        (Some(file), ..) => file.display().to_string(),
        (_, Source::Baseline, Some(id)) => format!("{BASELINE_PATH} at {:.12}", id.as_str()),
        _ => {
            "no baseline is committed, so the operator's profile applies; `runnerd init` writes one"
                .into()
        }
    };
    print(inert(&describe(&policy, &place, &warnings)))?;
    DONE
}

fn describe(policy: &Policy, place: &str, warnings: &[String]) -> String {
    let row = |rule: policy::RuleRow| {
        let agents = rule.agents.map_or("every agent".into(), |agents| agents.join(", "));
        [rule.layer.to_string(), rule.key.into(), agents, rule.value_text()]
    };
    let heading = ["LAYER", "RULE", "ENFORCED FOR", "VALUE"].map(String::from);
    let rows: Vec<_> = [heading].into_iter().chain(policy.rules().into_iter().map(row)).collect();
    let warnings: String = warnings.iter().map(|warning| format!("\nwarning: {warning}")).collect();
    let end = if warnings.is_empty() { "" } else { "\n" };
    format!("Policy  {place}\nDigest  {}\n\n{}{warnings}{end}", policy.digest(), table(&rows))
}
