//! Giving disk space back: what crashes left, old cache entries, and evidence past its retention.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use evidence::{Action, AttemptDir, AttemptState};
use git::{Mirror, Origin};
use serde::Serialize;

use crate::Runner;
use crate::error::{Context, Error, Result, failed};

const DAY: Duration = Duration::from_secs(24 * 3600);
const MIRRORS_STAY: Duration = DAY.saturating_mul(30);

/// What one collection removed.
#[derive(Debug, Default, Serialize)]
pub struct Collected {
    /// Checkouts and snapshots.
    pub cache_entries: u64,
    pub mirrors: u64,
    pub images: Vec<String>,
    pub attempts: Vec<String>,
    /// Mirrors are not measured.
    pub bytes_freed: u64,
    /// Of checkouts, snapshots and images. Those in use stay, even beyond the budget.
    pub cache_bytes_left: u64,
    /// Each step that failed, and why.
    pub failures: BTreeMap<String, String>,
}

impl Runner {
    /// `cache_bytes` replaces `retention.cache_size`. `actor` is for the audit log, and `records` is
    /// the daemon's own step. A step that fails stops no other.
    pub fn collect_garbage(
        &self,
        cache_bytes: Option<u64>,
        actor: &str,
        records: &mut dyn FnMut() -> Result<()>,
    ) -> Collected {
        let budget = cache_bytes.unwrap_or(self.config().retention.cache_size.as_u64());
        let mut done = Collected::default();
        self.state().spend_reserve();
        let steps = [
            ("recovery", self.recover()),
            ("temporary folders", self.state().cache().and_then(|it| Ok(it.sweep()?))),
            ("unfinished images", self.state().images().and_then(|it| Ok(it.sweep()?))),
            ("cache", self.evict(budget, &mut done)),
            ("mirrors", self.evict_mirrors(MIRRORS_STAY, &mut done)),
            ("evidence", self.retain(actor, &mut done)),
            ("free space", self.give_way(&mut done)),
            ("records", records()),
        ];
        let failed =
            steps.into_iter().filter_map(|(step, it)| Some((step.into(), it.err()?.to_string())));
        done.failures = failed.collect();
        // On a full disk neither can be written, which doctor sees by itself.
        let _ = fs::write(self.failures_path(), serde_json::json!(done.failures).to_string());
        self.state().keep_reserve();
        done
    }

    /// The steps that failed in the last collection.
    pub fn gc_failures(&self) -> BTreeMap<String, String> {
        let kept = fs::read(self.failures_path()).unwrap_or_default();
        serde_json::from_slice(&kept).unwrap_or_default()
    }

    /// Fails if the disk has less than `limits.min_free_disk`, even once the cache has given way.
    pub fn make_room(&self) -> Result<()> {
        if self.is_short()? {
            self.state().spend_reserve();
            self.give_way(&mut Collected::default())?;
        }
        let floor = self.config().limits.min_free_disk;
        match self.is_short()? {
            false => Ok(()),
            true => Err(failed(format!(
                "the state directory's disk has less free than limits.min_free_disk ({floor}), and \
                 the cache can give no more; free some space, or set retention.evidence_size"
            ))),
        }
    }

    fn is_short(&self) -> Result<bool> {
        Ok(self.state().free_space()? < self.config().limits.min_free_disk.as_u64())
    }

    fn failures_path(&self) -> PathBuf {
        self.state().path().join("cache/gc-failures.json")
    }

    /// Only what runnerd can make again: not images, and not evidence.
    fn give_way(&self, done: &mut Collected) -> Result<()> {
        let cache = self.state().cache()?;
        let mut entries = if self.is_short()? { cache.entries()? } else { Vec::new() };
        entries.sort_by_key(|entry| entry.last_used);
        for entry in entries {
            if self.is_short()? && cache.evict(&entry)? {
                done.cache_entries += 1;
                done.bytes_freed += entry.bytes;
                done.cache_bytes_left = done.cache_bytes_left.saturating_sub(entry.bytes);
            }
        }
        if self.is_short()? { self.evict_mirrors(DAY, done) } else { Ok(()) }
    }

