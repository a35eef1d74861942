//! `mpirun -x LD_PRELOAD=tool.so` would put that library in place of this one. It is made to add it.

use std::ffi::{CStr, CString, c_char};

const LAUNCHERS: [&[u8]; 4] = [b"mpirun", b"mpiexec", b"orterun", b"prterun"];

/// # Safety
/// These must be the arguments of `main`, before it runs.
pub unsafe fn keep_preloaded(words: &mut [*const c_char]) -> Option<()> {
    // SAFETY: each word is a C string that lives for ever.
    let word = |word: *const c_char| unsafe { CStr::from_ptr(word) }.to_bytes();
    let name = word(*words.first()?).rsplit(|&byte| byte == b'/').next()?;
    LAUNCHERS.iter().any(|launcher| name.starts_with(launcher)).then_some(())?;
    let ours = crate::mpi::library_at(keep_preloaded as *const () as usize)?.into_bytes();
    for at in 2..words.len() {
        let (key, theirs) = match [words[at - 2], words[at - 1], words[at]].map(word) {
            [_, b"-x" | b"--x" | b"-genv" | b"-env", setting] if setting.starts_with(b"LD_PRELOAD=") => {
                setting.split_at(11)
            }
            [b"-genv" | b"-env", b"LD_PRELOAD", value] => (&b""[..], value),
            _ => continue,
        };
        if !theirs.starts_with(&ours) {
            words[at] = CString::new([key, &ours, b":", theirs].concat()).ok()?.into_raw();
        }
    }
    Some(())
}
