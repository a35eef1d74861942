//! Items grouped by the call that each belongs to.

/// Those of all calls, in the order of the calls.
pub struct ByCall<T> {
    items: Vec<T>,
    /// Where each call's begin, and the last one's end.
    starts: Vec<u32>,
}

/// Is given every item twice: once to count it, and once to put it in its place.
pub struct Sorter<T> {
    sorted: ByCall<T>,
    is_counting: bool,
}

impl<T> Sorter<T> {
    #[inline]
    pub fn add(&mut self, call: u32, item: T) {
        let ByCall { items, starts } = &mut self.sorted;
        if self.is_counting {
            starts[call as usize + 2] += 1;
        } else {
            let place = &mut starts[call as usize + 1];
            items[*place as usize] = item;
            *place += 1;
        }
    }
}

impl<T: Clone + Default> ByCall<T> {
    /// It is a counting sort, so the items of one call keep the order in which `add_all` gives them.
    pub fn new(calls: usize, add_all: impl Fn(&mut Sorter<T>)) -> ByCall<T> {
        let empty = ByCall { items: Vec::new(), starts: vec![0; calls + 2] };
        let mut sorter = Sorter { sorted: empty, is_counting: true };
        add_all(&mut sorter);
        let mut count = 0;
        for start in &mut sorter.sorted.starts {
            count += *start;
            *start = count;
        }
        sorter.sorted.items = vec![T::default(); count as usize];
        sorter.is_counting = false;
        add_all(&mut sorter);
        sorter.sorted
    }

    #[inline]
    pub fn of_call(&self, call: u32) -> &[T] {
        &self.items[self.starts[call as usize] as usize..self.starts[call as usize + 1] as usize]
    }
}
