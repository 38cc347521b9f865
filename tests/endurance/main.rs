//! The daemon under load and beside faults. `scripts/endure` runs these at full size.

mod holdings;
mod load;
mod mixed;
mod neighbours;
mod outages;

const BASELINE: &str = r#"{"policy": {}, "environment": {"network_allow": ["docs.example.test"]}}"#;
const GET: &str = "curl -fsS --cacert $CA https://docs.example.test/";

/// The short size of a run, or with `RUNNERD_FULL_SIZE` set, the full one.
fn size(short: usize, full: usize) -> usize {
    if std::env::var_os("RUNNERD_FULL_SIZE").is_some() { full } else { short }
}
