//! Opening and controlling one perf event.

use once_cell::race::OnceBox;
use perf_event_open_sys::bindings::{self as perf, perf_event_attr};
use rankscope_format::machine;
use rankscope_format::settings::{EventCode, PerfEvent};

use crate::sys::file::{self, File};
use crate::sys::syscall::Result;

pub fn attributes_of(code: &EventCode) -> perf_event_attr {
    let mut attributes = perf_event_attr { type_: code.kind, config: code.config[0], ..Default::default() };
    attributes.__bindgen_anon_3.config1 = code.config[1];
    attributes.__bindgen_anon_4.config2 = code.config[2];
    attributes
}

pub fn suits_this_cpu(event: &PerfEvent) -> bool {
    static MODEL: OnceBox<String> = OnceBox::new();
    let this_model = || MODEL.get_or_init(|| Box::new(machine::cpu_model(file::read_start)));
    event.only_on.as_ref().is_none_or(|model| model == this_model())
}

/// Opens an event on the calling thread. `kernel` has it count in the kernel too.
pub fn open(mut attributes: perf_event_attr, kernel: bool, leader: Option<&File>) -> Result<File> {
    const THIS_THREAD: i32 = 0;
    attributes.set_exclude_kernel((!kernel).into());
    attributes.set_exclude_hv((!kernel).into());
    open_for(attributes, THIS_THREAD, ANY, leader)
}

/// Opens an event that counts whatever runs on a CPU.
pub fn open_on_cpu(attributes: perf_event_attr, cpu: i32) -> Result<File> {
    open_for(attributes, ANY, cpu, None)
}

const ANY: i32 = -1;

fn open_for(mut attributes: perf_event_attr, thread: i32, cpu: i32, leader: Option<&File>) -> Result<File> {
    attributes.size = size_of::<perf_event_attr>() as u32;
    let leader = leader.map_or(-1, File::number);
    // SAFETY: the attributes are a valid structure of the stated size.
    let number = unsafe {
        syscall!(SYS_perf_event_open, &raw mut attributes, thread, cpu, leader, perf::PERF_FLAG_FD_CLOEXEC)
    }?;
    Ok(File::own(number as i32))
}

#[derive(Clone, Copy)]
pub enum Command {
    EnableGroup,
    Disable,
    /// Enables the event until it has overflowed this many more times.
    AllowOverflows(u32),
}

pub fn control(descriptor: i32, command: Command) {
    let (request, argument) = match command {
        Command::EnableGroup => (perf::ENABLE, perf::PERF_IOC_FLAG_GROUP),
        Command::Disable => (perf::DISABLE, 0),
        Command::AllowOverflows(count) => (perf::REFRESH, count),
    };
    // SAFETY: the descriptor is a perf event of ours, and these requests take a number.
    let _ = unsafe { syscall!(SYS_ioctl, descriptor, request, argument) };
}

/// Returns whether the event gave exactly that many words.
#[inline]
pub fn read(descriptor: i32, words: &mut [u64]) -> bool {
    // SAFETY: the kernel writes at most the buffer's length.
    unsafe {
        syscall!(SYS_read, descriptor, words.as_mut_ptr(), size_of_val(words)) == Ok(size_of_val(words))
    }
}
