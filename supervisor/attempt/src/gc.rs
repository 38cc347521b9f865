//! Giving disk space back: what crashes left, old cache entries, and evidence past its retention.

use std::time::SystemTime;

use evidence::{Action, AttemptDir, AttemptState};
use git::{Mirror, Origin};
use serde::Serialize;

use crate::Runner;
use crate::error::{Context, Error, Result};

/// What one collection removed.
#[derive(Debug, Default, Serialize)]
pub struct Collected {
    /// Checkouts and snapshots.
    pub cache_entries: u64,
    pub images: Vec<String>,
    pub attempts: Vec<String>,
    pub bytes_freed: u64,
    /// Of checkouts, snapshots and images. Those in use stay, even beyond the budget.
    pub cache_bytes_left: u64,
}

impl Runner {
    /// `cache_bytes` replaces `retention.cache_size`. `actor` is for the audit log.
    pub fn collect_garbage(&self, cache_bytes: Option<u64>, actor: &str) -> Result<Collected> {
        crate::check_can_confine()?;
        self.recover()?;
        let mut collected = Collected::default();
        self.evict(
            cache_bytes.unwrap_or(self.config().retention.cache_size.as_u64()),
            &mut collected,
        )?;
        self.retain(actor, &mut collected)?;
        Ok(collected)
    }

    /// Least recently used first. Images go last, since only a person can bring one back.
    fn evict(&self, budget: u64, collected: &mut Collected) -> Result<()> {
        let (cache, store) = (self.state().cache()?, self.state().images()?);
        cache.sweep()?;
        store.sweep()?;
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
