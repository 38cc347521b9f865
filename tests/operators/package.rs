//! The Debian package, installed by dpkg on overlays that only the test sees.

use harness::{Host, binary, checkout, clean, finish};

use crate::in_private_mounts;

/// Takes the checkout and a repository. Each step prints a line for the test to look for.
const INSTALL: &str = r#"
for folder in usr etc var/lib var/log var/cache; do
    mkdir -p upper/$folder work/$folder
    mount -t overlay overlay /$folder -o lowerdir=/$folder,upperdir=upper/$folder,workdir=work/$folder,volatile
done
# The host's systemd goes out of sight. The leases on uids stay shared with the other tests.
mkdir -p -m 700 /run/runnerd leases real-state /var/lib/runnerd
mount --bind /run/runnerd leases; mount -t tmpfs none /run
mkdir /run/runnerd; mount --bind leases /run/runnerd
mount --bind real-state /var/lib/runnerd
mount -t tmpfs none "$1"
install() { dpkg --force-unsafe-io --no-triggers --install runnerd_*.deb; }

install
dpkg --verify runnerd
runnerd doctor
runnerd run --repo "$2" --task 'Add a line' -- sh -c 'attempt check && echo four >>src/main.txt'
printf 'api.repos = ["%s"]\n' "$2" >>/etc/runnerd/config.toml
$(sed -n 's/^ExecStart=//p' /lib/systemd/system/runnerd.service) >daemon.log 2>&1 &
trap "kill $! 2>/dev/null || true" EXIT
for _ in $(seq 600); do [ -S /run/runnerd.sock ] || sleep 0.1; done
runnerd submit --wait --repo "$2" -- true
runnerd drain; wait $!; trap - EXIT
echo "account: $(getent passwd runnerd-git | cut -d : -f 6-) $(stat -c '%U %a' /var/lib/runnerd-git)"
echo "enabled: $(readlink /etc/systemd/system/multi-user.target.wants/runnerd.service)"
echo "bash: $(bash -c '. /usr/share/bash-completion/completions/runnerd; COMP_WORDS=(runnerd doc) COMP_CWORD=1
                       _runnerd runnerd doc runnerd; echo "${COMPREPLY[*]}"')"
dpkg --fsys-tarfile runnerd_*.deb | tar -xO ./usr/share/man/man1/runnerd-run.1.gz | gunzip | grep -F 'baseline\-digest'

echo '# edited' >>/etc/runnerd/config.toml
install
echo "after an upgrade: $(tail -n 1 /etc/runnerd/config.toml)"
dpkg --force-unsafe-io --no-triggers --purge runnerd
for path in /usr/bin/runnerd /etc/runnerd /etc/systemd/system/multi-user.target.wants/runnerd.service; do
    [ ! -e $path ] && [ ! -L $path ] || exit
done
"#;

#[test]
fn the_installed_package_passes_the_doctor_and_runs_an_attempt() {
    let host = Host::new();
    let repo = host.project(r#"{"policy": {"edits_within": ["src/"]}}"#);
    let mut package = clean(checkout().join("scripts/package"));
    finish(package.arg(binary()).arg(host.path(""))).exits(0).says(".deb");

    let mut install = in_private_mounts(INSTALL);
    let ran = finish(install.arg(checkout()).arg(repo.path()).current_dir(host.path(""))).exits(0);
    for line in [
        "This host is fit to run attempts.",
        "account: /var/lib/runnerd-git:/usr/sbin/nologin runnerd-git 700\n",
        "enabled: /lib/systemd/system/runnerd.service\n",
        "bash: doctor\n",
        "after an upgrade: # edited\n",
    ] {
        ran.says(line);
    }
    let [branch] = &repo.new_branches()[..] else { panic!("{ran}") };
    assert_eq!(repo.sh(&format!("git show {branch}:src/main.txt")), "one\ntwo\nthree\nfour");
    assert!(host.path("real-state/keys").exists(), "a purge must keep the evidence's key");
}

#[test]
fn completions_are_printed_for_a_known_shell_only() {
    let host = Host::new();
    for shell in ["bash", "zsh", "fish"] {
        host.runnerd(&["completions", shell]).exits(0).says("baseline-digest");
    }
    host.runnerd(&["completions", "csh"]).exits(2).says("bash");
}
