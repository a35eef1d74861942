//! Joins the ends of messages and collectives, by MPI's own rules of order.

use std::collections::VecDeque;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::ends::{Ends, Lists, PENDING, Retired};
use crate::model::timeline::{Collective, Kind, Message, NO_CALL, Part, Timeline};

/// A rank that is in the trace.
pub struct Party<'a> {
    pub rank: u32,
    /// The id of its first call in the timeline.
    pub first: u32,
    pub ends: &'a Ends,
}

impl Party<'_> {
    fn id(&self, call: u32) -> u32 {
        if call >= PENDING { NO_CALL } else { self.first + call }
    }
}

/// What may still come after a timeline's operations.
#[derive(Clone, Copy, PartialEq)]
pub enum Outlook {
    Nothing,
    /// More of the same ranks, which are all of the job's or only some.
    More {
        has_all_ranks: bool,
    },
}

struct Matcher<'a> {
    timeline: &'a Timeline,
    parties: &'a [Party<'a>],
    outlook: Outlook,
}

/// The messages from one rank to another in one communicator.
struct Channel<'a> {
    sender: usize,
    list: usize,
    messages: &'a [Message],
    is_taken: Vec<bool>,
    is_retired: Vec<bool>,
    /// The first that may not be taken yet. Nearly all are received in the order in which they were sent.
    first: usize,
    by_tag: Option<FxHashMap<i32, VecDeque<usize>>>,
    /// Each that a probe found, with that call.
    peeked: FxHashMap<usize, u32>,
}

impl Channel<'_> {
    /// The one that a receive with this tag would get.
    #[inline]
    fn next(&mut self, tag: i32) -> Option<usize> {
        while *self.is_taken.get(self.first)? {
            self.first += 1;
        }
        if self.messages[self.first].tag == tag {
            return Some(self.first);
        }
        let by_tag = self.by_tag.get_or_insert_with(|| {
            let mut by_tag = FxHashMap::<i32, VecDeque<usize>>::default();
            for (at, message) in self.messages.iter().enumerate().skip(self.first) {
                by_tag.entry(message.tag).or_default().push_back(at);
            }
            by_tag
        });
        let queue = by_tag.get_mut(&tag)?;
        while queue.pop_front_if(|at| self.is_taken[*at]).is_some() {}
        queue.front().copied()
    }
}

/// What one rank has received.
#[derive(Default)]
struct Received {
    messages: Vec<Message>,
    peeks: Vec<(u32, u32)>,
    unmatched: u64,
    /// Each with its sender and its list there.
    retired_sends: Vec<(usize, usize, Vec<bool>)>,
    retired: Retired,
}

/// By communicator and the sender's rank there.
type Channels<'a> = FxHashMap<(u64, i32), Channel<'a>>;

impl<'a> Matcher<'a> {
    /// Whether no later window has to know of this call.
    #[inline]
    fn is_over(&self, party: &Party, call: u32) -> bool {
        match call {
            _ if self.outlook == Outlook::Nothing => true,
            NO_CALL => true,
            PENDING => false,
            call => !self.timeline.is_future(party.first + call),
        }
    }

