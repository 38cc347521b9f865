//! The configuration, the files that it names, and the state directory. Nothing here dials, and no
//! token command runs: the write token is for a change that has passed the gate.

use std::ffi::OsString;
use std::fmt::Display;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use attempt::{Config, Documents, Needs, Runner, State};
use bytesize::ByteSize;
use forge::{ForgeConfig, Forges, Webhook};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;

use super::report::{Finding, Report, failure};
use crate::cli::{Context, reading};

/// Returns a runner if the configuration and its state directory can be used.
pub(super) fn check(context: &Context, report: &mut Report) -> Option<Runner> {
    let file = file(context);
    let loaded = context.config().and_then(|config| {
        Forges::new(&config.forges, &config.network())?;
        Ok(config)
    });
    let mut config = match loaded {
        Ok(config) => config,
        Err(error) => {
            report.add("configuration", failure(error, format!("correct {}", file.display())));
            return None;
        }
    };
    let absent = if file.exists() { "" } else { " is absent, so every default applies" };
    report.add("configuration", Finding::Ok(format!("{}{absent}", file.display())));
    named_files(&config, report);
    // What follows is about this host alone.
    config.fleet = None;

    let fix = "as root, set state_dir to a writable folder on ext4, XFS or Btrfs";
    let needs = Needs { confines: report.is_fit(), ..reading([&file.to_owned()]) };
    let runner = config
        .give_up_root(needs)
        .and_then(|()| Runner::open(config))
        .and_then(|runner| keys(runner.state()).map(|()| runner));
    let path = runner.as_ref().map(|runner| runner.state().path().display().to_string());
    report.add("state directory", path.map_or_else(|error| failure(error, fix), Finding::Ok));
    let runner = runner.ok()?;
    report.add("disk space", disk_space(&runner));
    for (step, why) in runner.gc_failures() {
        report.add(
            "gc",
            failure(
                format!("its last run failed at {step}: {why}"),
                "mend that, and run `runnerd gc`",
            ),
        );
    }
    Some(runner)
}

pub(super) fn file(context: &Context) -> &Path {
    context.config.as_deref().unwrap_or(Path::new(attempt::config::DEFAULT_PATH))
}

/// Opening them would make them, and that is the first attempt's business.
fn keys(state: &State) -> attempt::Result<()> {
    if state.path().join("keys").exists() { state.keys().map(drop) } else { Ok(()) }
}

fn finding<T>(result: Result<T, impl Display>, fine: impl Display, fix: impl Display) -> Finding {
    result.map_or_else(|error| failure(error, fix), |_| Finding::Ok(fine.to_string()))
}

fn named_files(config: &Config, report: &mut Report) {
    if let Some(profile) = &config.profile {
        let fix = format!("correct {}, or remove `profile`", profile.display());
        report.add("profile", finding(Documents::default().load(config), profile.display(), fix));
    }
    for path in &config.sandbox.read_only {
        let found = path.metadata().map_err(|cause| format!("{}: {cause}", path.display()));
        let fix = "create it, or take it out of sandbox.read_only";
        report.add("read-only path", finding(found, path.display(), fix));
    }
    config.secret_files().for_each(|path| report.add("secret file", secret(path)));
    let providers = config.gateway.providers().collect::<Vec<_>>().join(", ");
    if !providers.is_empty() {
        let fix = "put the provider's key, alone, in the table's key_file";
        report.add("gateway", finding(config.gateway.check_keys(), providers, fix));
    }
    for (name, table) in &config.upstreams {
        report.add(
            "upstream",
            finding(table.read(name), name, format!("correct [upstreams.{name}]")),
        );
    }
    for (host, forge) in &config.forges {
        let fix = format!("correct [forges.{host:?}]");
        report.add("forge", finding(token_sources(forge), host, fix));
    }
    if let Some(webhook) = &config.webhook {
        let fix = "correct [webhook]; `openssl rand -base64 32` makes a secret";
        let host = webhook.url.host_str().unwrap_or_default();
        report.add("webhook", finding(Webhook::new(webhook, &config.network()), host, fix));
    }
    if let Some((chain, key)) = config.api.tls_cert.as_deref().zip(config.api.tls_key.as_deref()) {
        let fix = "set api.tls_cert to a PEM chain, server first, and api.tls_key to its PEM key";
        let checked = api::check_certificate(chain, key);
        report.add("API certificate", finding(checked, chain.display(), fix));
    }
    if let Some(fleet) = &config.fleet {
        let fix = "copy the fleet's key from another host";
        report.add("fleet key", finding(fleet.data_key(), fleet.key_file.display(), fix));
    }
}

fn secret(path: &Path) -> Finding {
    let shown = path.display();
    match fs::File::open(path).and_then(|file| file.metadata()) {
        Err(cause) => failure(format!("{shown}: {cause}"), "create it, or correct its path"),
        Ok(file) if !file.is_file() || file.len() == 0 => {
            failure(format!("{shown} is empty or no file"), "write the secret into it")
        }
        Ok(file) if file.permissions().mode() & 0o004 != 0 => {
            Finding::Note(format!("every user may read {shown}; `chmod 600` it"))
        }
        Ok(_) => Finding::Ok(shown.to_string()),
    }
}

fn token_sources(forge: &ForgeConfig) -> Result<(), String> {
    forge.app.iter().try_for_each(|app| private_key(&app.key_file))?;
    let is_runnable = |path: PathBuf| {
        path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    };
    let search = std::env::var_os("PATH").unwrap_or_default();
    // Joining keeps an absolute path as it is.
    let is_found = |program: &OsString| {
        std::env::split_paths(&search).any(|folder| is_runnable(folder.join(program)))
    };
    match forge.token_commands().map(|command| command.program).find(|program| !is_found(program)) {
        Some(program) => Err(format!("the token command {} cannot be run", program.display())),
        None => Ok(()),
    }
}

fn private_key(path: &Path) -> Result<(), String> {
    let text = fs::read_to_string(path).map_err(|cause| format!("{}: {cause}", path.display()))?;
    PrivateKeyDer::from_pem_slice(text.trim_start_matches('\u{feff}').as_bytes())
        .map(drop)
        .map_err(|cause| format!("{} holds no PEM key: {cause}", path.display()))
}

fn disk_space(runner: &Runner) -> Finding {
    let limits = &runner.config().limits;
    let fix = "free some space, as with `runnerd gc`, or move state_dir to a larger disk";
    match runner.state().free_space().map(ByteSize) {
        Err(cause) => failure(format!("cannot measure it: {cause}"), fix),
        Ok(free) if free < limits.min_free_disk => failure(
            format!("{free} are free, below limits.min_free_disk, {}", limits.min_free_disk),
            fix,
        ),
        Ok(free) if free < limits.disk => Finding::Note(format!(
            "{free} are free, so one attempt could fill the disk within limits.disk, {}",
            limits.disk
        )),
        Ok(free) => Finding::Ok(format!("{free} free")),
    }
}
