//! What MPI calls did, and the ends of messages and parts in collectives that this makes for a rank.
//!
//! A request's communicator is told only as it completes, so its place in the order is kept until then.

use std::collections::BTreeMap;

use rankscope_format::records::Messages;
use rustc_hash::FxHashMap;

use super::codes::{ROOT_IS_SELF, event, mapping};
use super::definitions::{Definitions, Group};
use super::locals::Locals;
use super::records::Fields;
use crate::load::ends::{Ends, Receive};
use crate::load::imported::CallBytes;
use crate::model::timeline::{Message, NO_CALL, Part};

/// One rank's bytes in all. Those of any job then fit in 64 bits, unless the trace is refused for it.
const MOST_BYTES: u64 = 1 << 60;

#[derive(Clone, Copy)]
pub struct Envelope {
    peer: u32,
    communicator: u32,
    tag: i32,
    bytes: u64,
}

#[derive(Clone, Copy)]
pub struct Share {
    communicator: u32,
    root: u32,
    sent: u64,
    received: u64,
}

/// Each number is a request.
#[derive(Clone, Copy)]
pub enum Operation {
    Send(Envelope, Option<u64>),
    Sent(u64),
    Post(u64),
    Receive(Envelope, Option<u64>),
    Join(u64),
    Collective(Share, Option<u64>),
    Cancelled(u64),
}

#[derive(Clone, Copy)]
pub struct Timed {
    /// When its call began.
    pub at: u64,
    pub call: u32,
    pub operation: Operation,
}

impl Operation {
    #[inline]
    pub fn is_in(kind: u8) -> bool {
        use event::*;
        matches!(
            kind,
            SEND..=IRECV | REQUEST_CANCELLED | COLLECTIVE_END | COLLECTIVE_REQUEST | COLLECTIVE_COMPLETE
        )
    }

    #[inline]
    pub fn read(kind: u8, mut fields: Fields, locals: &Locals) -> Option<Operation> {
        let shared = |id| locals.shared(mapping::COMMUNICATORS, id);
        Some(match kind {
            event::ISEND_COMPLETE => Operation::Sent(fields.number()?),
            event::IRECV_REQUEST => Operation::Post(fields.number()?),
            event::COLLECTIVE_REQUEST => Operation::Join(fields.number()?),
            event::REQUEST_CANCELLED => Operation::Cancelled(fields.number()?),
            event::COLLECTIVE_END | event::COLLECTIVE_COMPLETE => {
                let _routine = fields.byte()?;
                let (communicator, root) = (shared(fields.id()?), fields.id()?);
                let share = Share { communicator, root, sent: fields.number()?, received: fields.number()? };
                let request = if kind == event::COLLECTIVE_END { None } else { Some(fields.number()?) };
                Operation::Collective(share, request)
            }
            _ => {
                let (peer, communicator) = (fields.id()?, shared(fields.id()?));
                let envelope =
                    Envelope { peer, communicator, tag: fields.id()? as i32, bytes: fields.number()? };
                match kind {
                    event::SEND => Operation::Send(envelope, None),
                    event::ISEND => Operation::Send(envelope, Some(fields.number()?)),
                    event::RECV => Operation::Receive(envelope, None),
                    _ => Operation::Receive(envelope, Some(fields.number()?)),
                }
            }
        })
    }
}

/// A communicator as one rank sees it.
#[derive(Clone, Copy)]
struct Membership<'a> {
    id: u64,
    size: u32,
    peers: &'a Group,
}

#[derive(Clone, Copy)]
enum Request {
    Send { list: usize, at: usize },
    Receive(usize),
    Collective(usize),
}

/// What one rank has done. Calls have their numbers within the rank, and peers their ranks in `MPI_COMM_WORLD`.
#[derive(Default)]
pub struct Traffic {
    pub ends: Ends,
    /// By call.
    pub bytes: Vec<CallBytes>,
    pub matrix: Vec<Messages>,
    pub all_bytes: u64,
    /// Operations whose communicators or peers the trace does not define.
    pub unknown: u64,
    /// It has posted receives of which the trace does not say what they got.
    pub has_untold_receives: bool,
}

pub struct Follower<'a> {
    definitions: &'a Definitions,
    rank: u32,
    size: u32,
    traffic: Traffic,
    memberships: FxHashMap<u32, Option<Membership<'a>>>,
    requests: FxHashMap<u64, Request>,
    /// In the order in which they began, each with its communicator once that is known.
    receives: Vec<(Option<u64>, Receive)>,
    parts: Vec<(Option<(u64, u32)>, Part)>,
}

