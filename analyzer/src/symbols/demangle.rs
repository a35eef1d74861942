//! Turns a linker's name into the one in the source.

use cpp_demangle::{DemangleOptions, Symbol};

pub const FORTRAN_MAIN: &str = "MAIN__";

pub fn readable(symbol: &str) -> String {
    if let Ok(rust) = rustc_demangle::try_demangle(symbol).map(|name| format!("{name:#}"))
        && (symbol.starts_with("_R") || symbol.contains("17h"))
    {
        return rust;
    }
    let (base, suffix) = split_suffix(symbol);
    let name = cpp(base).or_else(|| fortran_module(base)).unwrap_or_else(|| base.to_owned());
    // An OpenMP region stays apart from its function, while the optimiser's copies (`.cold`, `.isra.0`) do not.
    match suffix.split_once("_omp_fn.") {
        Some((_, rest)) => format!("{name}._omp_fn.{}", rest.split('.').next().unwrap_or_default()),
        None => name,
    }
}

fn split_suffix(symbol: &str) -> (&str, &str) {
    symbol.split_once('.').filter(|(base, _)| !base.is_empty()).unwrap_or((symbol, ""))
}

fn cpp(symbol: &str) -> Option<String> {
    let options = DemangleOptions::new().no_params().no_return_type();
    Symbol::new(Some(symbol).filter(|symbol| symbol.starts_with("_Z"))?)
        .ok()?
        .demangle_with_options(&options)
        .ok()
}

/// A procedure in a module, as gfortran, Intel's compilers and flang spell it.
fn fortran_module(symbol: &str) -> Option<String> {
    let gnu = || symbol.strip_prefix("__")?.split_once("_MOD_");
    let intel = || symbol.strip_suffix('_')?.split_once("_mp_");
    let flang = || symbol.strip_prefix("_QM")?.split_once('P');
    gnu().or_else(intel).or_else(flang).map(|(module, procedure)| format!("{module}::{procedure}"))
}

/// Whether a name is one of glibc's internal ones for a function.
pub fn is_alias_of(name: &str, function: &str) -> bool {
    name.starts_with("__")
        && name.trim_start_matches("__GI_").trim_start_matches("__libc_").trim_start_matches('_')
            == function.trim_start_matches('_')
}

/// Whether a symbol is only Fortran's decoration of a name from debug information.
pub fn is_fortran_form_of(symbol: &str, name: &str) -> bool {
    let base = split_suffix(symbol).0;
    !symbol.contains("_omp_fn") && (base == FORTRAN_MAIN || base.strip_suffix('_') == Some(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_read_as_in_the_source() {
        for (symbol, name) in [
            ("_ZN9LAMMPS_NS9PairLJCut7computeEii", "LAMMPS_NS::PairLJCut::compute"),
            ("_ZN3foo3barEv.cold", "foo::bar"),
            ("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"),
            ("_RNvC5crate4work", "crate::work"),
            ("__physics_MOD_advance", "physics::advance"),
            ("physics_mp_advance_", "physics::advance"),
            ("_QMphysicsPadvance", "physics::advance"),
            ("relax.constprop.0.isra.0", "relax"),
            ("relax._omp_fn.2", "relax._omp_fn.2"),
            ("f", "f"),
            ("dgemm_", "dgemm_"),
        ] {
            assert_eq!(readable(symbol), name);
        }
    }
}
