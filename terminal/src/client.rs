//! The person's side.

use std::io::{self, IsTerminal, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr};
use signal_hook::consts::SIGWINCH;
use signal_hook::low_level::{pipe, unregister};

use crate::filter::Filter;
use crate::frame::Frame;

/// Whether this process has a terminal to [`connect`]: standard input, and standard error to draw on.
pub fn is_present() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// The terminal's modes, until it is dropped.
struct Raw(Termios);

impl Raw {
    fn enter() -> io::Result<Self> {
        let before = tcgetattr(io::stdin())?;
        let mut raw = before.clone();
        raw.make_raw();
        tcsetattr(io::stdin(), OptionalActions::Drain, &raw)?;
        Ok(Self(before))
    }
}

impl Drop for Raw {
    fn drop(&mut self) {
        // Keys that were meant for the sandbox must not reach the caller's own shell.
        let _ = tcsetattr(io::stdin(), OptionalActions::Flush, &self.0);
    }
}

/// Gives the terminal to the other end of `stream`, until that closes.
pub fn connect(mut stream: &UnixStream) -> io::Result<()> {
    let (resized, notifier) = UnixStream::pair()?;
    let (_raw, handler) = (Raw::enter()?, pipe::register(SIGWINCH, notifier)?);
    let (mut filter, mut buffer) = (Filter::default(), [0; 16 << 10]);
    let shown = std::thread::scope(|scope| {
        let (keyboard, resized) = (stream, &resized);
        std::thread::Builder::new().spawn_scoped(scope, move || {
            let _ = send_input(keyboard, resized);
            keyboard.shutdown(Shutdown::Write)
        })?;
        let mut shown = Ok(());
        while let (Ok(()), Ok(length @ 1..)) = (&shown, stream.read(&mut buffer)) {
            shown = io::stderr().write_all(filter.push(&buffer[..length]).as_bytes());
        }
        let _ = (stream.shutdown(Shutdown::Both), resized.shutdown(Shutdown::Both));
        shown
    });
    unregister(handler);
    shown.and_then(|()| io::stderr().write_all(filter.finish().as_bytes()))
}

/// Ends when the terminal or `resized` closes.
fn send_input(mut stream: &UnixStream, mut resized: &UnixStream) -> io::Result<()> {
    let size = || {
        tcgetwinsize(io::stdin())
            .map(|size| Frame::Size { rows: size.ws_row, columns: size.ws_col })
    };
    let (keyboard, mut buffer, mut frame) = (io::stdin(), [0; 4096], size()?);
    loop {
        stream.write_all(&frame.to_bytes())?;
        let mut ready =
            [PollFd::new(&resized, PollFlags::IN), PollFd::new(&keyboard, PollFlags::IN)];
        retry_on_intr(|| poll(&mut ready, None))?;
        let is_key = ready[0].revents().is_empty();
        // Rust's own standard input has a buffer, which `poll` would not see.
        let length = if is_key {
            rustix::io::read(&keyboard, &mut buffer)?
        } else {
            resized.read(&mut buffer)?
        };
        frame = match length {
            0 => return Ok(()),
            _ if is_key => Frame::Keys(buffer[..length].into()),
            _ => size()?,
        };
    }
}
