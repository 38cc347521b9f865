//! A program on a real pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};

use crate::{Ran, clean, wait_for};

/// It has 24 rows of 200 columns. Standard output is a pipe, so that a receipt can be read.
pub struct Terminal {
    master: File,
    child: Child,
    screen: Arc<Mutex<Vec<u8>>>,
    /// How much of the screen [`Self::shows`] has passed.
    seen: usize,
    reader: Option<JoinHandle<()>>,
}

impl Terminal {
    pub fn start(command: &Command) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = File::from(openpt(flags).unwrap());
        unlockpt(&master).unwrap();
        set_size(&master, 24, 200);
        let inner = || ioctl_tiocgptpeer(&master, flags).unwrap();
        let mut session = clean("setsid");
        session
            .arg("--ctty")
            .arg(command.get_program())
            .args(command.get_args())
            .env("TERM", "xterm-256color");
        session.current_dir(command.get_current_dir().unwrap_or("/".as_ref()));
        let child = session.stdin(inner()).stderr(inner()).stdout(Stdio::piped()).spawn().unwrap();
        let screen = Arc::<Mutex<Vec<u8>>>::default();
        let (mut output, drawn) = (master.try_clone().unwrap(), screen.clone());
        let reader = std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = output.read(&mut buffer) {
                drawn.lock().unwrap().extend(&buffer[..length]);
            }
        });
        Self { master, child, screen, seen: 0, reader: Some(reader) }
    }

    pub fn types(&mut self, keys: &str) -> &mut Self {
        self.master.write_all(keys.as_bytes()).unwrap();
        self
    }

    /// Waits for `text`, after whatever was waited for before.
    #[track_caller]
    pub fn shows(&mut self, text: &str) -> &mut Self {
        self.seen = wait_for(text, || {
            let has_ended = self.reader.as_ref().is_some_and(JoinHandle::is_finished);
            let found = self.screen()[self.seen..].find(text).map(|at| self.seen + at + text.len());
            assert!(found.is_some() || !has_ended, "no {text:?} on the screen");
            found
        });
        self
    }

    pub fn resize(&mut self, rows: u16, columns: u16) -> &mut Self {
        set_size(&self.master, rows, columns);
        self
    }

    /// Waits for the end, and checks that the terminal's modes are back. `stderr` is the screen.
    pub fn wait(&mut self) -> Ran {
        let status = wait_for("a program to end", || self.child.try_wait().unwrap()).code();
        self.reader.take().unwrap().join().unwrap();
        assert!(
            tcgetattr(&self.master)
                .unwrap()
                .local_modes
                .contains(LocalModes::ECHO | LocalModes::ICANON)
        );
        let stdout = std::io::read_to_string(self.child.stdout.take().unwrap()).unwrap();
        Ran { status, stdout, stderr: self.screen() }
    }

    fn screen(&self) -> String {
        String::from_utf8_lossy(&self.screen.lock().unwrap()).into_owned()
    }
}

fn set_size(master: &File, rows: u16, columns: u16) {
    tcsetwinsize(master, Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 })
        .unwrap();
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the screen\n{:?}", self.screen());
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
