//! Items with ids that are consecutive, except where a chunk was lost.

#[derive(Clone)]
pub struct ById<T>(Vec<(u32, Vec<T>)>);

impl<T> Default for ById<T> {
    fn default() -> Self {
        ById(Vec::new())
    }
}

impl<T> ById<T> {
    /// An id that is out of order is left undefined.
    pub fn define(&mut self, id: u32, item: T) {
        self.define_all(id, [item]);
    }

    /// The same, for those with ids from `first` on.
    pub fn define_all(&mut self, first: u32, new: impl IntoIterator<Item = T>) {
        let next = self.0.last().map(|(first, items)| u64::from(*first) + items.len() as u64);
        match (next, self.0.last_mut()) {
            (Some(next), Some((_, items))) if next == u64::from(first) => items.extend(new),
            (Some(next), _) if next > u64::from(first) => {}
            _ => self.0.push((first, new.into_iter().collect())),
        }
    }

    /// Each stretch of consecutive ids, with its first.
    pub fn into_runs(self) -> Vec<(u32, Vec<T>)> {
        self.0
    }

    #[inline]
    pub fn get(&self, id: u32) -> Option<&T> {
        let (first, items) = &self.0[self.0.partition_point(|(first, _)| *first <= id).checked_sub(1)?];
        items.get((id - *first) as usize)
    }

    pub fn map<U>(&self, change: impl Fn(&T) -> U) -> ById<U> {
        ById(self.0.iter().map(|(first, items)| (*first, items.iter().map(&change).collect())).collect())
    }

    pub fn get_mut(&mut self, id: u32) -> Option<&mut T> {
        let run = self.0.partition_point(|(first, _)| *first <= id).checked_sub(1)?;
        let (first, items) = &mut self.0[run];
        items.get_mut((id - *first) as usize)
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter().flat_map(|(_, items)| items)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.0.iter_mut().flat_map(|(_, items)| items)
    }

    pub fn into_items(self) -> impl Iterator<Item = T> {
        self.0.into_iter().flat_map(|(_, items)| items)
    }
}