    fn channels(&self, lists: &[(usize, usize)]) -> Channels<'a> {
        let channel = |&(sender, list): &(usize, usize)| {
            let party = &self.parties[sender];
            let (&(communicator, source, _), messages) = party.ends.sends.get_index(list)?;
            let is_cancelled: Vec<bool> = messages.iter().map(|message| message.tag < 0).collect();
            let channel = Channel {
                sender,
                list,
                messages,
                is_taken: is_cancelled.clone(),
                is_retired: is_cancelled,
                first: 0,
                by_tag: None,
                peeked: FxHashMap::default(),
            };
            Some(((communicator, source as i32), channel))
        };
        lists.iter().filter_map(channel).collect()
    }

    fn receive_on(&self, receiver: &Party, communicator: u64, channels: &mut Channels, all: &mut Received) {
        let receives = &receiver.ends.receives[&communicator];
        let mut peeks =
            receiver.ends.peeks.iter().filter(|peek| peek.communicator == communicator).peekable();
        let mut retired = Vec::with_capacity(receives.len());
        for (posted, receive) in receives.iter().enumerate() {
            while let Some(peek) = peeks.next_if(|peek| peek.posted <= posted) {
                if let Some(channel) = channels.get_mut(&(communicator, peek.source))
                    && let Some(at) = channel.next(peek.tag).filter(|_| peek.call != NO_CALL)
                {
                    channel.peeked.entry(at).or_insert(receiver.id(peek.call));
                }
            }
            let is_over = self.is_over(receiver, receive.received);
            let channel = channels.get_mut(&(communicator, receive.source)).filter(|_| receive.tag >= 0);
            let Some((at, channel)) = channel.and_then(|channel| Some((channel.next(receive.tag)?, channel)))
            else {
                // A message is sent before it arrives, so no later window has it. Hidden calls are read in no such order.
                let is_lost = is_over && receive.received < PENDING;
                all.unmatched += u64::from(is_lost && receive.source >= 0);
                retired.push(is_lost || is_over && receive.source < 0);
                continue;
            };
            let sender = &self.parties[channel.sender];
            let sent = channel.messages[at];
            let is_over = is_over && self.is_over(sender, sent.sent);
            channel.is_taken[at] = true;
            channel.is_retired[at] = is_over;
            retired.push(is_over);
            let message = Message {
                send: sender.id(sent.send),
                sent: sender.id(sent.sent),
                post: receiver.id(receive.post),
                received: receiver.id(receive.received),
                ..sent
            };
            if [message.send, message.post, message.received].contains(&NO_CALL) {
                all.unmatched +=
                    u64::from(is_over && (message.send != NO_CALL || message.received != NO_CALL));
                continue;
            }
            if !channel.peeked.is_empty() {
                all.peeks.extend(channel.peeked.get(&at).map(|&call| (call, all.messages.len() as u32)));
            }
            all.messages.push(message);
        }
        all.retired.receives.push(retired);
    }

    /// `lists` are those of the sends to one rank, each as its sender and its index there.
    fn receive(&self, receiver: Option<&Party>, lists: &[(usize, usize)]) -> Received {
        let mut channels = self.channels(lists);
        let mut all = Received::default();
        if let Some(receiver) = receiver {
            all.messages.reserve(receiver.ends.receives.values().map(Vec::len).sum());
            for &communicator in receiver.ends.receives.keys() {
                self.receive_on(receiver, communicator, &mut channels, &mut all);
            }
            all.retired.peeks =
                receiver.ends.peeks.iter().map(|peek| self.is_over(receiver, peek.call)).collect();
        }
        for mut channel in channels.into_values() {
            if receiver.is_none() || self.outlook == Outlook::Nothing {
                for (at, message) in
                    channel.messages.iter().enumerate().filter(|&(at, _)| !channel.is_taken[at])
                {
                    channel.is_retired[at] = self.is_over(&self.parties[channel.sender], message.sent);
                    all.unmatched += u64::from(channel.is_retired[at] && message.send != NO_CALL);
                }
            }
            all.retired_sends.push((channel.sender, channel.list, channel.is_retired));
        }
        all
    }
}

