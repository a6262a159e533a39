//! Derived values that know what they were made from, so that nothing has to remember to drop them.

use std::any::Any;
use std::ops::Deref;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::error::Result;

/// Stands for one version of a value that is too large to compare. No two are made alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp(u64);

impl Stamp {
    pub fn new() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// A value that cannot be changed without getting a new stamp.
pub struct Stamped<T>(T, Stamp);

impl<T> Stamped<T> {
    pub fn new(value: T) -> Self {
        Self(value, Stamp::new())
    }

    pub fn stamp(&self) -> Stamp {
        self.1
    }

    pub fn edit(&mut self) -> &mut T {
        self.1 = Stamp::new();
        &mut self.0
    }
}

impl<T> Deref for Stamped<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// The last value that was made, with a key that lists all that it was made from.
#[derive(Debug)]
pub struct Cache<K, V>(Mutex<Option<(K, Arc<V>)>>);

impl<K, V> Default for Cache<K, V> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<K: PartialEq, V> Cache<K, V> {
    fn slot(&self) -> MutexGuard<'_, Option<(K, Arc<V>)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn get(&self, key: K, make: impl FnOnce() -> Result<V>) -> Result<Arc<V>> {
        // A stale value goes first, since its successor may need its memory.
        let held = self.slot().take().filter(|(old, _)| *old == key);
        let value = held.map_or_else(|| make().map(Arc::new), |(_, value)| Ok(value))?;
        *self.slot() = Some((key, Arc::clone(&value)));
        Ok(value)
    }
}

impl<K: PartialEq, V> Cache<K, Mutex<V>> {
    /// Lends out a value that `work` changes. One that a panic left half used is made afresh.
    pub fn lend<T>(
        &self,
        key: K,
        make: impl FnOnce() -> Result<V>,
        work: impl FnOnce(&mut V) -> Result<T>,
    ) -> Result<T> {
        self.slot().take_if(|(_, value)| value.is_poisoned());
        let value = self.get(key, || make().map(Mutex::new))?;
        work(&mut value.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

type Shelved = Vec<(usize, Arc<dyn Any + Send + Sync>)>;

/// Values that are made from the shelf's owner, by their type and a number. Unless it is open, it
/// keeps none.
#[derive(Default)]
pub struct Shelf(Option<Mutex<Shelved>>);

impl Shelf {
    pub fn open() -> Self {
        Self(Some(Mutex::default()))
    }

    pub fn get<V: Any + Send + Sync>(
        &self,
        number: usize,
        make: impl FnOnce() -> Result<V>,
    ) -> Result<Arc<V>> {
        let Some(shelf) = &self.0 else { return make().map(Arc::new) };
        // Not locked during `make`, whose thread may take up another task that comes here.
        let lock = || shelf.lock().unwrap_or_else(PoisonError::into_inner);
        let find = |shelved: &Shelved| {
            let mut numbered = shelved.iter().filter(|item| item.0 == number);
            numbered.find_map(|item| Arc::clone(&item.1).downcast().ok())
        };
        if let Some(value) = find(&lock()) {
            return Ok(value);
        }
        let (value, mut shelved) = (Arc::new(make()?), lock());
        if find(&shelved).is_none() {
            shelved.push((number, value.clone()));
        }
        Ok(value)
    }
}
