//! A group of perf events, which the kernel puts on the PMU together and reads in one call.

use std::cell::OnceCell;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use perf_event_open_sys::bindings::{self as perf, perf_event_attr};
use rankscope_format::settings::{EventCode, MAX_GROUP, PerfEvent};

use super::direct::Page;
use super::event::{self, Command};
use super::layout::{ENABLED, RUNNING, VALUES};
use crate::state::problems::{self, Problem};
use crate::sys::arch;
use crate::sys::descriptors::Descriptor;
use crate::sys::file::{self, File};
use crate::sys::syscall::Errno;

/// A group's part of a flat reading, with room for the largest.
type Totals = [u64; VALUES + MAX_GROUP];

pub struct Group {
    /// Where the group's counts lie in a flat reading.
    pub places: Range<usize>,
    /// The group is opened once for each kind of core, and runs on whichever the thread is on.
    parts: Vec<Vec<Member>>,
    /// A page for each member, part by part. Only the counted thread touches this.
    pages: OnceCell<Vec<Vec<Page>>>,
    /// Its descriptors are closed or lost.
    is_over: AtomicBool,
}

struct Member {
    /// The event's place in the group as it was asked for.
    index: usize,
    descriptor: Descriptor,
}

fn attributes(code: &EventCode, leads: bool) -> perf_event_attr {
    let format =
        perf::PERF_FORMAT_GROUP | perf::PERF_FORMAT_TOTAL_TIME_ENABLED | perf::PERF_FORMAT_TOTAL_TIME_RUNNING;
    let mut attributes = perf_event_attr { read_format: format.into(), ..event::attributes_of(code) };
    // The kernel turns these types into those of the core's own PMU.
    if matches!(code.kind, perf::PERF_TYPE_HARDWARE | perf::PERF_TYPE_HW_CACHE | perf::PERF_TYPE_RAW) {
        attributes.__bindgen_anon_3.config1 = code.config[1] | arch::user_read_request(file::read_start);
    }
    attributes.set_disabled(leads.into());
    attributes
}

/// Opens the wanted events on one kind of core, and notes why any is refused.
fn open_part(
    wanted: &[(usize, &PerfEvent)],
    core: usize,
    refusals: &mut [Option<Errno>],
) -> Option<Vec<Member>> {
    let mut indices = Vec::new();
    let mut files: Vec<File> = Vec::new();
    for &(index, event) in wanted {
        let Some(code) = event.codes.get(core) else { continue };
        let opened = match event::suits_this_cpu(event) {
            true => event::open(attributes(code, files.is_empty()), event.kernel, files.first()),
            false => Err(Errno(libc::EXDEV)),
        };
        match opened {
            Ok(file) => {
                indices.push(index);
                files.push(file);
            }
            Err(errno) => refusals[index] = Some(errno),
        }
    }
    event::control(files.first()?.number(), Command::EnableGroup);
    let Some(descriptors) = Descriptor::adopt_all(files).into_iter().collect::<Option<Vec<_>>>() else {
        for index in indices {
            refusals[index] = Some(Errno(libc::EMFILE));
        }
        return None;
    };
    Some(
        indices
            .into_iter()
            .zip(descriptors)
            .map(|(index, descriptor)| Member { index, descriptor })
            .collect(),
    )
}

impl Group {
    /// Also returns, for each event, why it was refused.
    pub fn open(
        events: &[PerfEvent],
        is_wanted: impl Fn(usize) -> bool,
        places: Range<usize>,
    ) -> (Group, Vec<Option<Errno>>) {
        let mut refusals = vec![None; events.len()];
        let wanted: Vec<_> = events.iter().enumerate().filter(|&(index, _)| is_wanted(index)).collect();
        let kinds_of_core = events.iter().map(|event| event.codes.len()).max().unwrap_or(0);
        let parts = (0..kinds_of_core).filter_map(|core| open_part(&wanted, core, &mut refusals)).collect();
        (Group { places, parts, pages: OnceCell::new(), is_over: AtomicBool::new(false) }, refusals)
    }

    pub fn is_open(&self) -> bool {
        !self.parts.is_empty()
    }

    pub fn close(&self) {
        self.is_over.store(true, Relaxed);
        for member in self.parts.iter().flatten() {
            member.descriptor.close();
        }
    }

    /// Lets `read_own` do without system calls, where the kernel allows. Runs on the counted thread.
    pub fn map_pages(&self) {
        let map =
            |members: &Vec<Member>| members.iter().map(|member| Page::map(&member.descriptor)).collect();
        self.pages.get_or_init(|| self.parts.iter().map(map).collect::<Option<_>>().unwrap_or_default());
    }

    /// Fills the group's part of a flat reading, on the counted thread.
    #[inline]
    pub fn read_own(&self, counts: &mut [u64]) {
        if self.is_open()
            && let Some(totals) = self.read_pages().or_else(|| self.read())
        {
            counts[self.places.clone()].copy_from_slice(&totals[..self.places.len()]);
        }
    }

    #[inline]
    fn read_pages(&self) -> Option<Totals> {
        let pages = self.pages.get().filter(|pages| !pages.is_empty())?;
        let mut totals = [0; _];
        for (members, pages) in self.parts.iter().zip(pages) {
            for (at, (member, page)) in members.iter().zip(pages).enumerate() {
                let reading = page.read()?;
                totals[VALUES + member.index] += reading.count;
                if at == 0 {
                    add_times(&mut totals, reading.enabled, reading.running);
                }
            }
        }
        Some(totals)
    }

    /// Any thread may call this.
    #[inline]
    pub fn read(&self) -> Option<Totals> {
        let mut totals = [0; _];
        for members in &self.parts {
            let [_, enabled, running, values @ ..] = self.read_part(members)?;
            add_times(&mut totals, enabled, running);
            for (member, value) in members.iter().zip(values) {
                totals[VALUES + member.index] += value;
            }
        }
        Some(totals)
    }

    /// The kernel gives the number of members, the two times, and the values.
    #[inline]
    fn read_part(&self, members: &[Member]) -> Option<[u64; 1 + VALUES + MAX_GROUP]> {
        let leader = &members[0].descriptor;
        let mut words = [0; _];
        let wanted = &mut words[..1 + VALUES + members.len()];
        let is_whole = leader.number().is_some_and(|number| event::read(number, wanted));
        // Asked again, as the thread may have ended meanwhile and left the number to another's event.
        if is_whole && words[0] == members.len() as u64 && leader.number().is_some() {
            return Some(words);
        }
        // The program has needed a descriptor, or has closed or replaced one behind the C library's back.
        if !self.is_over.swap(true, Relaxed) {
            problems::note(Problem::ThreadNotCounted);
            for member in members {
                member.descriptor.abandon();
            }
        }
        None
    }
}

/// The parts are enabled together, and run in turn.
#[inline]
fn add_times(totals: &mut Totals, enabled: u64, running: u64) {
    totals[ENABLED] = totals[ENABLED].max(enabled);
    totals[RUNNING] += running;
}
