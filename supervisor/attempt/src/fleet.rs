//! An attempt that the store knows: its result there and, in a fleet, its evidence and its intent.

use std::fs::{self, File};
use std::path::Path;
use std::time::{Duration, Instant};

use evidence::{AttemptDir, AttemptState, Event, Files, Outcome, Receipt, Recorder};
use git::{Origin, Uploads, Watch};
use store::{Attempt, AttemptResult, Lease, Moved, Pin, Store, Tokens};

use crate::error::{Context, Error, Result, failed, invalid};
use crate::{Intent, Runner, State, new_id};

/// A file in an attempt's folder that names the fleet's blob with the same content.
const BLOB: &str = "blob";
const COMMIT: &str = "commit.bundle";
/// How long a try that has lost its lease may take to stop.
const STOPPING: Duration = Duration::from_secs(30);
/// A record must stay small, and the receipt has the whole text.
const MAX_ERROR_BYTES: usize = 2000;

impl State {
    /// Brings the evidence of an attempt that the fleet has finished here, unless it is here.
    pub(crate) fn fetch(&self, dir: &AttemptDir) -> Result<()> {
        let Some(Attempt { evidence: Some(blob), .. }) = self.in_fleet(dir.attempt())? else {
            return Ok(());
        };
        self.copy_keys()?;
        self.fetch_blob(dir, &blob)
    }

    /// The fleet's record of an attempt. There is none on one host, or of `runnerd run`.
    pub(crate) fn in_fleet(&self, id: &str) -> Result<Option<Attempt>> {
        self.fleet().map_or(Ok(None), |fleet| find(fleet, id))
    }

    /// Whether the folder is one try of an attempt of the fleet, and not its finished evidence.
    pub(crate) fn is_fleets_try(&self, dir: &AttemptDir) -> Result<bool> {
        let attempt = self.in_fleet(dir.attempt())?;
        Ok(attempt.is_some_and(|attempt| !attempt.evidence.is_some_and(|blob| holds(dir, &blob))))
    }

    /// Makes the folder a copy of a blob, unless it is one.
    pub fn fetch_blob(&self, dir: &AttemptDir, blob: &str) -> Result<()> {
        let is_here = || holds(dir, blob);
        let Some(fleet) = self.fleet().filter(|_| !is_here()) else { return Ok(()) };
        let staged = self.stage(dir, &fleet.blobs().get(blob)?)?;
        fs::write(staged.path().join(BLOB), blob).context("note where evidence came from")?;
        let _lock = self.lock_folders()?;
        if is_here() { Ok(()) } else { self.install(staged.path(), dir) }
    }

    /// Clears the place of an attempt that this host no longer holds. What a lost try recorded is
    /// kept in `lost/`, since it is nowhere else.
    pub fn set_aside(&self, id: &str) -> Result<()> {
        let dir = self.attempt_dir(id)?;
        if !dir.path().exists() {
            return Ok(());
        }
        let _lock = self.lock_folders()?;
        let fetched = dir.path().join(BLOB).exists() && !self.is_fleets_try(&dir)?;
        if fetched { Ok(()) } else { self.vacate(&dir) }
    }

    /// Deletes lost tries, and copies that a crash left unfinished, once they are `age` old.
    pub fn remove_lost(&self, age: Duration) -> Result<()> {
        for entry in self.lost()?.read_dir().context("list lost tries")?.flatten() {
            let changed = entry.metadata().and_then(|about| about.modified());
            if changed.is_ok_and(|time| time.elapsed().unwrap_or_default() > age) {
                fs::remove_dir_all(entry.path()).context("delete a lost try")?;
            }
        }
        Ok(())
    }

    fn stage(&self, dir: &AttemptDir, files: &Files) -> Result<tempfile::TempDir> {
        use std::os::unix::fs::PermissionsExt;
        let private = fs::Permissions::from_mode(0o700);
        let staged = tempfile::Builder::new()
            .permissions(private)
            .tempdir_in(self.lost()?)
            .context("make a folder for evidence")?;
        dir.stage(staged.path(), files, self.keys()?.data_key())?;
        AttemptDir::new(staged.path(), dir.attempt()).sync()?;
        Ok(staged)
    }

    fn install(&self, staged: &Path, dir: &AttemptDir) -> Result<()> {
        self.vacate(dir)?;
        fs::rename(staged, dir.path()).context("put evidence in its place")
    }

