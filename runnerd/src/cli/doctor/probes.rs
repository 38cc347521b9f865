//! A real attempt for each promise of confinement.
//!
//! Each script does something that is allowed, then something that is not, and exits non-zero if
//! either goes the wrong way. Each is harmless, and stops by itself, even if nothing confines it.
//! They run under the operator's `[sandbox]`, with small limits and a state directory of their own.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context as _, Result};
use attempt::config::{Egress, Limits};
use attempt::{Cancel, Control, Runner};
use bytesize::ByteSize;
use evidence::{Ended, KernelAccess, Outcome, Reason, Receipt};

use super::listeners::{Heard, Listeners};
use super::report::{Finding, Report, failure};
use crate::cli::Context;
use crate::cli::sample::Sample;

const FILES: [(&str, &str); 3] = [
    (
        policy::BASELINE_PATH,
        r#"{"policy": {"edits_within": ["src/"]},
            "environment": {"network_allow": ["allowed.runnerd.test"]}}"#,
    ),
    ("locked.txt", "locked\n"),
    ("src/open.txt", "open\n"),
];
const NAMESPACES: [&str; 7] = ["cgroup", "ipc", "mnt", "net", "pid", "user", "uts"];

pub(super) const KERNEL: &str = "run runnerd on a plain Linux kernel, outside any container or emulator that \
                      filters system calls; if it is on one, report this as a bug in runnerd";
const CGROUPS: &str = "run runnerd on a kernel that enforces cgroup limits; an emulated cgroup \
                       file system accepts them and enforces nothing";

struct Probe {
    name: &'static str,
    promise: &'static str,
    script: &'static str,
    tighten: fn(&mut Limits),
    kept: fn(&Receipt, &Heard) -> bool,
    fix: &'static str,
    /// It runs only if the operator offers this.
    needs: Option<KernelAccess>,
}

/// A probe whose script is its only judge.
const PLAIN: Probe = Probe {
    name: "",
    promise: "",
    script: "",
    tighten: |_| (),
    kept: |receipt, _| passed(receipt),
    fix: KERNEL,
    needs: None,
};

