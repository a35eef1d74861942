//! What the kernel says of this machine and its processes, in the files under `/proc`.
//!
//! Each function is given the way to read a file: the command's is [`read`], and the collector has its own.

/// Gives the start of a file, which is all of any file here but `cpuinfo`.
pub type Read = fn(&str) -> Option<Vec<u8>>;

/// How much of a file a [`Read`] gives at most.
pub const READ_LIMIT: usize = 8192;

pub fn read(path: &str) -> Option<Vec<u8>> {
    use std::io::Read;
    let mut bytes = Vec::new();
    std::fs::File::open(path).ok()?.take(READ_LIMIT as u64).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

pub(crate) fn text(read: Read, path: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&read(path)?).into_owned())
}

pub(crate) fn number(read: Read, path: &str) -> Option<u64> {
    text(read, path)?.trim().parse().ok()
}

pub fn host_name() -> String {
    text(read, "/proc/sys/kernel/hostname").unwrap_or_default().trim_end().to_owned()
}

pub fn perf_event_paranoid(read: Read) -> Option<i32> {
    text(read, "/proc/sys/kernel/perf_event_paranoid")?.trim().parse().ok()
}

/// Whether Linux on Arm lets a thread read its own counters.
pub fn arm_user_access(read: Read) -> bool {
    read("/proc/sys/kernel/perf_user_access").is_some_and(|setting| setting.starts_with(b"1"))
}

/// Vendor, family and model as the kernel's event lists spell them (`AuthenticAMD-25-11`), or for Arm
/// the implementer and part (`0x41-0xd40`).
pub fn cpu_model(read: Read) -> String {
    let all = text(read, "/proc/cpuinfo").unwrap_or_default();
    let field = |name: &str| {
        let mut fields = all.lines().filter_map(|line| line.split_once(':'));
        fields.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim())
    };
    let x86 = || {
        let model: u32 = field("model")?.parse().ok()?;
        Some(format!("{}-{}-{model:X}", field("vendor_id")?, field("cpu family")?))
    };
    let arm = || Some(format!("{}-{}", field("CPU implementer")?, field("CPU part")?));
    x86().or_else(arm).unwrap_or_default()
}

pub const PID_NAMESPACE: &str = "/proc/self/ns/pid";

/// From the inode of [`PID_NAMESPACE`]. `None` for the machine's first namespace.
pub fn pid_namespace(inode: u64) -> Option<u64> {
    const FIRST: u64 = 0xEFFF_FFFC;
    (inode != FIRST).then_some(inode)
}

pub fn own_pid_namespace() -> Option<u64> {
    pid_namespace(std::os::unix::fs::MetadataExt::ino(&std::fs::metadata(PID_NAMESPACE).ok()?))
}

/// Whether a kernel of this release sends a CPU timer's signal only on the way back to user mode. Older ones send it
/// from the tick, when the thread may be about to sleep in `poll`, which then fails with `EINTR`.
pub fn has_safe_cpu_timers(release: &str) -> bool {
    const FIRST_SAFE: [u32; 2] = if cfg!(target_arch = "x86_64") { [5, 9] } else { [5, 16] };
    let numbers = release.split(|c: char| !c.is_ascii_digit()).map(|number| number.parse().unwrap_or(0));
    numbers.take(2).ge(FIRST_SAFE)
}

/// The fields of `/proc/PID/stat`, numbered as proc(5) does.
#[derive(Clone, Copy)]
pub enum Stat {
    Parent = 4,
    /// 0 if it has none.
    Terminal = 7,
    /// In the kernel's ticks since boot.
    Birth = 22,
    AddressSpace = 23,
}

pub fn stat_field(read: Read, pid: impl std::fmt::Display, field: Stat) -> Option<u64> {
    const FIRST_AFTER_NAME: usize = 3;
    let stat = text(read, &format!("/proc/{pid}/stat"))?;
    // The program's name may hold anything.
    let (_, numbers) = stat.rsplit_once(") ")?;
    numbers.split(' ').nth(field as usize - FIRST_AFTER_NAME)?.parse().ok()
}
