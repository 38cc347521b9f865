//! The command line.

use std::num::{NonZeroU32, NonZeroU64};
use std::path::PathBuf;

use agent_runtime::Effort;
use clap::Subcommand;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub(crate) flags: Flags,
    /// Go on with a saved chat [default: the latest]
    #[arg(long, value_name = "ID")]
    pub(crate) resume: Option<Option<String>>,
    #[command(subcommand)]
    pub(crate) command: Option<Command>,
}

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// The model, as PROVIDER/MODEL or an alias
    #[arg(long, global = true)]
    pub(crate) model: Option<String>,
    /// Let an Anthropic model think for up to this many tokens
    #[arg(long, global = true, value_name = "TOKENS")]
    pub(crate) think: Option<NonZeroU32>,
    /// How hard another provider's model reasons: low, medium or high
    #[arg(long, global = true, value_name = "LEVEL")]
    pub(crate) effort: Option<Effort>,
    /// Approve all that the policy would ask about; its denials stand
    #[arg(long, global = true)]
    pub(crate) auto: bool,
    /// The most model calls
    #[arg(long, global = true, value_name = "CALLS")]
    pub(crate) budget: Option<NonZeroU64>,
    /// Rules from outside the checkout, which it can tighten and never weaken
    #[arg(long, global = true, value_name = "FILE")]
    pub(crate) policy_baseline: Option<PathBuf>,
    /// Trust the grants that have this digest; may be repeated
    #[arg(long, global = true, value_name = "SHA256", value_parser = digest)]
    pub(crate) policy_trust: Vec<String>,
    /// The agent's package [default: the built-in one]
    #[arg(long, global = true, value_name = "DIR")]
    pub(crate) agent: Option<PathBuf>,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Carry out one task, and print its receipt
    Run(Run),
    /// Show what a run did, from its trace
    Receipt(Receipt),
    /// Run a trace again offline, and show where the agent now does something else
    Replay {
        trace: PathBuf,
        /// Kernel source in place of .jern/policy.ikr, or JSON in place of the baseline
        #[arg(long, value_name = "FILE")]
        policy: Option<PathBuf>,
    },
    /// Keep recorded sessions in the repository, and check the agent against them
    #[command(subcommand)]
    Golden(Golden),
    /// Run a package's tests, with the model answered from fixtures
    Test {
        /// The package [default: that of --agent]
        #[arg(value_name = "DIR")]
        package: Option<PathBuf>,
        /// Call the model, and write the fixtures anew
        #[arg(long)]
        record: bool,
    },
    /// Serve the chat as a page on 127.0.0.1
    Ui {
        /// [default: a free one]
        #[arg(long)]
        port: Option<u16>,
    },
    /// Show every rule in force, and where it comes from
    Policy {
        /// Print the rules as Kernel source
        #[arg(long)]
        show_compiled: bool,
        #[command(subcommand)]
        command: Option<PolicyCommand>,
    },
    /// Start the configured MCP servers, and list their tools
    Mcp,
    /// Take back the agent's latest edit
    Undo,
    /// Copy the default agent's source and tests into agents/default
    Eject,
    /// Evaluate Kernel at a prompt, in the agent's environment and under its policy
    Repl,
    /// Evaluate a Kernel file, in the agent's environment and under its policy
    Script { file: PathBuf },
}

#[derive(Subcommand)]
pub(crate) enum Golden {
    /// Carry out a task, and keep its trace in .jern/golden
    Record {
        task: String,
        /// The session's name [default: the task's first words]
        #[arg(long, value_name = "NAME")]
        slug: Option<String>,
        /// The same as --auto
        #[arg(long)]
        yes: bool,
    },
    /// Replay each session under today's source and policy, and check its assertions
    Check {
        /// Only the sessions whose name has this text
        #[arg(long, value_name = "SLUG")]
        filter: Option<String>,
        /// Print Markdown, for a pull request
        #[arg(long)]
        md: bool,
    },
    /// List the sessions
    List,
}

#[derive(Subcommand)]
pub(crate) enum PolicyCommand {
    /// Write a first .jern/policy.ikr
    Init,
}

#[derive(clap::Args)]
pub(crate) struct Run {
    /// What to do
    #[arg(required_unless_present = "task_file", conflicts_with = "task_file")]
    pub(crate) task: Option<String>,
    /// The same as --auto
    #[arg(long)]
    pub(crate) yes: bool,
    /// Read the task from a file
    #[arg(long, value_name = "FILE", hide = true)]
    pub(crate) task_file: Option<PathBuf>,
    /// The runner's folder, inside an attempt
    #[arg(long, value_name = "DIR", hide = true)]
    pub(crate) attempt: Option<PathBuf>,
}

#[derive(clap::Args)]
pub(crate) struct Receipt {
    /// Traces [default: the workspace's newest]
    #[arg(value_name = "TRACE")]
    pub(crate) traces: Vec<PathBuf>,
    /// Print Markdown, for a pull request
    #[arg(long, conflicts_with = "json")]
    pub(crate) md: bool,
    /// Print JSON
    #[arg(long)]
    pub(crate) json: bool,
}

fn digest(written: &str) -> Result<String, String> {
    let lowercase = written.trim().to_ascii_lowercase();
    let digits = lowercase.strip_prefix("sha256:").unwrap_or(&lowercase);
    match digits.len() == 64 && digits.bytes().all(|digit| digit.is_ascii_hexdigit()) {
        true => Ok(digits.into()),
        false => Err("write 64 hex digits, as `runnerd agent policy` prints them".into()),
    }
}
