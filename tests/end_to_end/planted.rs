//! Writes programs with one cause planted at a random rank, depth and size, or with none, and checks the verdict.
//!
//! A program is a random tree of functions, each of which spends its time in the same helpers.

use std::fmt::Write;

use fastrand::Rng;
use itertools::Itertools;

use crate::harness::{Row, Scratch, Table};

/// What a healthy step takes, and the planted cause adds at least and at most, in seconds.
const STEP: f64 = 0.025;
const LEAST_PLANTED: f64 = 0.3 * STEP;
const MOST_PLANTED: f64 = 1.2 * STEP;
const STEPS: u32 = 40;
const DEEPEST: u32 = 4;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Cause {
    Nothing,
    Imbalance,
    MovingImbalance,
    Sleep,
    Lock,
    Chain,
    SmallCollectives,
}

const CAUSES: [Cause; 7] = [
    Cause::Nothing,
    Cause::Imbalance,
    Cause::MovingImbalance,
    Cause::Sleep,
    Cause::Lock,
    Cause::Chain,
    Cause::SmallCollectives,
];

struct Function {
    parent: Option<usize>,
    depth: u32,
    weight: f64,
}

pub struct Program {
    pub cause: Cause,
    functions: Vec<Function>,
    /// The function that has the cause, by its index.
    guilty: usize,
    rank: u32,
    /// What the cause adds to a step.
    seconds: f64,
}

fn tree(random: &mut Rng) -> Vec<Function> {
    const AT_THE_TOP: usize = 3;
    let mut functions: Vec<Function> = Vec::new();
    for index in 0..random.usize(6..14) {
        let has_room = |&parent: &usize| functions[parent].depth < DEEPEST;
        let parent = if index < AT_THE_TOP { None } else { Some(random.usize(..index)).filter(has_room) };
        let depth = parent.map_or(1, |parent| functions[parent].depth + 1);
        functions.push(Function { parent, depth, weight: 0.2 + random.f64() });
    }
    functions
}

fn planted_line(cause: Cause, rank: u32, seconds: f64) -> String {
    match cause {
        Cause::Nothing => String::new(),
        Cause::Imbalance => format!("if (rank == {rank}) relax(COMPUTE, 2 * {seconds});"),
        Cause::MovingImbalance => format!("if (rank == step % size) relax(COMPUTE, 2 * {seconds});"),
        Cause::Sleep => format!("if (rank == {rank}) relax(SLEEP, {seconds});"),
        Cause::Lock => format!("if (rank == {rank}) relax(LOCK, {seconds});"),
        Cause::Chain => format!("in_turn({seconds});"),
        Cause::SmallCollectives => format!("relax(REDUCE, {seconds});"),
    }
}

impl Program {
    /// The causes take turns from seed to seed.
    pub fn new(seed: u64) -> Program {
        let mut random = Rng::with_seed(seed);
        let functions = tree(&mut random);
        Program {
            cause: CAUSES[seed as usize % CAUSES.len()],
            guilty: random.usize(..functions.len()),
            functions,
            rank: random.u32(..2),
            seconds: LEAST_PLANTED + random.f64() * (MOST_PLANTED - LEAST_PLANTED),
        }
    }

    /// With the largest cause, which no noise hides.
    pub fn enlarged(self) -> Program {
        Program { seconds: MOST_PLANTED, ..self }
    }

    pub fn source(&self) -> String {
        let all: f64 = self.functions.iter().map(|function| function.weight).sum();
        let calls = |parent: Option<usize>| {
            let children = (0..self.functions.len()).filter(|&child| self.functions[child].parent == parent);
            children.map(|child| format!("part_{child}();")).join(" ")
        };
        let mut source = String::from("#include \"structure/planted.h\"\n");
        for (index, function) in self.functions.iter().enumerate().rev() {
            let own = STEP * function.weight / all;
            let cause = if index == self.guilty { self.cause } else { Cause::Nothing };
            let planted = planted_line(cause, self.rank, self.seconds);
            let body = format!("relax(COMPUTE, {own});\n{planted}\n{}", calls(Some(index)));
            writeln!(source, "KEEP void part_{index}(void) {{\n{body}\n}}").unwrap();
        }
        writeln!(source, "KEEP void advance(void) {{ {} }}", calls(None)).unwrap();
        writeln!(source, "int main(void) {{ run({STEPS}, advance); }}").unwrap();
        source
    }

    pub fn findings(&self, scratch: &Scratch) -> Table {
        scratch.write("planted.c", self.source());
        scratch.run("mpicc.openmpi -O2 -g -pthread -I$P -o planted planted.c");
        scratch.run("rm -rf p; rankscope run -o p -- mpirun.openmpi -n 2 --oversubscribe ./planted");
        scratch.table("p findings")
    }

    pub fn is_named_by(&self, finding: &Row) -> bool {
        let guilty = format!("part_{}", self.guilty);
        let says =
            |kind: &str, function: &str| finding.cells("kind function") == format!("{kind} {function}");
        let is_on_its_rank = finding.text("rank") == self.rank.to_string();
        match self.cause {
            Cause::Nothing => false,
            Cause::Imbalance => says("imbalance", &guilty) && is_on_its_rank,
            Cause::Sleep => says("sleep", &guilty) && is_on_its_rank,
            Cause::Lock => says("lock", &guilty) && is_on_its_rank,
            Cause::MovingImbalance => says("imbalance", &guilty),
            Cause::SmallCollectives => says("small_collectives", &guilty),
            Cause::Chain => says("late_sender", "in_turn"),
        }
    }
}
