//! One rank's ends of messages and its parts in collectives, from the operations in its trace.

use std::collections::VecDeque;
use std::hash::Hash;

use indexmap::IndexMap;
use rankscope_format::events::{Communicator, Operation};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::model::timeline::{Message, NO_CALL, Part};

/// Stands for the call that completes a request, until that is read.
pub const PENDING: u32 = NO_CALL - 1;

/// A negative source or tag means that no message is known to have arrived.
#[derive(Clone, Copy)]
pub struct Receive {
    pub post: u32,
    pub received: u32,
    pub source: i32,
    pub tag: i32,
}

/// A probe that found a message and left it.
#[derive(Clone, Copy)]
pub struct Peek {
    pub communicator: u64,
    /// How many receives had been posted there.
    pub posted: usize,
    pub call: u32,
    pub source: i32,
    pub tag: i32,
}

pub type Lists<K, T> = IndexMap<K, Vec<T>, FxBuildHasher>;

#[derive(Clone, Copy)]
enum Side {
    Send,
    Receive,
    Collective,
}

/// An operation that has not completed.
#[derive(Clone, Copy)]
struct Open {
    /// That of the call which began it.
    serial: u64,
    side: Side,
    list: usize,
    at: usize,
}

/// Each list is in the order in which the rank began its operations.
#[derive(Default)]
pub struct Ends {
    /// By communicator, own rank there, and world rank of the receiver. A cancelled one has a negative tag.
    pub sends: Lists<(u64, u32, u32), Message>,
    pub receives: Lists<u64, Receive>,
    pub peeks: Vec<Peek>,
    /// By communicator and its size.
    pub collectives: Lists<(u64, u32), Part>,
    pub communicators: Vec<Communicator>,
    /// Oldest first, since a handle may be shared or reused early.
    requests: FxHashMap<u64, VecDeque<Open>>,
    serial: u64,
}

/// For each operation of each list, whether it is done with. A list with no flags has none that is.
#[derive(Default)]
pub struct Retired {
    pub sends: Vec<Vec<bool>>,
    pub receives: Vec<Vec<bool>>,
    pub collectives: Vec<Vec<bool>>,
    pub peeks: Vec<bool>,
}

/// For each list, its new index, and how many of its operations stay before each of the old ones and the end.
type Moves = Vec<(usize, Vec<usize>)>;

fn retire_from<K: Hash + Eq, T>(lists: &mut Lists<K, T>, retired: &[Vec<bool>]) -> Moves {
    let mut moves = Moves::new();
    let mut kept_lists = 0;
    lists.retain(|_, list| {
        let mut flags = retired.get(moves.len()).into_iter().flatten();
        let mut places = Vec::with_capacity(list.len() + 1);
        let mut kept = 0;
        list.retain(|_| {
            let stays = flags.next() != Some(&true);
            places.push(kept);
            kept += usize::from(stays);
            stays
        });
        places.push(kept);
        moves.push((kept_lists, places));
        kept_lists += usize::from(kept > 0);
        kept > 0
    });
    moves
}

impl Ends {
    /// Returns the list's index, and the item's in it.
    #[inline]
    pub fn push<K: Hash + Eq, T>(lists: &mut Lists<K, T>, key: K, item: T) -> (usize, usize) {
        let entry = lists.entry(key);
        let index = entry.index();
        let list = entry.or_default();
        list.push(item);
        (index, list.len() - 1)
    }

    /// Those of one call. `None` if one is malformed.
    #[inline]
    pub fn apply(&mut self, operations: &[Operation], call: u32) -> Option<()> {
        self.serial += 1;
        operations.iter().try_for_each(|&operation| self.apply_one(operation, call))
    }

