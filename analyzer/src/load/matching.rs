//! Joins the ends of messages and collectives, by MPI's own rules of order.

use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::model::timeline::{Collective, Kind, Message, NO_CALL, Part, Timeline};

/// A negative source or tag means that no message is known to have arrived.
#[derive(Clone, Copy)]
pub struct Receive {
    pub post: u32,
    pub received: u32,
    pub source: i32,
    pub tag: i32,
}

type Lists<K, T> = IndexMap<K, Vec<T>, FxBuildHasher>;

/// One rank's operations, in the order in which it began them.
#[derive(Default)]
pub struct Ends {
    /// By communicator, own rank there, and world rank of the receiver. A cancelled one has a negative tag.
    pub sends: Lists<(u64, u32, u32), Message>,
    pub receives: Lists<u64, Receive>,
    /// Each with its communicator, and how many receives had been posted there.
    pub peeks: Vec<(u64, usize, Receive)>,
    /// By communicator and its size.
    pub collectives: Lists<(u64, u32), Part>,
}

impl Ends {
    /// Returns the list's index, and the item's in it.
    pub fn push<K: std::hash::Hash + Eq, T>(lists: &mut Lists<K, T>, key: K, item: T) -> (usize, usize) {
        let entry = lists.entry(key);
        let index = entry.index();
        let list = entry.or_default();
        list.push(item);
        (index, list.len() - 1)
    }

    pub fn renumber(&mut self, new: impl Fn(u32) -> u32) {
        let new = |call| if call == NO_CALL { call } else { new(call) };
        for message in self.sends.values_mut().flatten() {
            message.send = new(message.send);
            message.sent = new(message.sent);
        }
        let receives =
            self.receives.values_mut().flatten().chain(self.peeks.iter_mut().map(|peek| &mut peek.2));
        for receive in receives {
            receive.post = new(receive.post);
            receive.received = new(receive.received);
        }
        for part in self.collectives.values_mut().flatten() {
            part.call = new(part.call);
            part.done = new(part.done);
        }
    }
}

/// The messages from one rank to another in one communicator, sorted by tag, with the next to be
/// received of each tag.
struct Channel {
    messages: Vec<Message>,
    next: FxHashMap<i32, usize>,
}

impl Channel {
    fn next(&mut self, tag: i32) -> Option<&mut usize> {
        let next = self
            .next
            .entry(tag)
            .or_insert_with(|| self.messages.partition_point(|message| message.tag < tag));
        self.messages.get(*next).is_some_and(|message| message.tag == tag).then_some(next)
    }
}

/// `ranks` gives each traced rank's ends, with the job's own ids of calls.
pub fn match_messages(ranks: &mut [(u32, Ends)], timeline: &mut Timeline) {
    let mut by_receiver: FxHashMap<(u32, u64), FxHashMap<i32, Channel>> = FxHashMap::default();
    for ((comm, source, to), mut messages) in
        ranks.iter_mut().flat_map(|(_, ends)| std::mem::take(&mut ends.sends))
    {
        messages.retain(|message| message.tag >= 0);
        messages.sort_by_key(|message| message.tag);
        by_receiver
            .entry((to, comm))
            .or_default()
            .insert(source as i32, Channel { messages, next: FxHashMap::default() });
    }
    for (rank, ends) in ranks {
        let mut peeks = std::mem::take(&mut ends.peeks).into_iter().into_group_map_by(|peek| peek.0);
        for (comm, receives) in std::mem::take(&mut ends.receives) {
            let mut channels = by_receiver.remove(&(*rank, comm)).unwrap_or_default();
            let mut peeks = peeks.remove(&comm).unwrap_or_default().into_iter().peekable();
            let mut found = FxHashMap::default();
            for (at, receive) in receives.into_iter().enumerate() {
                while let Some((_, _, peek)) = peeks.next_if(|peek| peek.1 <= at) {
                    let next =
                        channels.get_mut(&peek.source).and_then(|channel| channel.next(peek.tag).copied());
                    next.filter(|_| peek.post != NO_CALL)
                        .map(|next| found.entry((peek.source, next)).or_insert(peek.post));
                }
                let matched = channels.get_mut(&receive.source).and_then(|channel| {
                    let next = channel.next(receive.tag).map(|next| std::mem::replace(next, *next + 1))?;
                    Some(&mut channel.messages[next])
                });
                match matched {
                    Some(message) => (message.post, message.received) = (receive.post, receive.received),
                    None => {
                        timeline.unmatched += u64::from(receive.received != NO_CALL && receive.source >= 0)
                    }
                }
            }
            for (source, channel) in channels.into_iter().sorted_by_key(|(source, _)| *source) {
                for (at, message) in channel.messages.into_iter().enumerate() {
                    if [message.send, message.post, message.received].contains(&NO_CALL) {
                        timeline.unmatched +=
                            u64::from(message.send != NO_CALL || message.received != NO_CALL);
                        continue;
                    }
                    timeline
                        .peeks
                        .extend(found.get(&(source, at)).map(|&call| (call, timeline.messages.len() as u32)));
                    timeline.messages.push(message);
                }
            }
        }
    }
    let unreceived =
        by_receiver.values().flat_map(|channels| channels.values()).flat_map(|channel| &channel.messages);
    timeline.unmatched += unreceived.filter(|message| message.send != NO_CALL).count() as u64;
}

/// The members' nth collectives in a communicator are one.
pub fn match_collectives(ranks: Vec<(u32, Ends)>, timeline: &mut Timeline) {
    let mut communicators: Lists<(u64, u32), Vec<Part>> = Lists::default();
    for (key, parts) in ranks.into_iter().flat_map(|(_, ends)| ends.collectives) {
        communicators.entry(key).or_default().push(parts);
    }
    for (communicator, ((_, size), members)) in (0..).zip(communicators) {
        let whole =
            if members.len() == size as usize { members.iter().map(Vec::len).min().unwrap_or(0) } else { 0 };
        let before = timeline.parts.len();
        for parts in (0..whole).map(|nth| members.iter().map(move |parts| parts[nth])) {
            if parts.clone().all(|part| part.call != NO_CALL && part.done != NO_CALL) {
                let first = timeline.parts.len();
                let collective = timeline.collectives.len() as u32;
                timeline.parts.extend(parts.map(|part| Part { collective, ..part }));
                let kind = timeline.kind(timeline.call(timeline.parts[first].call));
                let has_root = timeline.parts[first..].iter().any(|part| part.is_root);
                let kind = match kind {
                    Kind::FromRoot | Kind::ToRoot if has_root => kind,
                    _ => Kind::Everyone,
                };
                timeline.collectives.push(Collective {
                    kind,
                    communicator,
                    parts: first as u32..timeline.parts.len() as u32,
                });
            }
        }
        timeline.unmatched += (members.iter().flatten().filter(|part| part.call != NO_CALL).count()
            - (timeline.parts.len() - before)) as u64;
    }
}