/// `parties` are in the order of their ranks. Returns what each of them is done with.
pub fn match_messages(parties: &[Party], timeline: &mut Timeline, outlook: Outlook) -> Vec<Retired> {
    let mut by_receiver: Lists<u32, (usize, usize)> =
        parties.iter().map(|party| (party.rank, Vec::new())).collect();
    for (sender, party) in parties.iter().enumerate() {
        for (list, &(_, _, to)) in party.ends.sends.keys().enumerate() {
            by_receiver.entry(to).or_default().push((sender, list));
        }
    }
    let matcher = Matcher { timeline, parties, outlook };
    let receivers = (0..by_receiver.len()).into_par_iter();
    let all: Vec<Received> =
        receivers.map(|index| matcher.receive(parties.get(index), &by_receiver[index])).collect();

    let mut retired = Vec::new();
    let mut retired_sends = Vec::new();
    timeline.messages.reserve_exact(all.iter().map(|received| received.messages.len()).sum());
    for received in all {
        let first = timeline.messages.len() as u32;
        timeline.peeks.extend(received.peeks.into_iter().map(|(call, message)| (call, first + message)));
        timeline.messages.extend(received.messages);
        timeline.unmatched += received.unmatched;
        retired.push(received.retired);
        retired_sends.extend(received.retired_sends);
    }
    retired.truncate(parties.len());
    for (sender, list, flags) in retired_sends {
        retired[sender].sends.resize(parties[sender].ends.sends.len(), Vec::new());
        retired[sender].sends[list] = flags;
    }
    retired
}

fn add_collective(timeline: &mut Timeline, communicator: u32, parts: &[Part]) {
    let first = timeline.parts.len() as u32;
    let collective = timeline.collectives.len() as u32;
    timeline.parts.extend(parts.iter().map(|&part| Part { collective, ..part }));
    let kind = match timeline.kind(timeline.call(parts[0].call)) {
        kind @ (Kind::FromRoot | Kind::ToRoot) if parts.iter().any(|part| part.is_root) => kind,
        _ => Kind::Everyone,
    };
    timeline.collectives.push(Collective { kind, communicator, parts: first..timeline.parts.len() as u32 });
}

/// The members' nth collectives in a communicator are one. Returns, for each party, which it is done with.
pub fn match_collectives(
    parties: &[Party],
    timeline: &mut Timeline,
    outlook: Outlook,
) -> Vec<Vec<Vec<bool>>> {
    let mut communicators: Lists<(u64, u32), (usize, usize)> = Lists::default();
    for (member, party) in parties.iter().enumerate() {
        for (list, &key) in party.ends.collectives.keys().enumerate() {
            communicators.entry(key).or_default().push((member, list));
        }
    }
    let no_flags =
        |party: &Party| party.ends.collectives.values().map(|parts| vec![false; parts.len()]).collect();
    let mut retired: Vec<Vec<Vec<bool>>> = parties.iter().map(no_flags).collect();
    let mut parts = Vec::new();
    for (communicator, ((_, size), members)) in (0..).zip(communicators) {
        let lists = || {
            members.iter().map(|&(member, list)| (&parties[member], &parties[member].ends.collectives[list]))
        };
        let has_all = members.len() == size as usize;
        let whole = if has_all { lists().map(|(_, list)| list.len()).min().unwrap_or(0) } else { 0 };
        let may_come = matches!(outlook, Outlook::More { has_all_ranks } if has_all || has_all_ranks);
        let count = if may_come { whole } else { lists().map(|(_, list)| list.len()).max().unwrap_or(0) };
        for nth in 0..count {
            let matcher = Matcher { timeline, parties, outlook };
            let present = || lists().filter_map(|(party, list)| Some((party, *list.get(nth)?)));
            let is_over = present().all(|(party, part)| matcher.is_over(party, part.done));
            parts.clear();
            parts.extend(present().map(|(party, part)| Part {
                call: party.id(part.call),
                done: party.id(part.done),
                ..part
            }));
            if nth < whole && parts.iter().all(|part| part.call != NO_CALL && part.done != NO_CALL) {
                add_collective(timeline, communicator, &parts);
            } else if is_over {
                timeline.unmatched += parts.iter().filter(|part| part.call != NO_CALL).count() as u64;
            }
            for &(member, list) in &members {
                if let Some(flag) = retired[member][list].get_mut(nth) {
                    *flag = is_over;
                }
            }
        }
    }
    retired
}
