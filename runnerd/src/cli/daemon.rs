//! `runnerd serve`, its clients, its tokens and its fleet.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use api::{Client, FleetView, Submission};
use attempt::Needs;
use evidence::Receipt;
use git::{Origin, repo_list};
use serde_json::{Value, json};
use store::Role;

use super::terminal::{print, print_json, table};
use super::{Context, DONE, actor, bad_input, reading, run};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub(super) enum Command {
    /// Serve the HTTP API, and run the attempts that it accepts
    Serve {
        /// Only print what the configuration names, for the monitor
        #[arg(long, hide = true)]
        print_bounds: bool,
    },
    /// Queue an attempt with the daemon, and print its id
    Submit(Box<Submit>),
    /// Cancel one of the daemon's attempts
    Cancel {
        attempt: String,
        #[arg(long)]
        json: bool,
    },
    /// Stop the daemon once its running attempts have finished; queued ones stay queued
    Drain {
        /// Return at once, while the daemon drains
        #[arg(long)]
        no_wait: bool,
    },
    /// Manage the bearer tokens of the API and the console
    #[command(subcommand)]
    Token(Token),
    /// Look at the fleet, or move this host's state into it
    #[command(subcommand)]
    Fleet(Fleet),
}

#[derive(clap::Args)]
pub(super) struct Submit {
    #[command(flatten)]
    options: run::Options,
    /// Start a session, and print its id too
    #[arg(long)]
    session: bool,
    /// Send --task to this session as its next message
    #[arg(long, value_name = "SESSION", requires = "task")]
    #[arg(conflicts_with_all = ["repo", "rev", "branch", "baseline_digest", "policy_ref", "setup", "cache_key", "image",
        "lock", "workdir", "fetch_allow", "with",
        "start_service", "artifact", "require_tests", "env", "secret", "timeout", "token_cap", "agent", "model", "command", "session", "label"])]
    to: Option<String>,
    /// Run only on a host of the fleet that has this label
    #[arg(long, value_name = "NAME")]
    label: Vec<String>,
    /// Repeating a command with the same key gives the same attempt
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<String>,
    /// Wait for the receipt, and exit as `run` does
    #[arg(long)]
    wait: bool,
    #[arg(long)]
    json: bool,
}

#[derive(clap::Subcommand)]
pub(super) enum Token {
    /// Make a token and print it; it cannot be shown again
    Create {
        name: String,
        /// dispatch, review, maintain or admin
        #[arg(long)]
        role: Role,
        /// Limit it to this repository, or to those beneath it; may be repeated
        #[arg(long, value_name = "PATH|URL")]
        repo: Vec<String>,
        /// Make it useless after this long, such as 30d
        #[arg(long, value_name = "DURATION", value_parser = attempt::config::parse_duration)]
        expires_in: Option<Duration>,
        #[arg(long)]
        json: bool,
    },
    /// List the tokens' names, roles and limits
    List {
        #[arg(long)]
        json: bool,
    },
    /// Make a token useless, at once
    Revoke { name: String },
}

#[derive(clap::Subcommand)]
pub(super) enum Fleet {
    /// Show the hosts, their versions and load, and the queue's depth
    Status {
        #[arg(long)]
        json: bool,
    },
    /// Print every host's public keys, for `verify --key`
    Keys,
    /// Move this host's queue, sessions, evidence, memory, claims and tokens into the fleet
    Move {
        #[arg(long)]
        json: bool,
    },
}

