//! `runnerd image`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use attempt::Needs;
use bytesize::ByteSize;
use images::{Credentials, Progress, PullOptions, Stored};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::json;

use super::terminal::{inert, print, print_json, table};
use super::{Context, DONE, bad_input, confining, read_secret, reading};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Add the image in an OCI layout or a docker archive
    Import {
        /// A folder or a tar file
        path: PathBuf,
        /// The name for --image [default: the file's name, up to its first dot]
        #[arg(long)]
        name: Option<String>,
    },
    /// Add an image from a registry
    Pull {
        /// Such as registry.example.com/acme/builder:1
        reference: String,
        /// The name for --image [default: the reference]
        #[arg(long)]
        name: Option<String>,
        #[arg(long, requires = "password_file")]
        username: Option<String>,
        #[arg(long, value_name = "FILE", requires = "username")]
        password_file: Option<PathBuf>,
        /// Speak to the registry without TLS
        #[arg(long)]
        plain_http: bool,
    },
    /// List the stored images
    List {
        #[arg(long)]
        json: bool,
    },
    /// Remove an image
    Rm { name: String },
}

pub(super) fn main(context: &Context, command: Command) -> Result<ExitCode> {
    let store = || context.runner(Needs::default())?.state().images();
    match command {
        Command::Import { path, name } => {
            let stem = path.file_prefix().map(|stem| stem.to_string_lossy().into_owned());
            let name =
                name.or(stem).ok_or_else(|| bad_input("give the image a name with --name"))?;
            let store =
                context.runner(Needs { confines: true, ..reading([&path]) })?.images_to_add_to()?;
            add(|report| store.import(&path, &name, report))?;
        }
        Command::Pull { reference, name, username, password_file, plain_http } => {
            let password =
                password_file.map(|file| read_secret("--password-file", &file)).transpose()?;
            let credentials = username
                .zip(password)
                .map(|(username, password)| Credentials { username, password });
            let runner = context.runner(confining())?;
            let network = runner.config().network();
            let options = PullOptions {
                credentials,
                plain_http,
                ca_file: network.ca_file,
                proxy: network.proxy,
                ..PullOptions::default()
            };
            let store = runner.images_to_add_to()?;
            add(|report| store.pull(&reference, name.as_deref(), &options, report))?;
        }
        Command::List { json } => list(&store()?.list()?, json)?,
        Command::Rm { name } => {
            store()?.remove(&name)?;
            print(inert(&format!("Removed {name}\n")))?;
        }
    }
    DONE
}

fn add(work: impl FnOnce(&mut dyn FnMut(Progress)) -> images::Result<Stored>) -> Result<()> {
    let style = ProgressStyle::with_template("{msg:28} {wide_bar} {bytes}/{total_bytes}")?;
    let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
    let stored = work(&mut |Progress { step, done, total }| {
        bar.set_message(step.to_string());
        bar.set_length(total);
        bar.set_position(done);
    });
    drop(bar);
    let Stored { name, digest, bytes, .. } = stored?;
    Ok(print(inert(&format!(
        "Stored {name} ({digest}, {})\nUse it with: runnerd run --image {name}\n",
        ByteSize(bytes)
    )))?)
}

fn list(images: &[Stored], json: bool) -> Result<()> {
    let used = |image: &Stored| humantime::format_rfc3339_seconds(image.last_used).to_string();
    if json {
        let object = |image: &Stored| json!({ "name": image.name, "digest": image.digest, "bytes": image.bytes, "last_used": used(image) });
        return print_json(&images.iter().map(object).collect::<Vec<_>>());
    }
    let row = |image: &Stored| {
        [image.name.clone(), image.digest.clone(), ByteSize(image.bytes).to_string(), used(image)]
    };
    let heading = ["NAME", "DIGEST", "SIZE", "LAST USED"].map(String::from);
    Ok(print(table(&[heading].into_iter().chain(images.iter().map(row)).collect::<Vec<_>>()))?)
}
