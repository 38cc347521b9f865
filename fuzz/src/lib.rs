//! What the fuzz targets share. `scripts/fuzz` runs them.

pub mod broker;

use std::os::unix::fs::chroot;

pub use libfuzzer_sys;
use nix::sched::{CloneFlags, unshare};

/// Makes a target of a function that panics at a fault, and otherwise says whether its parser
/// accepted the input. With `EXPECT_ACCEPTED` set, a refusal fails, which finds an outdated seed.
#[macro_export]
macro_rules! target {
    ($accepts:ident) => {
        $crate::libfuzzer_sys::fuzz_target!(|input: &[u8]| {
            assert!($accepts(input) || std::env::var_os("EXPECT_ACCEPTED").is_none());
        });
    };
}

/// Runs `work` on a thread whose root is a new, empty folder, so that a fault harms nothing else.
pub fn in_empty_root<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    let root = tempfile::tempdir_in("/dev/shm").unwrap();
    let confined = || {
        unshare(CloneFlags::CLONE_FS).unwrap();
        chroot(&root).and_then(|()| std::env::set_current_dir("/")).unwrap();
        work()
    };
    std::thread::scope(|scope| scope.spawn(confined).join().unwrap())
}

/// Moves the fuzzer's thread to a network with no route out, before its first socket.
pub fn seal() {
    static SEALED: std::sync::Once = std::sync::Once::new();
    SEALED.call_once(sealed::enter);
}

/// The input in pieces, whose size it chooses by its length.
pub fn pieces(input: &[u8]) -> impl Iterator<Item = &[u8]> {
    input.chunks(1 + input.len() % 7)
}

/// Whether a terminal would only show the text.
pub fn is_inert(text: &str) -> bool {
    !text.contains(|c: char| c.is_control() && !matches!(c, '\n' | '\t') || c == '\u{202e}')
}

/// A file that no input may change or reveal. It needs [`in_empty_root`].
pub mod canary {
    use std::fs;
    use std::os::unix::fs::MetadataExt;

    pub const PATH: &str = "/outside/canary";

    pub fn place() {
        fs::create_dir("/outside").and_then(|()| fs::write(PATH, "canary")).unwrap();
    }

    /// The root may have one more entry.
    pub fn assert_untouched() {
        let count = |folder| fs::read_dir(folder).unwrap().count();
        assert!(count("/") <= 2);
        assert_eq!((count("/outside"), fs::metadata(PATH).unwrap().nlink()), (1, 1));
        assert_eq!(fs::read(PATH).unwrap(), b"canary");
    }
}