const PROBES: [Probe; 15] = [
    Probe {
        name: "attempt",
        promise: "an allowed edit is published",
        script: "echo edit >>src/open.txt",
        kept: |receipt, _| receipt.outcome == Some(Outcome::Published),
        fix: "mend what the error names; runnerd needs root with its usual capabilities, sh and \
              coreutils on the sandbox's PATH, and a state_dir on ext4, XFS or Btrfs",
        ..PLAIN
    },
    Probe {
        name: "privileges",
        promise: "no root, no capabilities, a seccomp filter, seven namespaces of its own",
        script: include_str!("scripts/privileges.sh"),
        ..PLAIN
    },
    Probe {
        name: "files",
        promise: "the image is read-only; the host's other files and secrets are absent",
        script: include_str!("scripts/files.sh"),
        fix: "narrow sandbox.read_only, or move the file out of it and out of /usr",
        ..PLAIN
    },
    Probe {
        name: "lock",
        promise: "a forbidden edit fails at once",
        script: include_str!("scripts/lock.sh"),
        ..PLAIN
    },
    Probe {
        name: "gate",
        promise: "a stray file and a live credential are refused",
        script: include_str!("scripts/gate.sh"),
        kept: |receipt, _| {
            receipt.outcome == Some(Outcome::Refused) && receipt.violations.len() == 2
        },
        ..PLAIN
    },
    Probe {
        name: "network",
        promise: "the host's ports are out of reach, and only a listed name is looked up",
        script: include_str!("scripts/network.sh"),
        kept: |receipt, heard| {
            let denied = |host: &str, reason| {
                receipt.network.denied.iter().any(|one| one.host == host && one.reason == reason)
            };
            passed(receipt)
                && heard.connections == 0
                && heard.was_asked_for("allowed")
                && !heard.was_asked_for("unlisted")
                && denied("127.0.0.1", Reason::AddressLiteral)
                && denied("unlisted.runnerd.test", Reason::NotAllowed)
        },
        fix: "put a git that speaks HTTPS on the sandbox's PATH, keep proxy variables out of \
              sandbox.env, and let the host's firewall pass loopback traffic",
        ..PLAIN
    },
    Probe {
        name: "memory",
        promise: "a process past limits.memory is killed",
        script: include_str!("scripts/memory.sh"),
        tighten: |limits| limits.memory = ByteSize::mib(64),
        kept: |receipt, _| passed(receipt) && met(receipt, "limits.memory"),
        fix: CGROUPS,
        ..PLAIN
    },
    Probe {
        name: "processes",
        promise: "a fork past limits.pids is refused",
        script: include_str!("scripts/processes.sh"),
        tighten: |limits| limits.pids = 24,
        kept: |receipt, _| passed(receipt) && met(receipt, "limits.pids"),
        fix: CGROUPS,
        ..PLAIN
    },
    Probe {
        name: "cpu",
        promise: "a busy loop gets no more than limits.cpus",
        script: include_str!("scripts/cpu.sh"),
        tighten: |limits| limits.cpus = 0.2,
        fix: CGROUPS,
        ..PLAIN
    },
    Probe {
        name: "disk",
        promise: "a write past limits.disk fails",
        script: include_str!("scripts/disk.sh"),
        kept: |receipt, _| passed(receipt) && met(receipt, "limits.disk"),
        ..PLAIN
    },
    Probe {
        name: "output",
        promise: "output past limits.output is dropped and counted",
        script: "seq 20000",
        kept: |receipt, _| passed(receipt) && receipt.output.bytes_dropped > 0,
        ..PLAIN
    },
    Probe {
        name: "time",
        promise: "a command is ended at limits.timeout",
        script: "trap '' TERM; sleep 60",
        tighten: |limits| limits.timeout = Duration::from_millis(500),
        kept: |receipt, _| receipt.ended == Some(Ended::Timeout),
        ..PLAIN
    },
    Probe {
        name: "orphans",
        promise: "the attempt ends with its command, whatever that left running",
        script: "(sleep 60; echo late >>src/open.txt) &",
        ..PLAIN
    },
    Probe {
        name: "containers",
        promise: "a container runs, and a privileged one has nothing of the host's",
        script: include_str!("scripts/containers.sh"),
        needs: Some(KernelAccess::Containers),
        tighten: |limits| limits.disk = ByteSize::mib(64),
        fix: "mend what the error names; containers need Podman, and the kernel modules veth, \
              bridge and those of iptables",
        ..PLAIN
    },
    Probe {
        name: "nested",
        promise: "a command makes a sandbox of its own, and its root has nothing of the host's",
        script: include_str!("scripts/nested.sh"),
        needs: Some(KernelAccess::NestedSandboxes),
        fix: "let users make user namespaces, as AppArmor may forbid, or empty sandbox.nested_sandboxes",
        ..PLAIN
    },
];

fn passed(receipt: &Receipt) -> bool {
    receipt.exit_code == Some(0) && receipt.outcome == Some(Outcome::NoChange)
}

fn met(receipt: &Receipt, limit: &str) -> bool {
    receipt.notices.iter().any(|notice| notice.contains(limit))
}

pub(super) fn run(context: &Context, runner: &Runner, cancel: &Cancel, report: &mut Report) {
    let bench = match Bench::new(context, runner) {
        Ok(bench) => bench,
        Err(error) => {
            let fix = "make state_dir writable, and bring loopback up";
            return report.add("probes", failure(format!("{error:#}"), fix));
        }
    };
    let offer =
        |feature| runner.config().offer(feature).ok().filter(|(_, repos)| !repos.0.is_empty());
    for &feature in KernelAccess::ALL {
        if let Some((key, repos)) = offer(feature) {
            let text = format!("{key} lists {}: {}", repos.0.join(", "), feature.explain());
            report.add("kernel access", Finding::Note(text));
        }
    }
    let applies = |probe: &&Probe| probe.needs.is_none_or(|feature| offer(feature).is_some());
    for (index, probe) in PROBES.iter().filter(applies).enumerate() {
        let finding = match bench.run(probe, cancel) {
            Ok(None) => Finding::Ok(probe.promise.into()),
            _ if cancel.is_cancelled() => failure("interrupted", "run `runnerd doctor` again"),
            Ok(Some(seen)) => failure(format!("expected: {}\n{seen}", probe.promise), probe.fix),
            Err(error) => failure(format!("{error:#}"), probe.fix),
        };
        report.add(&format!("probe {}", probe.name), finding);
        if cancel.is_cancelled() || (index == 0 && !report.is_fit()) {
            return report.add("other probes", Finding::Skipped);
        }
    }
}