    /// An attempt holds no lock on its mirror, so one that was used since any began may be in use.
    fn evict_mirrors(&self, idle: Duration, done: &mut Collected) -> Result<()> {
        let began =
            |dir: AttemptDir| dir.receipt().ok()?.started_at.map(SystemTime::from)?.elapsed().ok();
        let idle =
            self.state().unfinished()?.into_iter().filter_map(began).fold(idle, Duration::max);
        let is_unpushed = |id: &str| {
            let dir = self.state().attempt_dir(id).ok().filter(|dir| dir.path().exists());
            dir.is_some_and(|dir| dir.receipt().map_or(true, |it| it.publication.is_none()))
        };
        done.mirrors += self.state().cache()?.evict_mirrors(idle, is_unpushed)?;
        Ok(())
    }

    /// Least recently used first. Images go last, since only a person can bring one back.
    fn evict(&self, budget: u64, collected: &mut Collected) -> Result<()> {
        let (cache, store) = (self.state().cache()?, self.state().images()?);
        let (mut entries, mut images) = (cache.entries()?, store.list()?);
        entries.sort_by_key(|entry| entry.last_used);
        images.sort_by_key(|image| image.last_used);
        // Names with one digest share their files, which go with the last name.
        let is_last = |index: usize| {
            images[index + 1..].iter().all(|later| later.digest != images[index].digest)
        };
        let image_bytes = |index: usize| if is_last(index) { images[index].bytes } else { 0 };
        let total =
            entries.iter().map(|entry| entry.bytes).chain((0..images.len()).map(image_bytes)).sum();

        let mut left: u64 = total;
        for entry in &entries {
            if (left > budget || budget == 0) && cache.evict(entry)? {
                left -= entry.bytes;
                collected.cache_entries += 1;
            }
        }
        for (index, image) in images.iter().enumerate() {
            match (left > budget).then(|| store.remove(&image.name)) {
                None | Some(Err(images::Error::InUse(_) | images::Error::NoSuchImage(_))) => {}
                Some(removed) => {
                    removed?;
                    left -= image_bytes(index);
                    collected.images.push(image.name.clone());
                }
            }
        }
        (collected.bytes_freed, collected.cache_bytes_left) = (total - left, left);
        Ok(())
    }

    /// Oldest first, and only attempts that have finished.
    fn retain(&self, actor: &str, collected: &mut Collected) -> Result<()> {
        let retention = &self.config().retention;
        if retention.evidence_age.is_none() && retention.evidence_size.is_none() {
            return Ok(());
        }
        // Two collections must not both remove, and log, one attempt.
        let turn = File::open(self.state().path().join("attempts"));
        let _turn = turn.and_then(|it| it.lock().map(|()| it)).context("wait for another gc")?;
        let attempts = self.state().attempts()?.into_iter();
        let measured = attempts
            .filter_map(|dir| measure(&dir).ok().map(|(bytes, changed)| (dir, bytes, changed)));
        let attempts: Vec<_> = measured.collect();
        let mut left: u64 = attempts.iter().map(|(_, bytes, _)| bytes).sum();
        for (dir, bytes, changed) in attempts {
            let too_old = retention
                .evidence_age
                .is_some_and(|age| changed.elapsed().unwrap_or_default() > age);
            let too_much = retention.evidence_size.is_some_and(|size| left > size.as_u64());
            // Until the daemon has stored a result, the folder is what says that the attempt ran.
            let is_over = || {
                Ok::<_, Error>(
                    dir.state()? == AttemptState::Finished && self.is_released(dir.attempt())?,
                )
            };
            if (too_old || too_much) && is_over()? {
                self.state().audit()?.append(
                    actor,
                    Some(dir.attempt()),
                    Action::EvidenceRemoved,
                )?;
                if let Some(origin) = dir.receipt()?.repo.and_then(|repo| Origin::parse(&repo).ok())
                {
                    Mirror::new(&self.state().cache()?, &origin).forget(dir.attempt())?;
                }
                self.state().remove(&dir)?;
                left -= bytes;
                collected.bytes_freed += bytes;
                collected.attempts.push(dir.attempt().into());
            }
        }
        Ok(())
    }
}

/// An attempt's size, and when it was last written to.
fn measure(dir: &AttemptDir) -> Result<(u64, SystemTime)> {
    let add = |(bytes, changed): (u64, SystemTime), file: std::io::Result<std::fs::DirEntry>| {
        let file = file?.metadata()?;
        Ok((bytes + file.len(), changed.max(file.modified()?)))
    };
    let files = dir.path().read_dir();
    files
        .and_then(|mut files| files.try_fold((0, SystemTime::UNIX_EPOCH), add))
        .context("measure evidence")
}
