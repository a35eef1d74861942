//! Names the function that best tells a loss, a wait or a phase from the rest of the run.
//!
//! The hottest function is seldom that one, since it is often a helper that everything calls. So each function gets
//! two shares. Its *recall* is how much of the loss lies in or below it, and its *precision* is how much of its own
//! time belongs to the loss. The culprit has the highest harmonic mean of the two.
//!
//! Say that `refine` takes 2 s and `advect` 6 s, both in `exp`, and that the loss is 1 s of `refine`'s:
//!
//! ```text
//!            recall   precision   score
//! main         1         1/8       0.22
//! exp          1         1/8       0.22
//! refine       1         1/2       0.67
//! ```

use std::rc::Rc;

use itertools::Itertools;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::openmp;
use crate::base::text;
use crate::model::timeline::Lane;
use crate::model::{Code, FunctionId, Owner, Rank, Source, StackId};

/// Scores, and precisions, that come to this share of the best are ties.
const TIE: f64 = 0.93;
/// A callee is worth a mention with this share of the culprit's loss.
const HOT_CALLEE: f64 = 0.5;
/// A function that has less than this share of its time from one caller is a helper of several.
const OWN_CALLER: f64 = 0.8;
/// Users call these, and do not change them.
const LIBRARIES: [&str; 12] = [
    "libblas",
    "libopenblas",
    "liblapack",
    "libblis",
    "libmkl",
    "libfftw",
    "libhdf5",
    "libnetcdf",
    "libz.",
    "libpthread",
    "libgcc_s",
    "libc++",
];
const SYSTEM_HEADERS: [&str; 2] = ["/usr/include/", "/usr/lib/gcc/"];

/// Time by stack. The difference of two has weights of both signs.
#[derive(Default, Clone)]
pub struct Weights(FxHashMap<StackId, f64>);

impl Weights {
    /// What one thread of a rank ran, and blocked in. The run must have sampled time.
    pub fn of_thread(rank: &Rank, thread: u32) -> Weights {
        let samples = rank.running_and_blocked();
        samples.filter(|sample| sample.thread == thread).map(|sample| (sample.stack, sample.weight)).collect()
    }

    pub fn add(&mut self, stack: StackId, weight: f64) {
        *self.0.entry(stack).or_default() += weight;
    }

    pub fn add_all(&mut self, other: &Weights, factor: f64) {
        for (stack, weight) in other.iter() {
            self.add(stack, weight * factor);
        }
    }

    pub fn add_stretch(&mut self, lane: &Lane, begin: u64, end: u64, factor: f64) {
        for sample in lane.time_in(begin, end) {
            self.add(sample.stack, sample.weight as f64 * factor);
        }
    }

    pub fn retain(&mut self, mut keep: impl FnMut(StackId) -> bool) {
        self.0.retain(|&stack, _| keep(stack));
    }

    pub fn iter(&self) -> impl Iterator<Item = (StackId, f64)> {
        self.0.iter().map(|(&stack, &weight)| (stack, weight))
    }

    pub fn total(&self) -> f64 {
        self.0.values().sum()
    }
}

impl FromIterator<(StackId, u64)> for Weights {
    fn from_iter<I: IntoIterator<Item = (StackId, u64)>>(samples: I) -> Weights {
        let mut weights = Weights::default();
        for (stack, weight) in samples {
            weights.add(stack, weight as f64);
        }
        weights
    }
}

/// The time in or below each of the user's functions.
#[derive(Default)]
pub struct Totals {
    functions: FxHashMap<FunctionId, f64>,
    /// By caller and callee.
    calls: FxHashMap<(FunctionId, FunctionId), f64>,
    pub all: f64,
}

impl Totals {
    pub fn of(&self, function: FunctionId) -> f64 {
        self.functions.get(&function).copied().unwrap_or(0.0)
    }

    /// Each function with its time, but for those that have the very time of one that they call.
    pub fn distinct(&self) -> impl Iterator<Item = (FunctionId, f64)> {
        let is_same = |(&(caller, callee), &time): (&(FunctionId, FunctionId), &f64)| {
            (time >= self.of(caller).max(self.of(callee))).then_some(caller)
        };
        let wrappers: FxHashSet<FunctionId> = self.calls.iter().filter_map(is_same).collect();
        self.functions
            .iter()
            .filter(move |(function, _)| !wrappers.contains(function))
            .map(|(&function, &time)| (function, time))
    }
}

#[derive(Clone, Copy)]
pub struct Culprit {
    /// With the line that has most of the loss.
    pub place: Source,
    /// The function below it in which most of that time is spent.
    pub callee: Option<FunctionId>,
    /// Its share of the loss, and of all other time.
    pub recall: f64,
    pub usual_share: f64,
}

/// The widest that a name stands in a sentence.
const NAME_ROOM: usize = 56;