    fn vacate(&self, dir: &AttemptDir) -> Result<()> {
        let deadline = Instant::now() + STOPPING;
        while dir.state()? == AttemptState::Live {
            if Instant::now() > deadline {
                return Err(failed(format!(
                    "an earlier try of {} is still stopping here; try again",
                    dir.attempt()
                )));
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        if dir.path().join(BLOB).exists() {
            self.remove(dir)?;
        } else if dir.path().exists() {
            fs::rename(dir.path(), self.lost()?.join(new_id(dir.attempt())))
                .context("set a lost try aside")?;
        }
        self.mark_finished(dir.attempt());
        Ok(())
    }

    fn lost(&self) -> Result<std::path::PathBuf> {
        let lost = self.path().join("lost");
        std::os::unix::fs::DirBuilderExt::mode(&mut fs::DirBuilder::new(), 0o700)
            .recursive(true)
            .create(&lost)
            .context("make lost/")?;
        Ok(lost)
    }

    /// Held while an attempt's folder is replaced.
    fn lock_folders(&self) -> Result<File> {
        let lock = File::open(self.lost()?).context("open lost/")?;
        lock.lock().context("lock lost/")?;
        Ok(lock)
    }
}

impl Runner {
    /// Makes a finished attempt's evidence durable: on this disk, and in a fleet in a new blob too.
    pub fn keep_evidence(&self, id: &str) -> Result<Option<String>> {
        let dir = self.state().attempt_dir(id)?;
        if dir.state()? == AttemptState::Absent {
            return Ok(None);
        }
        let Some(fleet) = self.state().fleet() else { return Ok(dir.sync().map(|()| None)?) };
        let blob = fleet.blobs().put(id, &dir.files(fleet.key())?)?;
        dir.sync()?;
        fs::write(dir.path().join(BLOB), &blob).context("note where evidence went")?;
        Ok(Some(blob))
    }

    /// What the store keeps of a receipt.
    pub fn result_of(&self, receipt: &Receipt) -> AttemptResult {
        let pin = || {
            let (mut first_commit, policy_commit) =
                (receipt.base_commit.clone()?, receipt.policy.commit.clone()?);
            for record in self.state().attempt_dir(&receipt.attempt).ok()?.events().ok()?.flatten()
            {
                match record.event {
                    Event::Pinned { setup_commit: Some(commit), .. } => first_commit = commit,
                    Event::Policy(policy) => {
                        return Some(Pin { first_commit, policy_commit, policy });
                    }
                    _ => {}
                }
            }
            None
        };
        AttemptResult {
            outcome: receipt.outcome.unwrap_or(Outcome::Failed),
            error: receipt
                .error
                .as_ref()
                .map(|error| error[..error.floor_char_boundary(MAX_ERROR_BYTES)].to_owned()),
            tokens: Tokens {
                input: receipt.model.input_tokens,
                output: receipt.model.output_tokens,
            },
            files_edited: receipt.change.files_edited,
            lines_changed: receipt.change.lines_changed,
            publication: receipt.publication.clone(),
            agent_ran: receipt.change.judged,
            question: receipt.question.clone(),
            pin: pin(),
        }
    }

    /// Stores the verified commit and the evidence so far, for whichever host comes to push it.
    pub fn share_intent(&self, id: &str, intent: &Intent<'_>) -> Result<store::Intent> {
        let store = self.store()?;
        let mut commit = intent.mirror.uploads(intent.stored.id())?.into_files();
        commit
            .insert(COMMIT.into(), intent.mirror.export_stored(intent.stored, &Watch::default())?);
        Ok(store::Intent {
            publishing: intent.publishing.clone(),
            commit: store.blobs().put(id, &commit)?,
            evidence: store.blobs().put(id, &self.state().attempt_dir(id)?.files(store.key())?)?,
        })
    }

    /// Finishes an attempt whose host was lost after it took the intent. Only the push is repeated.
    pub fn adopt(
        &self,
        attempt: &Attempt,
        intent: &store::Intent,
        lease: &Lease,
    ) -> Result<Receipt> {
        let (state, store) = (self.state(), self.store()?);
        let dir = state.attempt_dir(&attempt.id)?;
        let staged = state.stage(&dir, &store.blobs().get(&intent.evidence)?)?;
        let mut recorder = {
            let _lock = state.lock_folders()?;
            state.install(staged.path(), &dir)?;
            Recorder::reopen(&dir, &state.keys()?)?
        };
        let text = format!(
            "Host {} was lost after the gate had passed. Host {} took over the push of the verified commit.",
            attempt.lost_by.last().map_or("?", String::as_str),
            store.host()
        );
        recorder.append_all([Event::Notice { text }, intent.publishing.clone().into()])?;
        // Even without the commit, the branch may show that the lost host had pushed it.
        if let Err(error) = self.import_commit(recorder.receipt(), intent) {
            recorder.append(Event::Notice {
                text: format!("The commit could not be fetched: {error}"),
            })?;
        }
        state.audit_egress(recorder.receipt())?;
        let spent = self.result_of(recorder.receipt()).tokens;
        store.renew(lease, spent)?;
        Ok(self.finish_push(&dir, recorder, None))
    }

    /// In a fleet, the commit of a failed push may be on another host.
    pub(crate) fn fetch_commit(&self, receipt: &Receipt) -> Result<()> {
        let intent = self.state().in_fleet(&receipt.attempt)?.and_then(|attempt| attempt.intent);
        intent.map_or(Ok(()), |intent| self.import_commit(receipt, &intent))
    }

    /// False while a daemon has yet to store the attempt's result.
    pub(crate) fn is_released(&self, id: &str) -> Result<bool> {
        Ok(find(self.store()?, id)?.is_none_or(|attempt| attempt.result.is_some()))
    }

    /// Tells the store, and so the attempt's session, of a push that was tried again.
    pub(crate) fn amend(&self, receipt: Receipt) -> Result<Receipt> {
        let (store, id) = (self.store()?, &receipt.attempt);
        if find(store, id)?.is_some_and(|attempt| attempt.result.is_some()) {
            store.amend(id, &self.result_of(&receipt), self.keep_evidence(id)?.as_deref())?;
        }
        Ok(receipt)
    }

    fn import_commit(&self, receipt: &Receipt, intent: &store::Intent) -> Result<()> {
        let mut files = self.store()?.blobs().get(&intent.commit)?;
        let bundle = files.remove(COMMIT).unwrap_or_default();
        let export = (&bundle[..], &Uploads::from_files(files)?);
        let source =
            self.source(&Origin::parse(receipt.repo.as_deref().unwrap_or_default())?, None)?;
        let commit = intent.publishing.commit.parse()?;
        Ok(source
            .mirror
            .import_stored(&receipt.attempt, &commit, export, &source.access, &Watch::default())
            .map(drop)?)
    }

    /// The store that this host had before it joined a fleet, if it had one.
    pub fn local_store(&self) -> Result<Option<Store>> {
        let state = self.state();
        let open = || {
            Ok::<_, Error>(Store::open(
                state.path(),
                state.local_keys()?.data_key().clone(),
                state.audit()?,
            )?)
        };
        Store::exists(state.path()).then(open).transpose()
    }

    /// Encrypts this host's evidence with the fleet's key, and adds its store to the fleet's.
    pub fn move_to_fleet(&self, actor: &str) -> Result<Moved> {
        let state = self.state();
        let fleet = state.fleet().ok_or_else(|| {
            invalid("there is no fleet to move to; add [fleet] to the configuration")
        })?;
        // The first call checks the key, before anything is encrypted with it.
        fleet.depth()?;
        let (local, local_keys) = (self.local_store()?, state.local_keys()?);
        local.iter().try_for_each(Store::check_at_rest)?;
        for dir in state.attempts()?.iter().filter(|dir| dir.files(fleet.key()).is_err()) {
            if dir.state()? == AttemptState::Live {
                return Err(evidence::Error::Live(dir.attempt().into()).into());
            }
            let staged = state.stage(dir, &dir.files(local_keys.data_key())?)?;
            let (cwd, swap) = (rustix::fs::CWD, rustix::fs::RenameFlags::EXCHANGE);
            let swapped = rustix::fs::renameat_with(cwd, staged.path(), cwd, dir.path(), swap);
            swapped.map_err(std::io::Error::from).context("replace evidence")?;
        }
        let upload = |id: &str| {
            self.keep_evidence(id).map_err(|cause| store::Error::Storage {
                action: format!("move the evidence of {id}"),
                cause: cause.to_string(),
            })
        };
        Ok(local
            .map(|local| local.move_into(fleet, actor, upload))
            .transpose()?
            .unwrap_or_default())
    }
}

fn holds(dir: &AttemptDir, blob: &str) -> bool {
    fs::read(dir.path().join(BLOB)).is_ok_and(|name| name == blob.as_bytes())
}

fn find(store: &Store, id: &str) -> Result<Option<Attempt>> {
    match store.attempt(id) {
        Err(store::Error::NotFound(_)) => Ok(None),
        found => Ok(Some(found?)),
    }
}