pub(super) fn main(context: &Context, command: Command) -> Result<ExitCode> {
    let client = || Client::new(&context.config()?.api.socket);
    match command {
        Command::Serve { print_bounds: false } => serve(context)?,
        Command::Serve { print_bounds: true } => {
            print_json(&context.config()?.bounds(Needs::default())?)?
        }
        Command::Submit(args) => return submit(&client()?, *args),
        Command::Cancel { attempt, json } => {
            let answer = client()?.post(
                &format!("/v1/attempts/{}/cancel", id(&attempt)?),
                &json!({}),
                None,
            )?;
            let attempt = answer["attempt"].as_str().unwrap_or(&attempt);
            match (json, answer["state"] == "finished", answer["cancel_requested"] == true) {
                (true, ..) => print_json(&answer)?,
                (_, true, true) => print(format!("Cancelled {attempt}.\n"))?,
                (_, true, false) => print(format!("{attempt} had finished already.\n"))?,
                _ => print(format!("Stopping {attempt}.\n"))?,
            }
        }
        Command::Drain { no_wait } => drain(&client()?, no_wait)?,
        Command::Token(command) => token(context, command)?,
        Command::Fleet(command) => fleet(context, command)?,
    }
    DONE
}

fn serve(context: &Context) -> Result<()> {
    let logs = tracing_subscriber::fmt()
        .json()
        .flatten_event(true)
        .with_span_list(false)
        .with_writer(std::io::stderr);
    let logs = tracing::Dispatch::new(logs.with_max_level(tracing::Level::INFO).finish());
    tracing::dispatcher::set_global_default(logs.clone())?;
    if let Err(error) = api::connect_to_systemd() {
        tracing::warn!(%error, "cannot reach NOTIFY_SOCKET");
    }
    let file = context.config.as_deref().map(std::path::absolute).transpose()?;
    let path = file.clone().unwrap_or(attempt::config::DEFAULT_PATH.into());
    let mut needs = Needs { listens: true, confines: true, ..reading([&path]) };
    let named = file.iter().flat_map(|file| ["--config".into(), file.into()]);
    let arguments = named.chain(["serve".into(), "--print-bounds".into()]).collect();
    // A pipe would be empty the second time.
    needs.bounds.reload = (path.is_file() || !path.exists()).then_some((path, arguments));
    // This thread has a default of its own, for warnings on a terminal.
    Ok(tracing::dispatcher::with_default(&logs, || api::serve(context.runner(needs)?, file))?)
}

fn submit(client: &Client, args: Submit) -> Result<ExitCode> {
    let (path, body) = match &args.to {
        Some(session) => {
            let mut message = json!({ "text": args.options.task });
            // A daemon of an earlier release refuses the key, even with null.
            if let Some(from) = args.options.from {
                message["from"] = from.into();
            }
            (format!("/v1/sessions/{}/messages", id(session)?), message)
        }
        None => {
            let mut submission = Submission::from(args.options.into_request(None)?);
            let origin = Origin::parse(&submission.repo)?;
            if origin.local_path().is_some() {
                submission.repo = origin.location();
            }
            submission.labels = args.label;
            (if args.session { "/v1/sessions" } else { "/v1/attempts" }.into(), json!(submission))
        }
    };
    let accepted = client.post(&path, &body, args.idempotency_key.as_deref())?;
    let attempt = accepted["attempt"].as_str().unwrap_or_default();
    let ids = match accepted["session"].as_str().filter(|_| args.session) {
        Some(session) => format!("{attempt} {session}\n"),
        None => format!("{attempt}\n"),
    };
    match (args.wait, args.json) {
        (false, true) => print_json(&accepted).and(DONE),
        (false, false) => print(ids).map_err(Into::into).and(DONE),
        (true, json) => {
            eprint!("{ids}");
            run::conclude(&receipt(client, attempt)?, json)
        }
    }
}

fn receipt(client: &Client, attempt: &str) -> Result<Receipt> {
    loop {
        let mut answer = client.get(&format!("/v1/attempts/{attempt}?wait=30"))?;
        match answer["receipt"].take() {
            _ if answer["state"] != "finished" => {}
            Value::Null => anyhow::bail!(
                "attempt {attempt} has no evidence: {}",
                answer["error"].as_str().unwrap_or("it was removed")
            ),
            receipt => return Ok(serde_json::from_value(receipt)?),
        }
    }
}

fn drain(client: &Client, no_wait: bool) -> Result<()> {
    let running = client.post("/v1/drain", &json!({}), None)?["running"].take();
    print(format!("Draining. Attempts still running: {running}.\n"))?;
    if no_wait {
        return Ok(());
    }
    while client.is_up() {
        std::thread::sleep(Duration::from_millis(100));
    }
    Ok(print("The daemon has stopped.\n")?)
}

