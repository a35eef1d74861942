//! Makes launchers take this library to the ranks, whatever options the user gives them.

use std::env;
use std::ffi::{CStr, CString, c_char, c_int};
use std::os::unix::ffi::OsStrExt;

use rankscope_collector::sys::elf;
use rankscope_format::settings::FORWARDED;

next! {
    FROM_FILE = c"mca_base_var_process_env_list_from_file" as fn(*mut *mut *mut c_char) -> c_int;
    APPEND = c"opal_argv_append_nosize" as fn(*mut *mut *mut c_char, *const c_char) -> c_int;
}

/// Open MPI 4's `mpirun` forwards the variables of `-x` or of a list, and refuses to start if given
/// both. Either may come from a file, so which is in use is known only here, as it gathers them.
#[unsafe(no_mangle)]
unsafe extern "C" fn mca_base_var_process_env_list_from_file(settings: *mut *mut *mut c_char) -> c_int {
    const LIST: &str = "OMPI_MCA_mca_base_env_list";
    let Some((real, append)) = FROM_FILE.find().zip(APPEND.find()) else { return 0 };
    let ours = FORWARDED.into_iter().filter_map(|name| Some((name, env::var_os(name)?)));
    // SAFETY: the arguments are those that the functions take, and `mpirun` is changing its own
    // environment at this stage too.
    unsafe {
        if let Some(theirs) = env::var_os(LIST) {
            let separator = env::var(format!("{LIST}_delimiter")).unwrap_or(";".into());
            let mut list = std::ffi::OsString::from(
                ours.map(|(name, _)| format!("{name}{separator}")).collect::<String>(),
            );
            list.push(theirs);
            env::set_var(LIST, list);
        } else {
            for setting in ours.filter_map(|(name, value)| {
                CString::new([name.as_bytes(), b"=", value.as_bytes()].concat()).ok()
            }) {
                append(settings, setting.as_ptr());
            }
        }
        real(settings)
    }
}

const LAUNCHERS: [&[u8]; 4] = [b"mpirun", b"mpiexec", b"orterun", b"prterun"];

/// `-x LD_PRELOAD=tool.so` would put that library in place of this one, and is made to add it.
///
/// # Safety
/// These must be the arguments of `main`, before it runs.
pub unsafe fn keep_preloaded(words: &mut [*const c_char]) -> Option<()> {
    // SAFETY: each word is a C string that lives for ever.
    let word = |word: *const c_char| unsafe { CStr::from_ptr(word) }.to_bytes();
    let name = word(*words.first()?).rsplit(|&byte| byte == b'/').next()?;
    if !LAUNCHERS.iter().any(|launcher| name.starts_with(launcher)) {
        return None;
    }
    let ours = elf::own_object()?.path();
    // Intel's option stands for that setting.
    if let Some(option) = words.iter_mut().find(|option| word(**option) == b"-ilp64") {
        *option = CString::new([b"-genv=LD_PRELOAD=", ours, b":libmpi_ilp64.so"].concat()).ok()?.into_raw();
    }
    for at in 2..words.len() {
        let (key, theirs) = match [words[at - 2], words[at - 1], words[at]].map(word) {
            [_, b"-x" | b"--x" | b"-genv" | b"-env", setting] if setting.starts_with(b"LD_PRELOAD=") => {
                setting.split_at(11)
            }
            [b"-genv" | b"-env", b"LD_PRELOAD", value] => (&b""[..], value),
            _ => continue,
        };
        if !theirs.starts_with(ours) {
            words[at] = CString::new([key, ours, b":", theirs].concat()).ok()?.into_raw();
        }
    }
    Some(())
}
