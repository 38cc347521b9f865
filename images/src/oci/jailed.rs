//! Unpacking in a jail. The supervisor hands each packed stream over, and never decodes one.

use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use jail::{Channel, Needs, Session};

use super::stream::decompress;
use crate::digest::{Digest, Digesting};
use crate::error::{Error, Result, failed, refuse};
use crate::store::Store;
use crate::unpack::{Limits, Unpacker};

/// Some tools end a layer right after its last byte of data, without tar's padding or marker.
const MISSING_END_BYTES: u64 = 1024;

/// How much may follow the end marker. tar pads to a whole record.
const MAX_TRAILING_BYTES: u64 = 16 << 20;

/// A jail that can write to one folder. Its limits hold for all its streams together.
pub(super) struct JailedUnpacker(Session<'static>);

impl JailedUnpacker {
    pub(super) fn start(store: &Store, folder: &Path) -> Result<Self> {
        let Some(jails) = &store.jails else { refuse!("this store has no jail to unpack in") };
        let (read, write, descriptors) = (Vec::new(), vec![folder.into()], Vec::new());
        let needs = Needs { role: monitor_client::Role::Unpack, read, write, descriptors };
        let session = Session::start(&**jails, &needs, "unpack it", &|| Ok(()))?;
        session.send(&(folder, store.limits), io::empty())?;
        Ok(Self(session))
    }

    /// Applies a tar stream, which may be packed. A layer comes with the digest of its content.
    pub(super) fn apply(&self, packed: impl Read, diff_id: Option<Digest>) -> Result<()> {
        self.0.send(&diff_id, packed)?;
        let fault: Option<String> = self.0.receive(|fault, _| Ok(fault))?;
        fault.map_or(Ok(()), |fault| Err(Error::Invalid(fault)))
    }
}

impl From<jail::Error> for Error {
    fn from(error: jail::Error) -> Self {
        Self::Invalid(error.to_string())
    }
}

/// The jail's side. It ends when the socket does.
pub fn serve_unpacking(socket: &UnixStream, _: Vec<OwnedFd>) -> io::Result<()> {
    let channel = Channel(socket);
    let (folder, limits): (PathBuf, Limits) = channel.receive(|job, _| job)?;
    let mut unpacker = Unpacker::new(&folder, limits).map_err(io::Error::other)?;
    loop {
        let unpacked = channel.receive(|diff_id, packed| unpack(packed, diff_id, &mut unpacker))?;
        channel.send(&unpacked.err().map(|fault| fault.to_string()), io::empty())?;
    }
}

fn unpack(packed: impl Read, diff_id: Option<Digest>, unpacker: &mut Unpacker) -> Result<()> {
    let Some(diff_id) = diff_id else { return unpacker.apply(decompress(packed)?) };
    let mut tar = Digesting::new(decompress(packed)?);
    unpacker.apply((&mut tar).chain(io::repeat(0).take(MISSING_END_BYTES)))?;
    io::copy(&mut (&mut tar).take(MAX_TRAILING_BYTES), &mut io::sink())
        .map_err(failed("read its end"))?;
    diff_id.verify(tar.finish(), "its unpacked content")
}