    fn apply_one(&mut self, operation: Operation, call: u32) -> Option<()> {
        let communicator = |index: u32| self.communicators.get(index as usize).copied();
        let done = |request| if request == 0 { call } else { PENDING };
        let (request, side, (list, at)) = match operation {
            Operation::Send { comm, to, tag, bytes, request } => {
                let comm = communicator(comm)?;
                let message =
                    Message { send: call, sent: done(request), post: NO_CALL, received: NO_CALL, bytes, tag };
                (request, Side::Send, Ends::push(&mut self.sends, (comm.id, comm.rank, to), message))
            }
            Operation::Post { comm, source, tag, request } => {
                let receive = Receive { post: call, received: done(request), source, tag };
                (request, Side::Receive, Ends::push(&mut self.receives, communicator(comm)?.id, receive))
            }
            Operation::Collective { comm, is_root, bytes, request } => {
                let comm = communicator(comm)?;
                let part = Part { call, done: done(request), is_root, bytes, collective: 0 };
                (request, Side::Collective, Ends::push(&mut self.collectives, (comm.id, comm.size), part))
            }
            Operation::Peek { comm, source, tag } => {
                let communicator = communicator(comm)?.id;
                let posted = self.receives.get(&communicator).map_or(0, Vec::len);
                self.peeks.push(Peek { communicator, posted, call, source, tag });
                return Some(());
            }
            Operation::Renamed(old, new) => {
                let moved = self.requests.remove(&old).unwrap_or_default();
                self.requests.entry(new).or_default().extend(moved);
                return Some(());
            }
            Operation::Received { request, .. }
            | Operation::Done(request)
            | Operation::Freed(request)
            | Operation::Dropped(request) => {
                self.complete(request, operation, call);
                return Some(());
            }
        };
        if request != 0 {
            self.requests.entry(request).or_default().push_back(Open { serial: self.serial, side, list, at });
        }
        Some(())
    }

    fn complete(&mut self, request: u64, how: Operation, call: u32) {
        let Some(queue) = self.requests.get_mut(&request) else { return };
        let began = queue.front().map(|open| open.serial);
        let call = if matches!(how, Operation::Freed(_)) { NO_CALL } else { call };
        // `MPI_Isendrecv` has two operations to a request.
        while let Some(Open { side, list, at, .. }) = queue.pop_front_if(|open| Some(open.serial) == began) {
            match side {
                Side::Send => {
                    let message = &mut self.sends[list][at];
                    message.sent = call;
                    if let Operation::Dropped(_) = how {
                        message.tag = -1;
                    }
                }
                Side::Collective => self.collectives[list][at].done = call,
                Side::Receive => {
                    let receive = &mut self.receives[list][at];
                    receive.received = call;
                    match how {
                        Operation::Received { source, tag, .. } => {
                            (receive.source, receive.tag) = (source, tag)
                        }
                        Operation::Dropped(_) => receive.source = -1,
                        _ => {}
                    }
                }
            }
        }
    }

    /// Goes through every reference to a call that is in the trace.
    pub fn each_call(&mut self, mut visit: impl FnMut(&mut u32)) {
        let sends =
            self.sends.values_mut().flatten().flat_map(|message| [&mut message.send, &mut message.sent]);
        let receives =
            self.receives.values_mut().flatten().flat_map(|one| [&mut one.post, &mut one.received]);
        let parts = self.collectives.values_mut().flatten().flat_map(|part| [&mut part.call, &mut part.done]);
        let peeks = self.peeks.iter_mut().map(|peek| &mut peek.call);
        for call in sends.chain(receives).chain(parts).chain(peeks).filter(|call| **call < PENDING) {
            visit(call);
        }
    }

    /// None of those may be pending.
    pub fn retire(&mut self, retired: &Retired) {
        let mut flags = retired.peeks.iter();
        self.peeks.retain(|_| flags.next() != Some(&true));
        let lists: Vec<_> =
            self.peeks.iter().map(|peek| self.receives.get_index_of(&peek.communicator)).collect();
        let sends = retire_from(&mut self.sends, &retired.sends);
        let receives = retire_from(&mut self.receives, &retired.receives);
        let collectives = retire_from(&mut self.collectives, &retired.collectives);
        for (peek, list) in self.peeks.iter_mut().zip(lists) {
            peek.posted = list.map_or(0, |list| receives[list].1[peek.posted]);
        }
        self.requests.retain(|_, queue| !queue.is_empty());
        for open in self.requests.values_mut().flatten() {
            let (list, places) = match open.side {
                Side::Send => &sends[open.list],
                Side::Receive => &receives[open.list],
                Side::Collective => &collectives[open.list],
            };
            (open.list, open.at) = (*list, places[open.at]);
        }
    }
}
