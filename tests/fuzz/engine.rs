//! A seeded mutation fuzzer. It sees no coverage, only whether the parser accepted an input, and
//! mutates accepted inputs further.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

/// Without `FUZZ_SECONDS`, so that every run tries the same inputs.
const RUNS: usize = 2000;
const MAX_INPUT: usize = 32 << 10;
const MAX_POOL: usize = 256;
const SLOW: Duration = Duration::from_secs(10);

const WORDS: &[&[u8]] = &[
    b"0",
    b"-1",
    b"1e999",
    b"65536",
    b"18446744073709551615",
    b"18446744073709551616",
    b"null",
    b"[]",
    b"{}",
    b"[[[[[[[[",
    b"\"\"",
    b"\"",
    b",",
    b":",
    b".",
    b"..",
    b"/",
    b"../",
    b"*",
    b"@",
    b"\\",
    b"\\u0000",
    b"\\u001b[2J",
    b"\\ud800",
    b"\0",
    b"\r",
    b"\n",
    b"\r\n\r\n",
    b" ",
    b"\xff",
    b"\xc0\x0c",
    b"\xef\xbb\xbf",
    b"\xe2\x80\xae",
    b"\xc3\xa9",
    b"\xf0\x9f\x92\xa5",
    b".wh.",
];

/// Counts those of every thread, since a runtime hides a task's panic.
static PANICS: AtomicUsize = AtomicUsize::new(0);

/// SplitMix64.
struct Random(u64);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ (mixed >> 31)) % bound.max(1) as u64) as usize
    }

    fn pick<'a, T>(&mut self, all: &'a [T]) -> &'a T {
        &all[self.below(all.len())]
    }

    /// A few bytes, or the word or number that is there. Padding is seldom worth a mutation.
    fn span(&mut self, bytes: &[u8]) -> std::ops::Range<usize> {
        let mut places = std::iter::repeat_with(|| self.below(bytes.len() + 1)).take(8);
        let at = places.find(|at| bytes.get(*at) != Some(&0));
        let at = at.unwrap_or_else(|| self.below(bytes.len() + 1));
        let is_word = |byte: &&u8| byte.is_ascii_alphanumeric() || **byte == b'_';
        match self.below(4) {
            0 => at..at,
            1 => at..bytes.len().min(at + 1 + self.below(16)),
            _ => {
                let before = bytes[..at].iter().rev().take_while(is_word).count();
                at - before..at + bytes[at..].iter().take_while(is_word).count()
            }
        }
    }

    fn mutate(&mut self, pool: &[Vec<u8>]) -> Vec<u8> {
        let mut bytes = self.pick(pool).clone();
        for _ in 0..=self.below(3) {
            let span = self.span(&bytes);
            let mut new = match self.below(16) {
                0 => {
                    bytes.truncate(span.start);
                    continue;
                }
                1 => Vec::new(),
                2 => bytes[span.clone()].repeat(1 << self.below(10)),
                3..7 => {
                    let (flip, at) = (1 << self.below(8), self.below(bytes.len()));
                    let at = if self.below(2) == 0 { at } else { span.start };
                    bytes.get_mut(at).into_iter().for_each(|byte| *byte ^= flip);
                    continue;
                }
                7..12 => self.pick(WORDS).to_vec(),
                _ => {
                    let other = self.pick(pool);
                    other[self.span(other)].into()
                }
            };
            // A binary format survives only a change that moves nothing.
            if bytes.contains(&0) && self.below(4) != 0 {
                new.truncate(bytes.len() - span.start);
                new.resize(new.len().max(span.len()), 0);
                bytes[span.start..][..new.len()].copy_from_slice(&new);
            } else {
                bytes.splice(span, new);
            }
        }
        bytes.truncate(MAX_INPUT);
        bytes
    }
}

/// `target` panics at a fault, and otherwise says whether the input was accepted.
pub(crate) fn fuzz(name: &str, samples: &[Vec<u8>], mut target: impl FnMut(&[u8]) -> bool) {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            PANICS.fetch_add(1, SeqCst);
            report(panic);
        }));
    });
    let setting = |name| std::env::var(name).ok();
    let seed = setting("FUZZ_SEED").map_or(1, |seed| seed.parse().unwrap());
    let time = setting("FUZZ_SECONDS").map(|time| Duration::from_secs_f64(time.parse().unwrap()));
    let mut judge = |input: &[u8]| {
        let (panics, start) = (PANICS.load(SeqCst), Instant::now());
        match panic::catch_unwind(AssertUnwindSafe(|| target(input))) {
            Ok(accepted) if PANICS.load(SeqCst) == panics && start.elapsed() < SLOW => accepted,
            _ => {
                panic!("{name} failed or hung, with seed {seed}, at b\"{}\"", input.escape_ascii())
            }
        }
    };
    for sample in samples {
        assert!(judge(sample), "{name} refuses the sample {}", sample.escape_ascii());
    }

    let (mut random, mut pool, start) = (Random(seed), samples.to_vec(), Instant::now());
    let (mut runs, mut accepted) = (0, 0);
    while time.map_or(runs < RUNS, |time| start.elapsed() < time) {
        let from = if random.below(2) == 0 { samples } else { &pool };
        let input = random.mutate(from);
        runs += 1;
        if judge(&input) {
            accepted += 1;
            if pool.len() == MAX_POOL {
                pool.swap_remove(random.below(MAX_POOL));
            }
            pool.push(input);
        }
    }
    println!("{name}: {runs} inputs, {accepted} accepted, seed {seed}");
    assert!(0 < accepted && accepted < runs, "the mutations of {name} all had one fate");
}