impl<'a> Follower<'a> {
    pub fn new(definitions: &'a Definitions, rank: u32, size: u32) -> Follower<'a> {
        Follower {
            definitions,
            rank,
            size,
            traffic: Traffic::default(),
            memberships: FxHashMap::default(),
            requests: FxHashMap::default(),
            receives: Vec::new(),
            parts: Vec::new(),
        }
    }

    #[inline]
    fn membership(&mut self, communicator: u32) -> Option<Membership<'a>> {
        let (definitions, rank) = (self.definitions, self.rank);
        let find = || {
            let &(first, second) = definitions.communicators.get(&communicator)?;
            let first = definitions.groups.get(&first)?;
            let id = u64::from(communicator) << 32;
            let Some(second) = second else {
                return Some(match first.is_self {
                    true => Membership { id: id | (u64::from(rank) + 1), size: 1, peers: first },
                    false => Membership { id, size: first.members.len() as u32, peers: first },
                });
            };
            let second = definitions.groups.get(&second)?;
            let peers = if first.members.contains(&rank.into()) { second } else { first };
            Some(Membership { id, size: (first.members.len() + second.members.len()) as u32, peers })
        };
        *self.memberships.entry(communicator).or_insert_with(find)
    }

    #[inline]
    fn world_rank(&self, peers: &Group, peer: u32) -> Option<u32> {
        let rank = match peers {
            Group { is_self: true, .. } => self.rank.into(),
            Group { has_world_ranks: true, .. } => peer.into(),
            Group { members, .. } => *members.get(peer as usize)?,
        };
        (rank < self.size.into()).then_some(rank as u32)
    }

    /// The communicator and the peer. `MPI_PROC_NULL`, which is negative, is none.
    #[inline]
    fn address(&mut self, envelope: Envelope) -> Option<(u64, u32)> {
        if envelope.peer.cast_signed() < 0 {
            return None;
        }
        // EZTrace may take a receive's length from a status that was never filled.
        let membership = self.membership(envelope.communicator).filter(|_| envelope.bytes.cast_signed() >= 0);
        let address = membership.and_then(|own| Some((own.id, self.world_rank(own.peers, envelope.peer)?)));
        self.traffic.unknown += u64::from(address.is_none());
        address
    }

    /// `None` if they are too many to be true.
    #[inline]
    fn add_bytes(&mut self, call: u32, sent: u64, received: u64) -> Option<()> {
        let all = self.traffic.all_bytes.checked_add(sent)?.checked_add(received);
        self.traffic.all_bytes = all.filter(|&all| all < MOST_BYTES)?;
        if let Some(bytes) = self.traffic.bytes.get_mut(call as usize) {
            bytes.sent += sent;
            bytes.received += received;
        }
        Some(())
    }

    /// `calls` is how many the rank has made so far. `None` if the bytes are too many to be true.
    pub fn follow(&mut self, operations: impl Iterator<Item = Timed>, calls: usize) -> Option<()> {
        self.traffic.bytes.resize(calls, CallBytes::default());
        for Timed { call, operation, .. } in operations {
            self.take(if (call as usize) < calls { call } else { NO_CALL }, operation)?;
        }
        Some(())
    }

    #[inline]
    fn take(&mut self, call: u32, operation: Operation) -> Option<()> {
        match operation {
            Operation::Send(envelope, request) => self.send(call, envelope, request)?,
            Operation::Receive(envelope, request) => self.receive(call, envelope, request)?,
            Operation::Collective(share, request) => self.collective(call, share, request)?,
            Operation::Post(request) => {
                let at = self.post(call);
                self.requests.insert(request, Request::Receive(at));
            }
            Operation::Join(request) => {
                let at = self.join(call);
                self.requests.insert(request, Request::Collective(at));
            }
            Operation::Sent(request) | Operation::Cancelled(request) => {
                if let Some(Request::Send { list, at }) = self.requests.remove(&request) {
                    let message = &mut self.traffic.ends.sends[list][at];
                    message.sent = call;
                    if let Operation::Cancelled(_) = operation {
                        message.tag = -1;
                    }
                }
            }
        }
        Some(())
    }

    fn post(&mut self, call: u32) -> usize {
        self.receives.push((None, Receive { post: call, received: NO_CALL, source: -1, tag: -1 }));
        self.receives.len() - 1
    }

    fn join(&mut self, call: u32) -> usize {
        self.parts.push((None, Part { call, done: NO_CALL, is_root: false, bytes: 0, collective: 0 }));
        self.parts.len() - 1
    }

