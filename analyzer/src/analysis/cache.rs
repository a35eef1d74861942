//! Results that are costly to work out, kept by their type.

use std::any::{Any, TypeId};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use rustc_hash::FxHashMap;

type Slot = Arc<OnceLock<Arc<dyn Any + Send + Sync>>>;

#[derive(Default)]
pub struct Cache(Mutex<FxHashMap<TypeId, Slot>>);

impl Cache {
    /// A second thread that asks meanwhile waits for the first one's result.
    pub fn get_or_make<T: Any + Send + Sync>(&self, make: impl FnOnce() -> T) -> Arc<T> {
        let slot = self
            .0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(TypeId::of::<T>())
            .or_default()
            .clone();
        let value = slot.get_or_init(|| Arc::new(make())).clone();
        value.downcast().expect("it is kept under its own type")
    }
}
