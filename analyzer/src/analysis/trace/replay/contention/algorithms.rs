//! The messages that MPI libraries usually make of a collective. Members are numbered from its root, or in the order of their ranks.

/// Above so many bytes, an all-reduce goes round a ring in pieces.
const LARGE: u64 = 64 << 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Algorithm {
    /// In round r, each sends to the one 2ʳ further on.
    Doubling,
    /// In each round, each sends a piece to the next. It goes round so many times.
    Ring(u32),
    /// In round r, each sends a piece to the one r + 1 further on.
    Pairwise,
    /// Binomial trees.
    TreeFromRoot,
    TreeToRoot,
    /// All at once.
    FromRoot,
    ToRoot,
}

impl Algorithm {
    /// `bytes` are the most that any member sends or receives.
    pub fn of(routine: &str, bytes: u64) -> Algorithm {
        let name = routine.to_lowercase();
        let has = |word: &str| name.contains(word);
        match () {
            _ if has("alltoall") => Algorithm::Pairwise,
            _ if has("allgather") || has("reduce_scatter") => Algorithm::Ring(1),
            _ if has("allreduce") && bytes > LARGE => Algorithm::Ring(2),
            _ if has("allreduce") => Algorithm::Doubling,
            _ if has("bcast") => Algorithm::TreeFromRoot,
            _ if has("reduce") => Algorithm::TreeToRoot,
            _ if has("scatter") => Algorithm::FromRoot,
            _ if has("gather") => Algorithm::ToRoot,
            _ => Algorithm::Doubling,
        }
    }

    pub fn rounds(self, size: u32) -> u32 {
        match self {
            Algorithm::Doubling | Algorithm::TreeFromRoot | Algorithm::TreeToRoot => {
                size.next_power_of_two().ilog2()
            }
            Algorithm::Ring(turns) => turns * (size - 1),
            Algorithm::Pairwise => size - 1,
            Algorithm::FromRoot | Algorithm::ToRoot => 1,
        }
    }

    /// Each sender and receiver in a round, of which this member is one.
    pub fn pairs(self, size: u32, round: u32, member: u32) -> Vec<(u32, u32)> {
        let shift = |by: u32| vec![(member, (member + by) % size), ((member + size - by) % size, member)];
        let branch = |round: u32| match 1 << round {
            span if member < span && member + span < size => vec![(member, member + span)],
            span if (span..2 * span).contains(&member) => vec![(member - span, member)],
            _ => Vec::new(),
        };
        let star =
            || if member == 0 { (1..size).map(|other| (0, other)).collect() } else { vec![(0, member)] };
        let reversed = |pairs: Vec<(u32, u32)>| pairs.into_iter().map(|(from, to)| (to, from)).collect();
        match self {
            Algorithm::Doubling => shift(1 << round),
            Algorithm::Ring(_) => shift(1),
            Algorithm::Pairwise => shift(round + 1),
            Algorithm::TreeFromRoot => branch(round),
            Algorithm::TreeToRoot => reversed(branch(self.rounds(size) - 1 - round)),
            Algorithm::FromRoot => star(),
            Algorithm::ToRoot => reversed(star()),
        }
    }

    /// Those of one message, from the bytes of its sender's part and of its receiver's.
    pub fn bytes(self, size: u32, sender: u64, receiver: u64) -> u64 {
        match self {
            Algorithm::Ring(_) | Algorithm::Pairwise => sender / u64::from(size),
            Algorithm::FromRoot => receiver,
            _ => sender,
        }
    }
}
