//! A group of perf events, which the kernel puts on the PMU together and reads in one call.

use std::cell::OnceCell;

use perf_event_open_sys::bindings::{self as perf, perf_event_attr};
use rankscope_format::records::Problem;
use rankscope_format::settings::{EventCode, MAX_GROUP, PerfEvent};

use super::direct::Page;
use crate::descriptors::Descriptor;
use crate::{arch, memory, problems, process};

/// Opens an event on the calling thread. The error is an `errno`.
pub fn open(
    mut attributes: perf_event_attr,
    kernel: bool,
    leader: Option<&Descriptor>,
) -> Result<Descriptor, i32> {
    attributes.size = size_of::<perf_event_attr>() as u32;
    attributes.set_exclude_kernel((!kernel).into());
    attributes.set_exclude_hv(1);
    let leader = leader.map_or(Some(-1), Descriptor::number).ok_or(libc::EBADF)?;
    let flags = perf::PERF_FLAG_FD_CLOEXEC.into();
    // SAFETY: the attributes are a valid structure of the stated size.
    let number = unsafe { perf_event_open_sys::perf_event_open(&mut attributes, 0, -1, leader, flags) };
    if number < 0 {
        return Err(memory::errno());
    }
    process::current().and_then(|process| Descriptor::adopt(number, &process.limit_lock)).ok_or(libc::EMFILE)
}

/// The kernel turns these types into those of the core's own PMU.
fn is_on_core(kind: u32) -> bool {
    matches!(kind, perf::PERF_TYPE_HARDWARE | perf::PERF_TYPE_HW_CACHE | perf::PERF_TYPE_RAW)
}

pub fn suits_this_cpu(event: &PerfEvent) -> bool {
    static MODEL: std::sync::OnceLock<String> = std::sync::OnceLock::new();
    event
        .only_on
        .as_ref()
        .is_none_or(|model| model == MODEL.get_or_init(rankscope_format::settings::cpu_model))
}

pub fn attributes_of(code: &EventCode) -> perf_event_attr {
    let mut attributes = perf_event_attr { type_: code.kind, config: code.config[0], ..Default::default() };
    attributes.__bindgen_anon_3.config1 = code.config[1];
    attributes.__bindgen_anon_4.config2 = code.config[2];
    attributes
}

pub struct Group {
    /// Where the group's counts start in a flat reading.
    offset: usize,
    size: usize,
    /// The group is opened once for each kind of core, and runs on whichever the thread is on.
    parts: Vec<Vec<Member>>,
    /// A page for each member, part by part. Only the counted thread touches this.
    pages: OnceCell<Vec<Vec<Page>>>,
}

struct Member {
    /// The event's place in the group as it was asked for.
    index: usize,
    descriptor: Descriptor,
}

impl Group {
    /// Also returns, for each event, the `errno` with which it was refused.
    pub fn open(
        events: &[PerfEvent],
        wanted: impl Fn(usize) -> bool,
        offset: usize,
    ) -> (Group, Vec<Option<i32>>) {
        let mut refusals = vec![None; events.len()];
        let kinds_of_core = events.iter().map(|event| event.codes.len()).max().unwrap_or(0);
        let part = |core: usize| {
            let mut members: Vec<Member> = Vec::new();
            for (index, event) in events.iter().enumerate().filter(|&(index, _)| wanted(index)) {
                let Some(code) = event.codes.get(core) else { continue };
                if !suits_this_cpu(event) {
                    refusals[index] = Some(libc::EXDEV);
                    continue;
                }
                let format = perf::PERF_FORMAT_GROUP
                    | perf::PERF_FORMAT_TOTAL_TIME_ENABLED
                    | perf::PERF_FORMAT_TOTAL_TIME_RUNNING;
                let mut attributes = perf_event_attr { read_format: format.into(), ..attributes_of(code) };
                if is_on_core(code.kind) {
                    attributes.__bindgen_anon_3.config1 = code.config[1] | arch::user_read_request();
                }
                attributes.set_disabled(members.is_empty().into());
                match open(attributes, event.kernel, members.first().map(|leader| &leader.descriptor)) {
                    Ok(descriptor) => members.push(Member { index, descriptor }),
                    Err(errno) => refusals[index] = Some(errno),
                }
            }
            let leader = members.first()?.descriptor.number()?;
            // SAFETY: the descriptor is a perf event of ours.
            unsafe { perf_event_open_sys::ioctls::ENABLE(leader, perf::PERF_IOC_FLAG_GROUP) };
            Some(members)
        };
        let parts = (0..kinds_of_core).filter_map(part).collect();
        (Group { offset, size: events.len(), parts, pages: OnceCell::new() }, refusals)
    }

    pub fn is_open(&self) -> bool {
        !self.parts.is_empty()
    }

    /// Lets `read_own` do without system calls, where the kernel allows. Runs on the counted thread.
    pub fn map_pages(&self) {
        let map =
            |members: &Vec<Member>| members.iter().map(|member| Page::map(&member.descriptor)).collect();
        self.pages.get_or_init(|| self.parts.iter().map(map).collect::<Option<_>>().unwrap_or_default());
    }

    /// Fills the group's part of a flat reading, on the counted thread. May run in a signal handler.
    #[inline]
    pub fn read_own(&self, counts: &mut [u64]) {
        if !self.parts.is_empty() && self.read_pages(&mut counts[self.offset..][..2 + self.size]).is_none() {
            self.read(|at, value| counts[at] = value);
        }
    }

    #[inline]
    fn read_pages(&self, totals: &mut [u64]) -> Option<()> {
        let pages = self.pages.get().filter(|pages| !pages.is_empty())?;
        totals.fill(0);
        for (members, pages) in self.parts.iter().zip(pages) {
            for (at, (member, page)) in members.iter().zip(pages).enumerate() {
                let reading = page.read()?;
                totals[2 + member.index] += reading.count;
                if at == 0 {
                    totals[0] = totals[0].max(reading.enabled);
                    totals[1] += reading.running;
                }
            }
        }
        Some(())
    }

    /// Gives each count with its place in a flat reading. May run in a signal handler.
    #[inline]
    pub fn read(&self, mut store: impl FnMut(usize, u64)) {
        if self.parts.is_empty() {
            return;
        }
        let mut totals = [0; 2 + MAX_GROUP];
        for members in &self.parts {
            let Some([_, enabled, running, values @ ..]) = read_part(members) else { return };
            totals[0] = totals[0].max(enabled);
            totals[1] += running;
            members.iter().zip(values).for_each(|(member, value)| totals[2 + member.index] += value);
        }
        totals[..2 + self.size].iter().enumerate().for_each(|(at, &total)| store(self.offset + at, total));
    }
}

#[inline]
fn read_part(members: &[Member]) -> Option<[u64; 3 + MAX_GROUP]> {
    let leader = &members[0].descriptor;
    let mut words = [0u64; 3 + MAX_GROUP];
    let length = 8 * (3 + members.len());
    let read = leader.number().map(|number| {
        // SAFETY: the buffer is long enough. The raw call is no cancellation point.
        unsafe { libc::syscall(libc::SYS_read, number, words.as_mut_ptr(), length) }
    });
    if read == Some(length as i64) && words[0] == members.len() as u64 {
        return Some(words);
    }
    // The program has closed or replaced a descriptor behind the C library's back.
    if members.iter().any(|member| member.descriptor.number().is_some()) || members.len() == 1 {
        problems::note(Problem::ThreadNotCounted);
    }
    members.iter().for_each(|member| member.descriptor.abandon());
    None
}
