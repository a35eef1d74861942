//! What is known of one communicator. Peers are translated as they are met, so memory follows the
//! number of peers and not the size of the job.

use std::ffi::c_int;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use rankscope_collector::stacks::sites::Label;
use rankscope_collector::sys::errno::KeepErrno;
use rustc_hash::FxHashMap;

use super::abi::UNDEFINED;
use super::library::{Handle, Mpi, answer, place};
use super::lifetime;

pub struct Communicator {
    handle: Handle,
    pub rank: i32,
    pub size: usize,
    pub is_inter: bool,
    /// How many ranks can be addressed: those of the other group, in an inter-communicator.
    pub peers: usize,
    world_ranks: FxHashMap<i32, Option<u32>>,
    neighbours: Option<Neighbours>,
    /// Its index in a trace.
    pub traced_as: Option<u32>,
    pub label: Option<Label>,
}

/// For each block of a neighbour collective, whether a process is there to send or receive it.
#[derive(Default)]
pub struct Neighbours {
    pub sources: Vec<bool>,
    pub destinations: Vec<bool>,
}

/// A group that is freed when dropped.
pub struct Group<'a> {
    mpi: &'a Mpi,
    pub handle: Handle,
}

impl Group<'_> {
    pub fn from(mpi: &Mpi, query: impl FnOnce(usize) -> Option<()>) -> Option<Group<'_>> {
        answer(query).map(|handle| Group { mpi, handle })
    }
}

impl Drop for Group<'_> {
    fn drop(&mut self) {
        // SAFETY: the group is ours.
        unsafe { self.mpi.ask.group_free(place(&mut self.handle)) };
    }
}

impl Communicator {
    pub fn describe(mpi: &Mpi, handle: Handle) -> Option<Communicator> {
        if !mpi.is_plausible(handle, mpi.comm_null) {
            return None;
        }
        // SAFETY: each query takes a communicator and a place for an int.
        unsafe {
            let size = answer::<c_int>(|size| mpi.ask.comm_size(handle, size))?;
            let is_inter = answer::<c_int>(|flag| mpi.ask.comm_is_inter(handle, flag))? != 0;
            let peers = if is_inter { answer(|size| mpi.ask.comm_remote_size(handle, size))? } else { size };
            Some(Communicator {
                handle,
                rank: answer(|rank| mpi.ask.comm_rank(handle, rank))?,
                size: size as usize,
                is_inter,
                peers: peers as usize,
                world_ranks: FxHashMap::default(),
                neighbours: None,
                traced_as: None,
                label: None,
            })
        }
    }

    /// `None` for a process of another job.
    #[inline]
    pub fn world_rank(&mut self, mpi: &Mpi, peer: i32) -> Option<u32> {
        self.world_ranks.get(&peer).copied().unwrap_or_else(|| self.learn(mpi, peer))
    }

    #[cold]
    fn learn(&mut self, mpi: &Mpi, mut peer: i32) -> Option<u32> {
        if !(0..self.peers as i32).contains(&peer) {
            return None;
        }
        let _errno = KeepErrno::save();
        // SAFETY: the handles are valid, and the rank is in the group.
        let translated = unsafe {
            let group = Group::from(mpi, |group| {
                if self.is_inter {
                    mpi.ask.comm_remote_group(self.handle, group)
                } else {
                    mpi.ask.comm_group(self.handle, group)
                }
            })?;
            let world = lifetime::world_group(mpi)?;
            answer::<c_int>(|rank| {
                mpi.ask.group_translate(group.handle, 1, place(&mut peer), world.handle, rank)
            })?
        };
        *self.world_ranks.entry(peer).or_insert((translated != UNDEFINED).then_some(translated as u32))
    }

    /// A hash of its members' world ranks, which is the same in both groups of an inter-communicator.
    pub fn members(&self, mpi: &Mpi) -> u64 {
        let _errno = KeepErrno::save();
        // SAFETY: the handles are valid, and both arrays have an int for each rank of the group.
        let hash = |remote: bool, size: usize| unsafe {
            let query = |group| {
                if remote {
                    mpi.ask.comm_remote_group(self.handle, group)
                } else {
                    mpi.ask.comm_group(self.handle, group)
                }
            };
            let group = Group::from(mpi, query)?;
            let world = lifetime::world_group(mpi)?;
            let (ranks, mut in_world): (Vec<c_int>, Vec<c_int>) =
                ((0..size as c_int).collect(), vec![0; size]);
            mpi.ask.group_translate(
                group.handle,
                size,
                ranks.as_ptr() as usize,
                world.handle,
                in_world.as_mut_ptr() as usize,
            )?;
            Some(BuildHasherDefault::<DefaultHasher>::default().hash_one(in_world))
        };
        hash(false, self.size)
            .into_iter()
            .chain(self.is_inter.then(|| hash(true, self.peers)).flatten())
            .fold(0, u64::wrapping_add)
    }

    pub fn neighbours(&mut self, mpi: &Mpi) -> &Neighbours {
        self.neighbours.get_or_insert_with(|| neighbours(mpi, self.handle, self.rank).unwrap_or_default())
    }
}

fn neighbours(mpi: &Mpi, comm: Handle, rank: i32) -> Option<Neighbours> {
    let all = |count: c_int| vec![true; count as usize];
    // SAFETY: each query suits the communicator's kind of topology, and is given places for ints.
    unsafe {
        let kind = answer::<c_int>(|kind| mpi.ask.topology(comm, kind))?;
        if kind == mpi.abi.dist_graph {
            let mut outward = 0;
            let inward = answer(|inward| {
                mpi.ask.dist_graph_degrees(comm, inward, place(&mut outward), place(&mut 0))
            })?;
            return Some(Neighbours { sources: all(inward), destinations: all(outward) });
        }
        let mut sources = Vec::new();
        if kind == mpi.abi.graph {
            sources = all(answer(|degree| mpi.ask.graph_degree(comm, rank as usize, degree))?);
        } else if kind == mpi.abi.cart {
            for dimension in 0..answer::<c_int>(|count| mpi.ask.cart_dimensions(comm, count))? {
                let mut above = 0;
                let below = answer(|below| {
                    mpi.ask.cart_shift(comm, dimension as usize, 1, below, place(&mut above))
                })?;
                sources.extend([below, above].map(|neighbour: c_int| neighbour != mpi.abi.proc_null));
            }
        }
        Some(Neighbours { destinations: sources.clone(), sources })
    }
}
