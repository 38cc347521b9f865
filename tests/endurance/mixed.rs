//! A long run of attempts of every outcome, in rounds, most of which have a fault.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use harness::daemon::{Api, Daemon, script};
use harness::{Host, Repo, clean, finish, playing, wait_for};
use serde_json::Value;

use crate::holdings::{Holdings, own_kib};
use crate::size;

const BASELINE: &str = r#"{"policy": {"protected_paths": ["locked"]}}"#;
const CALLERS: usize = 3;
/// Each script, and its outcome unless a fault stops it.
const WORK: [(&str, &str); 5] = [
    ("date +%N >new", "published"),
    ("echo x >/tmp/x", "no_change"),
    ("echo x >locked", "refused"),
    ("exit 3", "failed"),
    ("echo so far; ! getent hosts other.example.test", "no_change"),
];

#[derive(Clone, Copy, Debug)]
enum Fault {
    /// Of a process whose command line has this word.
    Kill(&'static str),
    KillMonitor,
    KillSupervisor,
    Gc,
    FullDisk,
}

const FAULTS: [Fault; 8] = [
    Fault::Kill("getent"),
    Fault::Kill("__init"),
    Fault::Kill("__broker"),
    Fault::Kill("__gate"),
    Fault::KillMonitor,
    Fault::KillSupervisor,
    Fault::Gc,
    Fault::FullDisk,
];

fn sh(host: &Host, script: &str) -> harness::Ran {
    finish(clean("sh").args(["-c", script]).current_dir(host.path("")))
}

impl Fault {
    fn strike(self, host: &Host, mut daemon: Daemon) -> Daemon {
        let pid = daemon.process.pid();
        // Most processes are brief, and may be gone by the time of the signal.
        let kill = |word| {
            wait_for(word, || {
                let victim = *playing(pid, word).first()?;
                sh(host, &format!("kill -KILL {victim} && echo ok"))
                    .stdout
                    .contains("ok")
                    .then_some(())
            })
        };
        match self {
            Self::Kill(word) => kill(word),
            Self::KillMonitor => {
                kill("__monitor");
                daemon.wait().exits(1);
                return host.serve();
            }
            Self::KillSupervisor => {
                drop(daemon);
                return host.serve();
            }
            Self::Gc => drop(host.runnerd(&["gc", "--max-size", "0"]).exits(0)),
            Self::FullDisk => {
                let filler = "state/published/filler";
                sh(host, &format!("cat /dev/zero >{filler}; sleep 2; rm {filler}")).exits(0);
            }
        }
        daemon
    }
}

/// Runs one attempt as a control plane would: it repeats each request until that is answered.
fn dispatch(api: &Api, repo: &Repo, number: usize) -> (usize, Value) {
    let answer = |method, path: &str, headers: &[&str], body: &str, status| {
        let reply = api.try_call(method, path, headers, body).ok()?;
        assert!([status, 500, 503, 507].contains(&reply.status), "{}", reply.text());
        serde_json::from_slice::<Value>(&reply.body).ok().filter(|_| reply.status == status)
    };
    let key = format!("Idempotency-Key: {number}");
    let body = script(repo, WORK[number % WORK.len()].0).to_string();
    let accepted =
        wait_for("an acceptance", || answer("POST", "/v1/attempts", &[&key], &body, 202));
    let path = format!("/v1/attempts/{}?wait=5", accepted["attempt"].as_str().unwrap());
    let is_finished = |attempt: &Value| attempt["state"] == "finished";
    (number, wait_for(&path, || answer("GET", &path, &[], "", 200).filter(is_finished)))
}

/// The branches are those of the published attempts, each written once. They are then deleted, as
/// after a merge, so a later round would see one that came back.
fn check_branches(repo: &Repo, attempts: &[(usize, Value)]) {
    let branch = |(_, attempt): &(usize, Value)| {
        let publication = attempt["publication"].as_object()?;
        Some(format!("{} {}", publication["branch"].as_str()?, publication["commit"].as_str()?))
    };
    let published: BTreeSet<_> = attempts.iter().filter_map(branch).collect();
    let listed =
        repo.sh("git for-each-ref --format='%(refname:short) %(objectname)' refs/heads/runnerd");
    assert_eq!(listed.lines().map(str::to_owned).collect::<BTreeSet<_>>(), published);
    assert_eq!(repo.sh("cat .git/logs/refs/heads/runnerd/* | wc -l"), published.len().to_string());
    repo.sh(
        "git for-each-ref --format='delete %(refname)' refs/heads/runnerd | git update-ref --stdin",
    );
}

#[test]
fn mixed_attempts_among_faults_are_not_lost_published_twice_or_slowed() {
    let (host, rounds, each) = (Host::new(), size(FAULTS.len() + 2, 100), size(20, 1000));
    fs::create_dir(host.path("state")).unwrap();
    sealed::cover("/etc/hosts", "/etc/hosts".as_ref());
    sh(&host, &format!("mount -t tmpfs -o size={}m,mode=700 small state", size(128, 2048)))
        .exits(0);
    host.configure("limits = { attempts = 2, min_free_disk = '30MiB', disk = '64MiB' }");
    host.configure("retention.evidence_size = '64MiB'");
    let (repo, api, mut daemon) = (host.project(BASELINE), host.api(), Some(host.serve()));
    let (mut outcomes, mut stopped) = (BTreeMap::<String, usize>::new(), 0);
    let (mut times, mut holdings) = (Vec::new(), Vec::new());
    for round in 0..rounds {
        let is_calm = round == 0 || round == rounds - 1;
        let fault = (!is_calm).then(|| FAULTS[(round - 1) % FAULTS.len()]);
        let (start, next, end) =
            (Instant::now(), AtomicUsize::new(0), AtomicUsize::new(usize::MAX));
        let first = outcomes.values().sum::<usize>() + round * CALLERS;
        let mut attempts: Vec<_> = std::thread::scope(|scope| {
            let call = || {
                let numbers = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
                let due = numbers.take_while(|&number| number < end.load(Relaxed).min(each + 5000));
                due.map(|number| dispatch(&api, &repo, first + number)).collect::<Vec<_>>()
            };
            let callers = [(); CALLERS].map(|()| scope.spawn(call));
            if let Some(fault) = fault {
                wait_for("the round to be under way", || {
                    (next.load(Relaxed) > each / 2).then_some(())
                });
                daemon = daemon.take().map(|daemon| fault.strike(&host, daemon));
            }
            // The round goes on until its fault is over.
            end.store(each.max(next.load(Relaxed)), Relaxed);
            callers.into_iter().flat_map(|caller| caller.join().unwrap()).collect()
        });
        times.push(start.elapsed());
        // Evidence that a full disk cut short is finished by the next collection.
        for (_, attempt) in attempts.iter_mut().filter(|(_, it)| it["receipt"]["partial"] == true) {
            assert!(matches!(fault, Some(Fault::FullDisk)), "{fault:?}: {attempt:#}");
            host.runnerd(&["gc"]).exits(0);
            *attempt = api.attempt(attempt["attempt"].as_str().unwrap());
            assert_eq!(attempt["receipt"]["partial"], false, "{attempt:#}");
        }
        let mut stopped_now = 0;
        for (number, attempt) in &attempts {
            let outcome = attempt["outcome"].as_str().unwrap();
            assert_eq!(attempt["receipt"]["publication"], attempt["publication"], "{attempt:#}");
            if outcome != WORK[number % WORK.len()].1 {
                assert!(
                    fault.is_some() && ["failed", "rejected"].contains(&outcome),
                    "{fault:?}: {attempt:#}"
                );
                stopped_now += 1;
            }
            *outcomes.entry(outcome.into()).or_default() += 1;
        }
        check_branches(&repo, &attempts);
        stopped += stopped_now;
        let pid = daemon.as_ref().unwrap().process.pid();
        println!(
            "{round}: {fault:?} stopped {stopped_now}; {:.1?}, {} KiB",
            times[round],
            own_kib(pid)
        );
        holdings.extend(is_calm.then(|| Holdings::settled(&host, pid).apart_from_disk()));
    }

    let (total, mut listed, mut after) = (outcomes.values().sum::<usize>(), 0, String::new());
    loop {
        let page = api.get(&format!("/v1/attempts?limit=500{after}")).json(200);
        listed += page["items"].as_array().unwrap().len();
        let Some(next) = page["next"].as_str() else { break };
        after = format!("&after={next}");
    }
    let (first, last) = (times[0], times[rounds - 1]);
    println!(
        "{total} attempts in {:.0?}: {outcomes:?}, {stopped} of them stopped by a fault. \
         The first {each} took {first:.1?} and the last {last:.1?}.",
        times.iter().sum::<Duration>()
    );
    assert_eq!((listed, &holdings[1]), (total, &holdings[0]));
    assert!(stopped > 0);
    // A short run shares the machine with other tests, so its times say nothing.
    assert!(each < 1000 || last < first * 5 / 4);
    drop(daemon);
    sh(&host, "umount --lazy state").exits(0);
}
