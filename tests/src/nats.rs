//! Real `nats-server` processes with JetStream.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use crate::address;

const PORT: u16 = 4222;

/// One server or a cluster. They are killed when it is dropped.
pub struct Nats {
    folder: PathBuf,
    nodes: Vec<Child>,
}

impl Nats {
    /// Starts `size` servers with their files in `folder`, and `more` added to each one's
    /// configuration. Call [`crate::enter`] first.
    pub fn start(folder: &Path, size: usize, more: &str) -> Self {
        fs::create_dir_all(folder).expect("make the servers' folder");
        let routes: Vec<_> =
            (0..size).map(|node| format!("nats://{}:6222", Self::address(node))).collect();
        for node in 0..size {
            let (address, store) = (Self::address(node), folder.join(format!("store-{node}")));
            let cluster =
                format!("cluster {{ name: test, listen: \"{address}:6222\", routes: {routes:?} }}");
            let cluster = if size > 1 { cluster.as_str() } else { "" };
            let config = format!(
                "server_name: n{node}\nlisten: \"{address}:{PORT}\"\njetstream {{ store_dir: {store:?} }}\n{cluster}\n{more}\n"
            );
            fs::write(folder.join(format!("{node}.conf")), config).expect("write a configuration");
        }
        let mut nats = Self { folder: folder.into(), nodes: Vec::new() };
        nats.nodes = (0..size).map(|node| nats.spawn(node)).collect();
        (0..size).for_each(|node| nats.wait_until_it_listens(node));
        nats
    }

    pub fn address(node: usize) -> Ipv4Addr {
        address(21 + node as u8)
    }

    /// For `fleet.servers`.
    pub fn urls(&self, scheme: &str) -> Vec<String> {
        (0..self.nodes.len())
            .map(|node| format!("{scheme}://{}:{PORT}", Self::address(node)))
            .collect()
    }

    /// With SIGKILL.
    pub fn kill(&mut self, node: usize) {
        let _ = self.nodes[node].kill();
        let _ = self.nodes[node].wait();
    }

    /// Starts a killed server again, on the files that it left.
    pub fn revive(&mut self, node: usize) {
        self.nodes[node] = self.spawn(node);
        self.wait_until_it_listens(node);
    }

    fn log(&self, node: usize) -> PathBuf {
        self.folder.join(format!("{node}.log"))
    }

    fn spawn(&self, node: usize) -> Child {
        let log =
            File::options().create(true).append(true).open(self.log(node)).expect("open a log");
        let mut server = Command::new("nats-server");
        server.env_clear().env("PATH", "/usr/local/bin:/usr/sbin:/usr/bin");
        server.arg("--config").arg(self.folder.join(format!("{node}.conf"))).stderr(log);
        server.spawn().expect("start nats-server (run scripts/prepare)")
    }

    fn wait_until_it_listens(&self, node: usize) {
        let deadline = Instant::now() + Duration::from_secs(60);
        while TcpStream::connect((Self::address(node), PORT)).is_err() {
            assert!(
                Instant::now() < deadline,
                "nats-server did not start: {:?}",
                fs::read_to_string(self.log(node))
            );
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}

impl Drop for Nats {
    fn drop(&mut self) {
        (0..self.nodes.len()).for_each(|node| self.kill(node));
    }
}