    #[inline]
    fn send(&mut self, call: u32, envelope: Envelope, request: Option<u64>) -> Option<()> {
        let Some((communicator, to)) = self.address(envelope) else { return Some(()) };
        let Envelope { bytes, tag, .. } = envelope;
        self.add_bytes(call, bytes, 0)?;
        let sent = if request.is_some() { NO_CALL } else { call };
        let message = Message { send: call, sent, post: NO_CALL, received: NO_CALL, bytes, tag };
        let (list, at) = Ends::push(&mut self.traffic.ends.sends, (communicator, self.rank, to), message);
        if let Some(request) = request {
            self.requests.insert(request, Request::Send { list, at });
        }
        Some(())
    }

    #[inline]
    fn receive(&mut self, call: u32, envelope: Envelope, request: Option<u64>) -> Option<()> {
        let at = match request.and_then(|request| self.requests.remove(&request)) {
            Some(Request::Receive(at)) => at,
            _ => self.post(call),
        };
        let Some((communicator, from)) = self.address(envelope) else { return Some(()) };
        let post = self.receives[at].1.post;
        self.receives[at] =
            (Some(communicator), Receive { post, received: call, source: from as i32, tag: envelope.tag });
        self.add_bytes(post, 0, envelope.bytes)
    }

    fn collective(&mut self, call: u32, share: Share, request: Option<u64>) -> Option<()> {
        let at = match request.and_then(|request| self.requests.remove(&request)) {
            Some(Request::Collective(at)) => at,
            _ => self.join(call),
        };
        let began = self.parts[at].1.call;
        self.add_bytes(began, share.sent, share.received)?;
        if let Some(bytes) = self.traffic.bytes.get_mut(began as usize) {
            bytes.is_collective = true;
        }
        let Some(own) = self.membership(share.communicator) else {
            self.traffic.unknown += 1;
            return Some(());
        };
        let is_root = share.root == ROOT_IS_SELF || self.world_rank(own.peers, share.root) == Some(self.rank);
        let part =
            Part { call: began, done: call, is_root, bytes: share.sent.max(share.received), collective: 0 };
        self.parts[at] = (Some((own.id, own.size)), part);
        Some(())
    }

    pub fn finish(self) -> Traffic {
        let mut traffic = self.traffic;
        for (communicator, receive) in self.receives {
            match communicator {
                Some(key) => traffic.ends.receives.entry(key).or_default().push(receive),
                None => traffic.has_untold_receives = true,
            }
        }
        for (communicator, part) in self.parts {
            if let Some(key) = communicator {
                Ends::push(&mut traffic.ends.collectives, key, part);
            }
        }
        let mut matrix = BTreeMap::new();
        for (&(_, _, destination), messages) in &traffic.ends.sends {
            let sum = matrix.entry(destination).or_insert(Messages { destination, messages: 0, bytes: 0 });
            sum.messages += messages.len() as u64;
            sum.bytes += messages.iter().map(|message| message.bytes).sum::<u64>();
        }
        Traffic { matrix: matrix.into_values().collect(), ..traffic }
    }
}

/// A receive that the trace leaves untold has taken some message, so the later ones would be matched with earlier sends.
/// Where a rank has such, it keeps only the receives of those senders and tags of which it has them all.
pub fn drop_doubtful_receives(ranks: &mut [Traffic]) {
    // By communicator, sender, receiver and tag.
    let mut surplus: FxHashMap<(u64, i32, usize, i32), i64> = FxHashMap::default();
    for (receiver, traffic) in ranks.iter().enumerate() {
        for (&(communicator, from, to), messages) in &traffic.ends.sends {
            for message in messages.iter().filter(|_| ranks[to as usize].has_untold_receives) {
                *surplus.entry((communicator, from as i32, to as usize, message.tag)).or_default() += 1;
            }
        }
        for (&communicator, receives) in traffic.ends.receives.iter().filter(|_| traffic.has_untold_receives)
        {
            for receive in receives {
                *surplus.entry((communicator, receive.source, receiver, receive.tag)).or_default() -= 1;
            }
        }
    }
    for (receiver, traffic) in ranks.iter_mut().enumerate().filter(|(_, traffic)| traffic.has_untold_receives)
    {
        for (&communicator, receives) in &mut traffic.ends.receives {
            receives.retain(|receive| surplus[&(communicator, receive.source, receiver, receive.tag)] == 0);
        }
    }
}
