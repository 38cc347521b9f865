//! Connecting, and making the streams that are missing.

use std::time::Duration;

use async_nats::{ConnectOptions, ServerAddr, jetstream};
use serde_json::{Value, json};

use super::link::{Answer, Failure, Link, REQUEST_TIMEOUT};
use super::locks::Locks;
use super::{Nats, Stream};
use crate::backend::Table;
use crate::config::read_text;
use crate::error::{Error, Result, invalid, storage};

/// Three of these pass before a silent connection is given up for another.
const PING_INTERVAL: Duration = Duration::from_secs(2);
/// Longer than a write can be in flight.
const DUPLICATE_WINDOW: Duration = Duration::from_secs(60);
const KEY_CHECK: &str = "key-check";

impl Nats {
    pub(super) fn connect(&self) -> Result<Link> {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("nats")
            .enable_all()
            .build();
        let runtime = runtime.map_err(|cause| storage("start a thread for NATS", cause))?;
        let (options, servers) = self.options()?;
        let client =
            runtime.block_on(options.connect(servers)).map_err(|cause| Error::Unavailable {
                action: "connect".into(),
                cause: format!(
                    "{cause}; check the servers, credentials and certificates under [fleet]"
                ),
            })?;
        let builder = jetstream::ContextBuilder::new().timeout(REQUEST_TIMEOUT);
        let jetstream = runtime.block_on(async { builder.build(client.clone()) });
        let locks = (self.config.replicas > 1).then(|| Locks::new(&self.config.name));
        let link = Link { client, jetstream, locks, runtime: Some(runtime) };
        for stream in self.streams() {
            let action = format!(
                "open the stream {} with fleet.replicas = {}",
                stream["name"], self.config.replicas
            );
            link.persist(&action, async |link| ensure(link, &stream).await)?;
        }
        if let Some(locks) = &link.locks {
            // It is tried once, since a host must start while that stream's one server is down.
            let once = async |link: &Link| Ok(ensure(link, &locks.stream()).await);
            if let Err(Failure { cause, .. }) = link.persist("open the stream of locks", once)? {
                tracing::warn!(cause, "cannot open the stream of locks");
            }
        }
        self.check_key(&link)?;
        Ok(link)
    }

    fn options(&self) -> Result<(ConnectOptions, Vec<ServerAddr>)> {
        let config = &self.config;
        let servers = config.server_addresses()?;
        let mut options = ConnectOptions::new()
            .name("runnerd")
            .ping_interval(PING_INTERVAL)
            .connection_timeout(REQUEST_TIMEOUT)
            .max_reconnects(None)
            .require_tls(
                config.tls_ca.is_some()
                    || config.tls_cert.is_some()
                    || config.servers.iter().any(|url| url.starts_with("tls:")),
            );
        if let Some(path) = &config.credentials_file {
            let wrong = |cause| {
                Error::Invalid(format!("fleet.credentials_file {}: {cause}", path.display()))
            };
            options = options
                .credentials(&(read_text("fleet.credentials_file", path)? + "\n"))
                .map_err(wrong)?;
        }
        if let (Some(user), Some(path)) = (&config.user, &config.password_file) {
            options =
                options.user_and_password(user.clone(), read_text("fleet.password_file", path)?);
        }
        if config.tls_ca.is_some() || config.tls_cert.is_some() {
            options =
                options.tls_client_config(super::tls::client(config).map_err(Error::Invalid)?);
        }
        Ok((options, servers))
    }

    /// Buckets are laid out as NATS's own clients do, except that messages may be deleted.
    fn streams(&self) -> Vec<Value> {
        let stream = |Stream { stream, subject }, retention: &str, per_subject: i64| {
            json!({
                "name": stream,
                "subjects": [format!("{subject}.>")],
                "retention": retention,
                "storage": "file",
                "discard": "new",
                "duplicate_window": DUPLICATE_WINDOW.as_nanos() as u64,
                "num_replicas": self.config.replicas,
                "max_msgs_per_subject": per_subject,
                "allow_rollup_hdrs": retention == "limits",
            })
        };
        let buckets = Table::ALL.iter().map(|&table| stream(self.bucket(table), "limits", 1));
        buckets
            .chain([stream(self.objects(), "limits", -1), stream(self.queue(), "workqueue", -1)])
            .collect()
    }

    /// A host with another key would write what no other host can read.
    fn check_key(&self, link: &Link) -> Result<()> {
        let (settings, ours) = (self.bucket(Table::Settings), self.key.seal(KEY_CHECK, b"")?);
        let first = link.persist("check the fleet's key", async |link| {
            if let Some((first, _)) = link.last(&settings, KEY_CHECK).await? {
                return Ok(first);
            }
            let written = link.write(&settings, KEY_CHECK, &ours, None).await?;
            written
                .then(|| ours.clone())
                .ok_or_else(|| Failure::transient("another host came first"))
        })?;
        match self.key.open(KEY_CHECK, &first) {
            Ok(_) => Ok(()),
            Err(_) => invalid(format!(
                "fleet.key_file {} is not this fleet's key; copy the file from another host",
                self.config.key_file.display()
            )),
        }
    }
}

async fn ensure(link: &Link, stream: &Value) -> Answer<()> {
    let name = stream["name"].as_str().unwrap_or_default();
    match link.api(&format!("STREAM.INFO.{name}"), json!({})).await {
        Err(Failure { code: Some(jetstream::ErrorCode::STREAM_NOT_FOUND), .. }) => {
            let made = link.api(&format!("STREAM.CREATE.{name}"), stream.clone()).await;
            // A cluster that is still starting has too few peers, and two hosts may race.
            let no_cluster = Some(jetstream::ErrorCode::STREAM_REPLICAS_NOT_SUPPORTED);
            made.map(drop)
                .map_err(|error| Failure { is_transient: error.code != no_cluster, ..error })
        }
        found => found.map(drop),
    }
}
