//! One thread's tree of call paths, with the time in each.

use rustc_hash::FxHashMap;

use super::names::{Named, Role};
use crate::model::{Code, Place, StackId};

#[derive(Clone, Copy)]
enum Origin {
    Known(StackId),
    Inside(Option<usize>, Place),
}

pub struct Path {
    origin: Origin,
    pub role: Role,
    pub visits: u64,
    /// With and without the paths below it.
    pub time: u64,
    pub own_time: u64,
    /// Its first begin and its last end.
    pub span: (u64, u64),
}

/// Threads are read on all cores, so each has its own numbers for paths until it is added to the profile.
#[derive(Default)]
pub struct Paths {
    pub all: Vec<Path>,
    /// By the caller's number and the region's id.
    children: FxHashMap<(Option<u32>, u32), usize>,
    known: FxHashMap<StackId, usize>,
}

fn add(all: &mut Vec<Path>, origin: Origin, role: Role) -> usize {
    all.push(Path { origin, role, visits: 0, time: 0, own_time: 0, span: (0, 0) });
    all.len() - 1
}

impl Paths {
    #[inline]
    pub fn inside(&mut self, caller: Option<usize>, id: u32, region: Named) -> usize {
        let new = || add(&mut self.all, Origin::Inside(caller, region.place), region.role);
        *self.children.entry((caller.map(|caller| caller as u32), id)).or_insert_with(new)
    }

    #[inline]
    pub fn known(&mut self, stack: StackId, role: Role) -> usize {
        *self.known.entry(stack).or_insert_with(|| add(&mut self.all, Origin::Known(stack), role))
    }

    /// By the number of each path.
    pub fn stacks(&self, code: &mut Code) -> Vec<StackId> {
        let mut stacks: Vec<StackId> = Vec::new();
        for path in &self.all {
            stacks.push(match path.origin {
                Origin::Known(stack) => stack,
                Origin::Inside(caller, place) => code.add_stack(caller.map(|caller| stacks[caller]), place),
            });
        }
        stacks
    }

    /// Those of functions and marked regions that the thread entered, each with its number and its caller's.
    pub fn entered(&self) -> impl Iterator<Item = (usize, Option<usize>, &Path)> {
        self.all.iter().enumerate().filter_map(|(number, path)| match path.origin {
            Origin::Inside(caller, _) if !path.role.is_mpi() => Some((number, caller, path)),
            _ => None,
        })
    }
}
