//! What the monitor holds for the supervisor, by id.
//!
//! An object holds those that it depends on. So no order of releases frees uids or a cgroup while a
//! process still has them.

use std::any::Any;
use std::collections::BTreeMap;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::bounds::refuse;
use crate::request::Id;

type Object = Arc<dyn Any + Send + Sync>;

/// Dropping an object can take long, so that never happens under the lock.
#[derive(Default)]
pub(super) struct Objects {
    all: Mutex<BTreeMap<Id, Object>>,
    next: AtomicU64,
}

impl Objects {
    pub(super) fn add(&self, object: impl Any + Send + Sync) -> Id {
        let id = self.next.fetch_add(1, Ordering::Relaxed);
        self.all().insert(id, Arc::new(object));
        id
    }

    pub(super) fn get<T: Any + Send + Sync>(&self, id: Id) -> io::Result<Arc<T>> {
        let found = self.all().get(&id).cloned().and_then(|object| object.downcast().ok());
        found.map_or_else(|| refuse(format_args!("the id {id}, which names no such thing")), Ok)
    }

    pub(super) fn any<T: Any>(&self, test: impl Fn(&T) -> bool) -> bool {
        self.all().values().any(|object| object.downcast_ref().is_some_and(&test))
    }

    pub(super) fn release(&self, id: Id) -> io::Result<()> {
        let object = self.all().remove(&id);
        object.map_or_else(|| refuse(format_args!("the id {id}, which names nothing")), |_| Ok(()))
    }

    pub(super) fn release_all<T: Any>(&self) {
        drop(self.take_all::<T>());
    }

    /// Lets go of them without undoing what they stand for.
    pub(super) fn forget_all<T: Any>(&self) {
        std::mem::forget(self.take_all::<T>());
    }

    /// Newest first.
    pub(super) fn clear(&self) {
        let all = std::mem::take(&mut *self.all());
        all.into_values().rev().for_each(drop);
    }

    fn take_all<T: Any>(&self) -> Vec<(Id, Object)> {
        self.all().extract_if(.., |_, object| object.is::<T>()).collect()
    }

    fn all(&self) -> MutexGuard<'_, BTreeMap<Id, Object>> {
        self.all.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
