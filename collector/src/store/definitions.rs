//! Items that a profile defines once, with consecutive ids, and then refers to by id.

use rankscope_format::records::Defined;

pub struct Definitions<T> {
    written: u32,
    new: Vec<T>,
}

impl<T> Default for Definitions<T> {
    fn default() -> Self {
        Definitions { written: 0, new: Vec::new() }
    }
}

impl<T> Definitions<T> {
    pub fn next_id(&self) -> u32 {
        self.written + self.new.len() as u32
    }

    pub fn define(&mut self, item: T) -> u32 {
        self.new.push(item);
        self.next_id() - 1
    }

    /// Those defined since the last time, if there are any.
    pub fn take(&mut self) -> Option<Defined<T>> {
        let first = self.written;
        self.written = self.next_id();
        unless_empty(std::mem::take(&mut self.new)).map(|items| Defined { first, items })
    }
}

pub fn unless_empty<T>(items: Vec<T>) -> Option<Vec<T>> {
    (!items.is_empty()).then_some(items)
}