fn short_name(code: &Code, function: FunctionId) -> String {
    text::shorten(openmp::as_written(code.name(function)), NAME_ROOM)
}

/// `solve (solver.c:88)`, for a sentence.
pub fn describe(code: &Code, place: Source) -> String {
    let position = code.position(place).map(|position| format!(" ({position})"));
    short_name(code, place.function) + &position.unwrap_or_default()
}

impl Culprit {
    /// `refine (mesh.c:40), mostly in exp`.
    pub fn describe(&self, code: &Code) -> String {
        let callee = self.callee.map(|callee| format!(", mostly in {}", short_name(code, callee)));
        describe(code, self.place) + &callee.unwrap_or_default()
    }
}

struct Candidate {
    function: FunctionId,
    recall: f64,
    precision: f64,
    depth: f64,
}

impl Candidate {
    fn score(&self) -> f64 {
        2.0 * self.precision * self.recall / (self.precision + self.recall)
    }
}

/// Applies the rule, and remembers the stacks that it has looked at.
pub struct Judge<'a> {
    code: &'a Code,
    paths: FxHashMap<StackId, Rc<[Source]>>,
    /// What `is_users` has said. Stacks are many, and their frames few.
    users: FxHashMap<Source, bool>,
}

fn is_users(code: &Code, frame: Source) -> bool {
    let module = code.module_name(frame.function);
    code.is_programs(frame)
        && code.name(frame.function) != "_start"
        && !LIBRARIES.iter().any(|library| module.starts_with(library))
        && !code.file(frame).is_some_and(|file| SYSTEM_HEADERS.iter().any(|at| file.starts_with(at)))
}

