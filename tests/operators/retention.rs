//! `runnerd gc` and the evidence.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use harness::{Host, Repo};
use serde_json::{Value, json};

fn publish(host: &Host, repo: &Repo) -> String {
    let receipt = host.run(repo, &[], "seq 20000; echo more >>src/main.txt").receipt("published");
    receipt["attempt"].as_str().unwrap().into()
}

fn files(host: &Host, attempt: &str) -> impl Iterator<Item = File> + use<> {
    let folder = fs::read_dir(host.path(&format!("state/attempts/{attempt}"))).unwrap();
    folder.map(|entry| File::open(entry.unwrap().path()).unwrap())
}

fn age(host: &Host, attempt: &str, days: u64) {
    let then = SystemTime::now() - Duration::from_secs(days * 24 * 3600);
    files(host, attempt).for_each(|file| file.set_modified(then).unwrap());
}

fn removed(host: &Host) -> Value {
    host.runnerd(&["gc", "--json"]).exits(0).json()["attempts"].clone()
}

#[test]
fn evidence_goes_when_it_is_older_than_its_retention_and_its_branch_stays() {
    let host = Host::new();
    let repo = host.project(r#"{"policy": {}}"#);
    let [old, young] = [(); 2].map(|()| publish(&host, &repo));
    age(&host, &old, 31);
    age(&host, &young, 29);
    assert_eq!(removed(&host), json!([]), "without a retention, evidence stays");
    host.runnerd(&["list"]).exits(0).says(&old);

    host.configure("retention.evidence_age = '30days'");
    assert_eq!(removed(&host), json!([old]));
    host.runnerd(&["receipt", &old]).exits(2);
    host.runnerd(&["diff", &young]).exits(0).says("+more");
    assert!(!host.runnerd(&["list"]).exits(0).says(&young).stdout.contains(&old));
    assert!(fs::read_to_string(host.path("state/audit.jsonl")).unwrap().contains(&old));
    assert_eq!(repo.new_branches().len(), 2);
}

#[test]
fn the_oldest_evidence_goes_until_the_rest_fits_and_a_running_attempt_stays() {
    let host = Host::new();
    let repo = host.project(r#"{"policy": {}}"#);
    let [first, second, third] = [(); 3].map(|()| publish(&host, &repo));
    let each: u64 = files(&host, &first).map(|file| file.metadata().unwrap().len()).sum();
    host.configure(&format!("retention.evidence_size = {}", each * 7 / 2));
    assert_eq!(removed(&host), json!([]));
    host.configure(&format!("retention.evidence_size = {}", each * 5 / 2));
    assert_eq!(removed(&host), json!([first]));

    let script = "echo begun; until [ -e $SHARE/go ]; do sleep 0.05; done; echo more >>README.md";
    let mut running = host.start(&repo, &[], script);
    running.wait_until_it_says("begun");
    host.configure("retention = { evidence_size = 1, cache_size = 0 }");
    assert_eq!(removed(&host), json!([second, third]));
    host.write("share/go", "");
    running.wait().receipt("published");
}
