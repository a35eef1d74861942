use anyhow::Result;

use super::output;
use crate::launch::cache;

macro_rules! files {
    ($($name:literal),*) => {
        &[
            $(($name, include_bytes!(concat!("../../api/", $name))),)*
            ("librankscope.a", include_bytes!(concat!(env!("OUT_DIR"), "/librankscope.a"))),
        ]
    };
}

const FILES: &[(&str, &[u8])] =
    files!("c/rankscope.h", "c/libhpm.h", "c/mpitrace.h", "fortran/rankscope.inc", "fortran/f_hpm.h");

/// Print the compiler flags for marking regions
///
/// Build with "cc $(rankscope flags) app.c", include <rankscope.h>, and put rankscope_begin("name") and
/// rankscope_end("name") around the code. IBM's libhpm calls work too. The program still runs without
/// rankscope.
#[derive(clap::Args)]
pub struct Flags {
    /// For a Fortran compiler
    #[arg(long)]
    fortran: bool,
}

impl Flags {
    pub fn execute(self) -> Result<()> {
        let contents: Vec<u8> = FILES.iter().flat_map(|(_, bytes)| *bytes).copied().collect();
        let directory = cache::with_directory("unpack the region API", |cache| {
            let directory = cache.join(format!("api-{}", cache::fingerprint(&contents)));
            FILES.iter().try_for_each(|(name, bytes)| cache::store(&directory.join(name), bytes))?;
            Ok(directory)
        })?;
        let directory = directory.display();
        let language = if self.fortran { "fortran" } else { "c" };
        // With -u, the flags work before the sources as well as after them.
        output::print(&format!(
            "-I{directory}/{language} -L{directory} -Wl,-u,rankscope_begin -lrankscope -ldl\n"
        ))
    }
}