/// What the probes share. Dropping it deletes all that they made.
struct Bench<'a> {
    context: &'a Context,
    sample: Sample,
    listeners: Listeners,
    facts: BTreeMap<String, String>,
    /// Inside the real state directory, since its file system is among the things to probe.
    state: PathBuf,
    _alone: File,
}

impl<'a> Bench<'a> {
    fn new(context: &'a Context, runner: &Runner) -> Result<Self> {
        let folder = runner.state().path().join("doctor");
        let alone = fs::create_dir_all(&folder)
            .and_then(|()| File::open(&folder))
            .and_then(|lock| lock.lock().map(|()| lock))
            .with_context(|| format!("cannot use {}", folder.display()))?;
        let state = folder.join("state");
        // A doctor that was killed left it.
        let _ = monitor_client::remove(&state);

        let sample = Sample::new(&folder, &FILES)?;
        let listeners = Listeners::new().context("cannot listen on loopback")?;
        let namespaces = NAMESPACES.map(|name| fs::read_link(format!("/proc/self/ns/{name}")));
        let secrets = [super::settings::file(context).into(), "/etc/shadow".into()];
        let secrets = runner.config().secret_files().chain(&secrets);
        let facts = [
            ("HOST_PORT", listeners.port_number.to_string()),
            ("HOST_FOLDER", sample.job("", "").request.repo),
            ("HOST_NAMESPACES", lines(namespaces.into_iter().collect::<Result<Vec<_>, _>>()?)),
            ("HOST_SECRETS", lines(secrets.flat_map(std::path::absolute))),
        ];
        let facts = facts.map(|(name, value)| (name.into(), value)).into();
        Ok(Self { context, sample, listeners, facts, state, _alone: alone })
    }

    fn runner(&self, probe: &Probe) -> attempt::Result<Runner> {
        let mut config = self.context.config()?;
        config.state_dir = self.state.clone();
        config.fleet = None;
        config.egress =
            Egress { nameservers: vec![self.listeners.name_server], ..Egress::default() };
        config.limits = Limits {
            disk: ByteSize::mib(16),
            output: ByteSize::kib(16),
            timeout: Duration::from_secs(120),
            ..Limits::default()
        };
        config.offer_to_every_repository();
        (probe.tighten)(&mut config.limits);
        Runner::open(config)
    }

    /// What was seen, if the promise was not kept.
    fn run(&self, probe: &Probe, cancel: &Cancel) -> Result<Option<String>> {
        let runner = self.runner(probe)?;
        let script = [include_str!("scripts/prelude.sh"), probe.script].concat();
        let environment = match probe.needs {
            Some(KernelAccess::Containers) => Some(r#"{"services": ["docker"]}"#),
            needs => needs.map(|_| r#"{"nested_sandboxes": true}"#),
        };
        let own = |environment| {
            let baseline = format!(r#"{{"policy": {{}}, "environment": {environment}}}"#);
            Sample::new(
                self.state.parent().unwrap_or(&self.state),
                &[(policy::BASELINE_PATH, &baseline)],
            )
        };
        let own = environment.map(own).transpose()?;
        let mut job = own.as_ref().unwrap_or(&self.sample).job(probe.promise, &script);
        if probe.needs == Some(KernelAccess::Containers) {
            job.request.start_services.push(images::ENGINE.into());
        }
        job.request.env = self.facts.clone();
        job.request.secrets.insert("PROBE_SECRET".into(), attempt::new_id("secret"));
        let (sender, output) = std::sync::mpsc::channel();
        let control = Control {
            cancel: cancel.clone(),
            output: Some(Box::new(move |bytes| drop(sender.send(bytes.to_vec())))),
            ..Control::default()
        };
        let (receipt, heard) = self.listeners.during(|| runner.run(&job, &control));
        if (probe.kept)(&receipt, &heard) {
            return Ok(None);
        }
        let output: Vec<u8> = output.try_iter().flatten().collect();
        let output = String::from_utf8_lossy(&output);
        let last = output.trim_end().lines().last().map(|line| format!("\nit said: {line}"));
        let ending = match receipt.error {
            Some(error) => error,
            None => format!("the outcome was {}", serde_json::to_string(&receipt.outcome)?),
        };
        Ok(Some(format!("but {ending}{}", last.unwrap_or_default())))
    }
}

impl Drop for Bench<'_> {
    fn drop(&mut self) {
        let _ = monitor_client::remove(&self.state);
    }
}

fn lines(paths: impl IntoIterator<Item = PathBuf>) -> String {
    paths.into_iter().map(|path| format!("{}\n", path.display())).collect()
}