fn token(context: &Context, mut command: Token) -> Result<()> {
    if let Token::Create { repo, .. } = &mut command {
        repo_list::resolve(repo, &std::env::current_dir()?);
        repo_list::check("--repo", repo)?;
        // An attempt's repository is stored by its real path.
        for folder in repo.iter_mut().filter(|entry| entry.starts_with('/')) {
            *folder = monitor_client::without_links(folder.as_ref()).display().to_string();
        }
    }
    let runner = context.runner(Needs::default())?;
    let store = runner.store()?;
    match command {
        Token::Create { name, role, repo: repos, expires_in, json } => {
            let mut token = store::Token { repos, ..store::Token::new(&name, role) };
            let expires = expires_in.map(|life| token.created.checked_add(life)).transpose();
            token.expires = expires.map_err(|_| bad_input("--expires-in is too long"))?;
            let mut shown = json!(token);
            let secret = store.api_tokens().create(token, &actor())?;
            shown["token"] = secret.clone().into();
            if json { print_json(&shown) } else { Ok(print(secret + "\n")?) }
        }
        Token::List { json: true } => print_json(&store.api_tokens().list()?),
        Token::List { json: false } => {
            let rows = store.api_tokens().list()?.into_iter().map(|token| {
                let expires = token.expires.map_or("never".into(), |end| format!("{end:.0}"));
                let repos =
                    if token.repos.is_empty() { "all".into() } else { token.repos.join(" ") };
                [
                    token.name,
                    token.role.to_string(),
                    format!("{:.0}", token.created),
                    expires,
                    repos,
                ]
            });
            Ok(print(table(
                &[["NAME", "ROLE", "CREATED", "EXPIRES", "REPOSITORIES"].map(Into::into)]
                    .into_iter()
                    .chain(rows)
                    .collect::<Vec<_>>(),
            ))?)
        }
        Token::Revoke { name } => Ok(store.api_tokens().revoke(&name, &actor())?),
    }
}

fn fleet(context: &Context, command: Fleet) -> Result<()> {
    let runner = context.runner(Needs::default())?;
    if runner.config().fleet.is_none() {
        return Err(bad_input("this host is in no fleet; add [fleet] to the configuration").into());
    }
    let store = runner.store()?;
    match command {
        Fleet::Status { json: true } => print_json(&FleetView::from(store.fleet_status()?)),
        Fleet::Status { json: false } => {
            let FleetView { queue_depth, running, hosts } = store.fleet_status()?.into();
            let mut rows =
                vec![["HOST", "STATE", "VERSION", "LOAD", "LABELS", "LAST SEEN"].map(String::from)];
            rows.extend(hosts.into_iter().map(|host| {
                let (load, seen) =
                    (format!("{}/{}", host.running, host.slots), format!("{:.0}", host.seen_at));
                [host.name, host.state.to_string(), host.version, load, host.labels.join(","), seen]
            }));
            Ok(print(format!(
                "{}\nQueue depth: {queue_depth}. Running: {running}.\n",
                table(&rows)
            ))?)
        }
        Fleet::Keys => Ok(print(store.fleet_keys()?)?),
        Fleet::Move { json } => match api::move_to_fleet(&runner, &actor())? {
            moved if json => print_json(&moved),
            store::Moved { repos, tokens, sessions, attempts, queued } => Ok(print(format!(
                "Moved into the fleet:\n  Attempts: {attempts}, of which queued: {queued}\n  Sessions: {sessions}\n  \
                 Repositories with memory or claims: {repos}\n  Tokens: {tokens}\n"
            ))?),
        },
    }
}

/// An id goes into a URL's path.
pub(super) fn id(text: &str) -> attempt::Result<&str> {
    let is_plain = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    is_plain
        .then_some(text)
        .ok_or_else(|| bad_input(format!("{text:?} is not an id, such as `runnerd submit` prints")))
}
