//! A list that keeps each number in only the bytes that it needs. Ranks' lists are most of what a large job holds.

use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub struct Packed<T> {
    /// One item after another, in postcard's encoding.
    bytes: Box<[u8]>,
    item: PhantomData<T>,
}

impl<T> Default for Packed<T> {
    fn default() -> Self {
        Packed { bytes: Box::default(), item: PhantomData }
    }
}

impl<T: Serialize + DeserializeOwned> Packed<T> {
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = T> + use<'_, T> {
        let mut reader = postcard::Deserializer::from_bytes(&self.bytes);
        std::iter::from_fn(move || T::deserialize(&mut reader).ok())
    }
}

/// It may copy the list, so add many items at once.
impl<T: Serialize> Extend<T> for Packed<T> {
    fn extend<I: IntoIterator<Item = T>>(&mut self, items: I) {
        const USUAL_BYTES: usize = 16;
        let items = items.into_iter();
        let mut bytes = Vec::from(std::mem::take(&mut self.bytes));
        bytes.reserve_exact(USUAL_BYTES * items.size_hint().0);
        for item in items {
            bytes = postcard::to_extend(&item, bytes).expect("numbers can be written");
        }
        self.bytes = bytes.into();
    }
}

impl<T: Serialize> FromIterator<T> for Packed<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let mut packed = Packed::default();
        packed.extend(items);
        packed
    }
}
