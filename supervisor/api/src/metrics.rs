//! What `/metrics` shows. Counters are this daemon's, since it started, and come from receipts.

use evidence::{Outcome, Receipt};
use jiff::Timestamp;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};
use store::{Attempt, Store};

type Counters<const N: usize> = Family<[(&'static str, String); N], Counter>;

pub(crate) struct Metrics {
    registry: Registry,
    queue_depth: Gauge,
    running: Gauge,
    slots: Gauge,
    draining: Gauge,
    store_up: Gauge,
    webhooks_pending: Gauge,
    attempts: Counters<1>,
    connections: Counters<1>,
    tokens: Counters<1>,
    webhooks: Counters<1>,
    requests: Counters<2>,
    waited: Histogram,
    took: Histogram,
    pub(crate) leases_lost: Counter,
    pub(crate) gc_failing_steps: Gauge,
    pub(crate) config_is_current: Gauge,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        let mut registry = Registry::with_prefix("runnerd");
        let all = &mut registry;
        let metrics = Self {
            queue_depth: add(all, "queue_depth", "Attempts waiting, in the whole fleet"),
            running: add(all, "attempts_running", "Attempts running on this host"),
            slots: add(all, "attempt_slots", "Attempts that this host runs at once"),
            draining: add(all, "draining", "Whether this host is draining"),
            store_up: add(all, "store_up", "Whether the store answered this scrape"),
            webhooks_pending: add(all, "webhooks_pending", "Webhooks not yet delivered"),
            attempts: add(all, "attempts", "Attempts finished, by outcome"),
            connections: add(all, "egress", "Connections of finished attempts, by decision"),
            tokens: add(all, "model_tokens", "Model tokens of finished attempts"),
            webhooks: add(all, "webhook_tries", "Tries to deliver a webhook, by result"),
            requests: add(all, "http_requests", "API requests, by route and status"),
            waited: seconds(
                all,
                "queue_wait_seconds",
                "From acceptance to the start of the last try",
            ),
            took: seconds(all, "attempt_duration_seconds", "From that start to the result"),
            leases_lost: add(all, "leases_lost", "Attempts that this host had to give up"),
            gc_failing_steps: add(
                all,
                "gc_failing_steps",
                "Steps that failed in the last collection",
            ),
            config_is_current: add(all, "config_reload_ok", "Whether the last reload was taken"),
            registry,
        };
        metrics.config_is_current.set(1);
        for outcome in Outcome::ALL {
            count(&metrics.attempts, "outcome", outcome.as_str(), 0);
        }
        metrics
    }

    pub(crate) fn finished(&self, attempt: &Attempt, receipt: &Receipt) {
        let (network, model) = (&receipt.network, &receipt.model);
        count(&self.attempts, "outcome", receipt.outcome.unwrap_or(Outcome::Failed).as_str(), 1);
        for host in &network.allowed {
            count(&self.connections, "decision", "allow", host.connections);
        }
        for host in &network.denied {
            count(&self.connections, "decision", "deny", host.count);
        }
        count(&self.tokens, "direction", "input", model.input_tokens);
        count(&self.tokens, "direction", "output", model.output_tokens);
        let seconds =
            |from: Timestamp, to: Timestamp| to.duration_since(from).as_secs_f64().max(0.0);
        if let (Some(started), Some(finished)) = (attempt.started, attempt.finished) {
            self.waited.observe(seconds(attempt.accepted, started));
            self.took.observe(seconds(started, finished));
        }
    }

    pub(crate) fn webhook(&self, result: &str) {
        count(&self.webhooks, "result", result, 1);
    }

    /// `route` is a pattern, never a caller's text.
    pub(crate) fn request(&self, route: &str, status: u16) {
        self.requests
            .get_or_create(&[("route", route.to_owned()), ("status", status.to_string())])
            .inc();
    }

    /// OpenMetrics text. If the store is down, its gauges keep their last values.
    pub(crate) fn render(&self, store: &Store, slots: u32, busy: u32, draining: bool) -> String {
        let stored = store.depth().and_then(|depth| Ok((depth.queued, store.outbox().pending()?)));
        self.store_up.set(stored.is_ok().into());
        if let Ok((queued, webhooks)) = stored {
            self.queue_depth.set(queued as i64);
            self.webhooks_pending.set(webhooks as i64);
        }
        self.slots.set(slots.into());
        self.running.set(busy.into());
        self.draining.set(draining.into());
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry)
            .expect("a String takes any text");
        text
    }
}

fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

fn seconds(registry: &mut Registry, name: &str, help: &str) -> Histogram {
    let metric = Histogram::new(exponential_buckets(0.01, 3.0, 13));
    registry.register(name, help, metric.clone());
    metric
}

fn count(counters: &Counters<1>, label: &'static str, value: &str, amount: u64) {
    counters.get_or_create(&[(label, value.to_owned())]).inc_by(amount);
}
