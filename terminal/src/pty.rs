//! The sandbox's side: a program on a pseudo-terminal, joined to standard input and output.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Command;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{InputModes, OptionalActions, Winsize, tcgetattr, tcsetattr, tcsetwinsize};

use crate::frame::Frame;

const HUNG_UP: i32 = 129;
/// A job in the background may keep the terminal open after the program has ended.
const TICK: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };
/// The reads that are still made then. They take all that the program can have left in the terminal.
const LAST_READS: u32 = 32;

/// Runs `login`, which must call [`log_in`], until it ends or the input does. Returns its exit status.
pub fn serve(mut login: Command) -> io::Result<u8> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let mut master = File::from(openpt(flags)?);
    unlockpt(&master)?;
    let terminal = ioctl_tiocgptpeer(&master, flags)?;
    let mut modes = tcgetattr(&terminal)?;
    modes.input_modes |= InputModes::IUTF8;
    tcsetattr(&terminal, OptionalActions::Now, &modes)?;
    // The first frame is the size, which a program asks for as it starts.
    take_frame(&master)?;
    let mut child = login
        .stdin(terminal.try_clone()?)
        .stdout(terminal.try_clone()?)
        .stderr(terminal)
        .spawn()?;
    drop(login);

    let keyboard = master.try_clone()?;
    std::thread::Builder::new().spawn(move || {
        while take_frame(&keyboard).is_ok() {}
        // That closes the terminal, and so hangs its programs up.
        std::process::exit(HUNG_UP)
    })?;
    let (mut buffer, mut reads_left) = ([0; 4096], LAST_READS);
    while reads_left > 0 {
        let has_ended = child.try_wait()?.is_some();
        reads_left -= u32::from(has_ended);
        match poll(&mut [PollFd::new(&master, PollFlags::IN)], Some(&TICK))? {
            0 if has_ended => break,
            0 => continue,
            _ => {}
        }
        // It fails once no program has the terminal open.
        let Ok(length @ 1..) = master.read(&mut buffer) else { break };
        io::stdout().write_all(&buffer[..length]).and_then(|()| io::stdout().flush())?;
    }
    let status = child.wait()?;
    Ok(status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0)) as u8)
}

fn take_frame(mut master: &File) -> io::Result<()> {
    match Frame::read(io::stdin())? {
        Frame::Keys(keys) => master.write_all(&keys),
        Frame::Size { rows, columns } => Ok(tcsetwinsize(
            master,
            Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 },
        )?),
    }
}

/// Makes standard input the controlling terminal of a new session, and becomes the command or, if
/// there is none, `$SHELL`. It returns only an error.
pub fn log_in(command: &[OsString]) -> io::Result<u8> {
    rustix::process::setsid()?;
    rustix::process::ioctl_tiocsctty(io::stdin())?;
    let shell = std::env::var_os("SHELL").unwrap_or_else(|| "/bin/sh".into());
    let (program, arguments) = command.split_first().unwrap_or((&shell, &[]));
    let cause = Command::new(program).args(arguments).exec();
    Err(io::Error::other(format!("cannot start {program:?}: {cause}")))
}
