//! A further network namespace, whose one link leads to the sealed network that made it.

use std::fs::File;
use std::os::fd::AsRawFd;

use nix::sched::{CloneFlags, setns, unshare};

use crate::RANGE;
use crate::network::ip;

/// It reaches [`RANGE`] and nothing else, and ends with its last process once this is dropped.
pub struct Subnet {
    namespace: File,
    link: String,
}

impl Subnet {
    /// Call [`crate::enter`] first. Each subnet of a test has its own `number`, below 60.
    pub fn new(number: u8) -> Self {
        let made = std::thread::spawn(|| {
            unshare(CloneFlags::CLONE_NEWNET).expect("make a network namespace");
            File::open("/proc/thread-self/ns/net").expect("open the namespace")
        });
        let subnet = Self { namespace: made.join().unwrap(), link: format!("subnet{number}") };
        let [near, far] = [1, 2].map(|end| format!("198.51.100.{}", 4 * number + end));
        let namespace = format!("/proc/{}/fd/{}", std::process::id(), subnet.namespace.as_raw_fd());
        ip(&[
            "link",
            "add",
            &subnet.link,
            "type",
            "veth",
            "peer",
            "name",
            "uplink",
            "netns",
            &namespace,
        ]);
        ip(&["address", "add", &format!("{near}/30"), "dev", &subnet.link]);
        subnet.reconnect();
        subnet.run(|| {
            ip(&["link", "set", "lo", "up"]);
            ip(&["address", "add", &format!("{far}/30"), "dev", "uplink"]);
            ip(&["link", "set", "uplink", "up"]);
            ip(&["route", "add", RANGE, "via", &near]);
        });
        subnet
    }

    /// Runs `work` in the subnet. The threads and processes that it starts stay there.
    pub fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        std::thread::scope(|scope| {
            let thread = scope.spawn(|| {
                setns(&self.namespace, CloneFlags::CLONE_NEWNET).expect("enter the namespace");
                work()
            });
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    /// Packets vanish, and neither end is told.
    pub fn disconnect(&self) {
        ip(&["link", "set", &self.link, "down"]);
    }

    pub fn reconnect(&self) {
        ip(&["link", "set", &self.link, "up"]);
    }
}