impl<'a> Judge<'a> {
    pub fn new(code: &'a Code) -> Judge<'a> {
        Judge { code, paths: FxHashMap::default(), users: FxHashMap::default() }
    }

    /// The user's functions on a stack, outermost first and each once. It is empty in MPI, in OpenMP's waits and in
    /// the collector.
    pub fn path(&mut self, stack: StackId) -> Rc<[Source]> {
        let code = self.code;
        let make = || {
            let Some(nearest) = code.blame(stack).filter(|_| !code.is_in_collector(stack)) else {
                return Rc::default();
            };
            let is_users =
                |frame: &Source| *self.users.entry(*frame).or_insert_with(|| is_users(code, *frame));
            let mut path = code.frames(stack).filter(is_users).collect_vec();
            let mut seen = FxHashSet::with_capacity_and_hasher(path.len(), FxBuildHasher);
            path.retain(|frame| seen.insert(frame.function));
            if let Some(outermost) = path.iter().rposition(|frame| code.owner(frame.function).is_some()) {
                let beyond = path.split_off(outermost + 1);
                path.retain(|&frame| code.owner(frame.function).is_some() || code.is_users_extension(frame));
                path.extend(beyond);
            }
            // A stripped program has no name but `main`, which says less than an offset does.
            if path.iter().any(|frame| !code.is_offset(frame.function) && code.name(frame.function) != "main")
            {
                path.retain(|frame| !code.is_offset(frame.function));
            }
            path.reverse();
            if path.is_empty() { [nearest].into() } else { path.into() }
        };
        self.paths.entry(stack).or_insert_with(make).clone()
    }

    pub fn totals(&mut self, weights: &Weights) -> Totals {
        let mut totals = Totals::default();
        for (stack, weight) in weights.iter() {
            let path = self.path(stack);
            totals.all += if path.is_empty() { 0.0 } else { weight };
            for frame in path.iter() {
                *totals.functions.entry(frame.function).or_default() += weight;
            }
            for (caller, callee) in path.iter().tuple_windows() {
                *totals.calls.entry((caller.function, callee.function)).or_default() += weight;
            }
        }
        totals
    }

    /// The deepest function on a stack that is not a helper of several.
    pub fn owner(&mut self, stack: StackId, whole: &Totals) -> Option<Source> {
        let path = self.path(stack);
        let is_own = |caller: &Source, callee: &Source| {
            let from_caller = whole.calls.get(&(caller.function, callee.function)).copied().unwrap_or(0.0);
            from_caller >= OWN_CALLER * whole.of(callee.function)
        };
        let mut pairs = path.iter().rev().tuple_windows();
        pairs
            .find(|(callee, caller)| is_own(caller, callee))
            .map(|(callee, _)| callee)
            .or(path.first())
            .copied()
    }

    /// Shares time out among the owners of its stacks.
    pub fn by_owner(&mut self, weights: &Weights, whole: &Totals) -> FxHashMap<FunctionId, f64> {
        let mut sums = FxHashMap::default();
        for (stack, weight) in weights.iter() {
            if let Some(owner) = self.owner(stack, whole) {
                *sums.entry(owner.function).or_default() += weight;
            }
        }
        sums
    }

    /// `whole` is of all the time that the loss is a part of. `None` if no sample shows a loss.
    pub fn culprit(&mut self, loss: &Weights, whole: &Totals) -> Option<Culprit> {
        let lost = self.totals(loss);
        let mut candidates = self.candidates(loss, &lost, whole);
        for figure in [Candidate::score, |candidate: &Candidate| candidate.precision] {
            let best = candidates.iter().map(figure).fold(0.0, f64::max);
            candidates.retain(|candidate| figure(candidate) >= TIE * best);
        }
        let is_users = |candidate: &Candidate| self.code.owner(candidate.function) != Some(Owner::Package);
        if candidates.iter().any(is_users) {
            candidates.retain(is_users);
        }
        let deepest = candidates
            .into_iter()
            .max_by(|one, other| one.depth.total_cmp(&other.depth).then(one.function.cmp(&other.function)))?;
        let function = deepest.function;

        let mut lines = FxHashMap::<Source, f64>::default();
        let mut callees = FxHashMap::<FunctionId, f64>::default();
        for (stack, weight) in loss.iter() {
            if let Some(&place) = self.path(stack).iter().find(|frame| frame.function == function) {
                *lines.entry(place).or_default() += weight;
                *callees.entry(self.code.hot_function(stack).unwrap_or(function)).or_default() += weight;
            }
        }
        let (place, _) = lines.into_iter().max_by_key(|&(place, weight)| (weight as i64, place.line))?;
        let is_hot = |&(callee, weight): &(FunctionId, f64)| {
            callee != function && weight >= HOT_CALLEE * lost.of(function)
        };
        let rest = whole.all - lost.all;
        Some(Culprit {
            place,
            callee: callees
                .into_iter()
                .filter(is_hot)
                .max_by_key(|&(callee, weight)| (weight as i64, callee))
                .map(|hot| hot.0),
            recall: deepest.recall,
            usual_share: if rest > 0.0 {
                ((whole.of(function) - lost.of(function)) / rest).clamp(0.0, 1.0)
            } else {
                0.0
            },
        })
    }

    fn candidates(&mut self, loss: &Weights, lost: &Totals, whole: &Totals) -> Vec<Candidate> {
        // For each function, the sum of its depths and of their weights.
        let mut depths = FxHashMap::<FunctionId, (f64, f64)>::default();
        for (stack, weight) in loss.iter().filter(|&(_, weight)| weight > 0.0) {
            for (depth, frame) in self.path(stack).iter().enumerate() {
                let sums = depths.entry(frame.function).or_default();
                sums.0 += depth as f64 * weight;
                sums.1 += weight;
            }
        }
        let with_loss = depths.into_iter().filter(|&(function, _)| lost.all > 0.0 && lost.of(function) > 0.0);
        let candidate = |(function, (depths, weights)): (FunctionId, (f64, f64))| Candidate {
            function,
            recall: (lost.of(function) / lost.all).min(1.0),
            // What only one thread's stacks start with can seem to hold more than the whole loss.
            precision: lost.of(function).min(lost.all) / whole.of(function).max(lost.of(function)),
            depth: depths / weights,
        };
        with_loss.map(candidate).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::builder::Builder;

    /// Each stack has its whole time and its loss.
    fn culprit_of(stacks: &[(&str, u64, u64)]) -> String {
        let mut run = Builder::serial();
        let stacks = stacks.iter().map(|&(path, whole, loss)| (run.stack(path), whole, loss)).collect_vec();
        let profile = run.finish();
        let mut judge = Judge::new(&profile.code);
        let whole = judge.totals(&stacks.iter().map(|&(stack, whole, _)| (stack, whole)).collect());
        let loss = stacks.iter().map(|&(stack, _, loss)| (stack, loss)).collect();
        judge.culprit(&loss, &whole).unwrap().describe(&profile.code)
    }

    #[test]
    fn the_caller_of_a_shared_helper_is_named_with_the_helper_after_it() {
        let stacks = [("main>refine:7>kernel", 200, 100), ("main>advect>kernel", 600, 0)];
        assert_eq!(culprit_of(&stacks), "refine (heat.c:7), mostly in kernel");
    }

    #[test]
    fn of_a_chain_that_has_the_loss_alike_the_deepest_in_the_users_code_is_named() {
        let stacks = [("main>step>solve>dgemm_@libopenblas.so.0", 200, 100), ("main>advect", 600, 0)];
        assert_eq!(culprit_of(&stacks), "solve, mostly in dgemm_");
    }

    #[test]
    fn a_loss_that_two_functions_share_belongs_to_their_caller() {
        let stacks =
            [("main>chemistry>burn", 100, 50), ("main>chemistry>mix", 100, 50), ("main>flow", 800, 0)];
        assert!(culprit_of(&stacks).starts_with("chemistry"));
    }
}
