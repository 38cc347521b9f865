//! What the machine must have, whatever the configuration.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddrV4, TcpListener};
use std::os::fd::AsFd;
use std::process::Command;

use sandbox::{Limits, Network};

use super::report::{Finding, Report, failure};

/// Idmapped layers of an overlay.
const KERNEL: (u32, u32) = (5, 19);
/// `git repack --geometric`.
const GIT: (u32, u32) = (2, 32);

pub(super) fn check(report: &mut Report) {
    report.add("kernel", kernel());
    report.add("user namespaces", user_namespaces());
    report.add("git", git());
    report.add("mkfs.ext4", mkfs());
    if !rustix::process::geteuid().is_root() {
        return report.add("root", failure("building a sandbox takes root", "run it with sudo"));
    }
    report.add("loop devices", loop_devices());
    report.add("cgroups", cgroups());
    report.add("port 443", https_port());
}

/// The first two numbers of a text such as `6.1.0-18-amd64`.
fn version(text: &str) -> Option<(u32, u32)> {
    let mut numbers = text.split(|c: char| !c.is_ascii_digit()).flat_map(str::parse);
    numbers.next().zip(numbers.next())
}

fn at_least(program: &str, found: &str, (major, minor): (u32, u32)) -> Finding {
    match version(found) >= Some((major, minor)) {
        true => Finding::Ok(format!("{program} {found}")),
        false => failure(
            format!("{program} {found} is too old"),
            format!("upgrade to {program} {major}.{minor} or later"),
        ),
    }
}

fn kernel() -> Finding {
    match fs::read_to_string("/proc/sys/kernel/osrelease") {
        // Enterprise kernels keep an old number and gain the features.
        Ok(release) if version(&release) < Some(KERNEL) => Finding::Note(format!(
            "Linux {} is older than {}.{}; the probes show whether it has idmapped overlay layers",
            release.trim(),
            KERNEL.0,
            KERNEL.1
        )),
        Ok(release) => Finding::Ok(format!("Linux {}", release.trim())),
        Err(cause) => failure(format!("cannot read the kernel's version: {cause}"), "mount /proc"),
    }
}

fn user_namespaces() -> Finding {
    match fs::read_to_string("/proc/sys/user/max_user_namespaces").as_deref().map(str::trim) {
        Ok("0") => failure(
            "user namespaces are turned off",
            "run `sysctl user.max_user_namespaces=15000`, and keep that in /etc/sysctl.d",
        ),
        Ok(most) => Finding::Ok(format!("up to {most}")),
        Err(cause) => failure(
            format!("cannot read user.max_user_namespaces: {cause}"),
            "boot a kernel that has CONFIG_USER_NS",
        ),
    }
}

/// All that a program prints, if it succeeds.
fn said(command: &mut Command) -> Result<String, String> {
    let output = command.output().map_err(|cause| cause.to_string())?;
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).trim().to_owned();
    if output.status.success() { Ok(text) } else { Err(format!("{}: {text}", output.status)) }
}

fn git() -> Finding {
    match said(Command::new("git").arg("--version")) {
        Ok(text) => at_least("git", text.trim_start_matches("git version "), GIT),
        Err(cause) => failure(format!("cannot run git: {cause}"), "install git, on PATH"),
    }
}

/// The sandbox looks for it in these folders only.
fn mkfs() -> Finding {
    match said(Command::new("mkfs.ext4").arg("-V").env("PATH", "/usr/sbin:/sbin:/usr/bin:/bin")) {
        Ok(text) => Finding::Ok(text.lines().next().unwrap_or_default().into()),
        Err(cause) => failure(format!("cannot run mkfs.ext4: {cause}"), "install e2fsprogs"),
    }
}

fn loop_devices() -> Finding {
    match File::open("/dev/loop-control") {
        Ok(_) => Finding::Ok("available for scratch disks".into()),
        Err(cause) => failure(
            format!("cannot open /dev/loop-control: {cause}"),
            "run `modprobe loop`; a container must be privileged and share the host's /dev",
        ),
    }
}

fn cgroups() -> Finding {
    let limits = Limits { memory: 64 << 20, pids: 8, cpus: 1.0 };
    let made = monitor_client::find_cgroups()
        .and_then(|all| all.create(limits).map(|_removed| monitor_client::version_of(&all)));
    match made {
        Ok(version) => Finding::Ok(format!("{version}, with limits on memory, processes and CPU")),
        Err(error) => failure(
            error,
            "mount /sys/fs/cgroup writable, with the memory, pids and cpu controllers (and on v1, \
             freezer); a systemd unit needs Delegate=yes",
        ),
    }
}

/// Tries, in a network of its own, what keeps that port free in an attempt's.
fn https_port() -> Finding {
    let redirected = Network::new(None).and_then(|network| {
        let listener = network.enter(|| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))?;
        network.redirect(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 443), listener.as_fd())
    });
    match redirected {
        Ok(_) => Finding::Ok("free for an attempt's own servers".into()),
        Err(cause) => Finding::Note(format!("an attempt cannot listen on it: {cause}")),
    }
}
