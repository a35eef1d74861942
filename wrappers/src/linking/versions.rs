//! glibc keeps the first forms of a few functions, whose arguments differ from today's. This library's names have no
//! versions, so the dynamic linker binds a binary that asks for a first form to our wrapper of the present one. Such
//! references are led back to glibc's own, and go unmeasured.

use std::ffi::CStr;

use rankscope_collector::sys::elf::{self, Object, Reference};

const CHANGED: [&CStr; 3] = [c"pthread_cond_wait", c"pthread_cond_timedwait", c"timer_create"];
/// The first on x86-64. AArch64 came after these functions had changed.
const FIRST_VERSION: &CStr = c"GLIBC_2.2.5";

pub fn restore_first_forms(object: &Object) {
    if cfg!(not(target_arch = "x86_64")) {
        return;
    }
    // A reference with no version gets the first too.
    let is_first = |version: Option<&CStr>| version.is_none_or(|version| version == FIRST_VERSION);
    for (name, _) in object.imports(|name| CHANGED.contains(&name)).filter(|&(_, version)| is_first(version))
    {
        let Some(first_form) = elf::objects().find_map(|library| library.first_version_of(name)) else {
            continue;
        };
        let is_old = |reference: &Reference| reference.name == name && is_first(object.version_of(reference));
        for reference in object.references().filter(is_old) {
            super::redirect(&reference, first_form);
        }
    }
}
