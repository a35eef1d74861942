//! Turns a linker's name into the one in the source.

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};

pub const FORTRAN_MAIN: &str = "MAIN__";
/// Each level of a template takes about five of these.
const DEEPEST: u32 = 640;

/// Without its hash. Rust's older scheme is a part of C++'s, and differs only by that.
fn rust(symbol: &str) -> Option<String> {
    let name = rustc_demangle::try_demangle(symbol).ok()?;
    (symbol.starts_with("_R") || symbol.contains("17h")).then(|| format!("{name:#}"))
}

pub fn readable(symbol: &str) -> String {
    if let Some(name) = rust(symbol) {
        return name;
    }
    let (base, suffix) = split_suffix(symbol);
    let name = cpp(base, DemangleOptions::new().no_params())
        .or_else(|| fortran_module(base))
        .unwrap_or_else(|| base.to_owned());
    // An OpenMP region stays apart from its function, while the optimiser's copies (`.cold`, `.isra.0`) do not.
    match suffix.split_once("_omp_fn.") {
        Some((_, rest)) => format!("{name}._omp_fn.{}", rest.split('.').next().unwrap_or_default()),
        None => name,
    }
}

/// The symbol that the optimiser made this one from, or else itself.
pub fn original(symbol: &str) -> &str {
    const COPIES: [&str; 7] =
        [".cold", ".part.", ".isra.", ".constprop.", ".llvm.", ".localalias", ".specialized."];
    &symbol[..COPIES.iter().filter_map(|mark| symbol.find(mark)).min().unwrap_or(symbol.len())]
}

/// A name that overloads do not share. The instances of a generic function in Rust are one function.
pub fn signature(symbol: &str) -> String {
    rust(symbol).or_else(|| cpp(symbol, DemangleOptions::new())).unwrap_or_else(|| symbol.into())
}

/// A Fortran submodule has a dot in its own name.
fn split_suffix(symbol: &str) -> (&str, &str) {
    let start = symbol.find("_MOD_").or(symbol.find("_mp_")).unwrap_or(0);
    match symbol[start..].find('.') {
        Some(dot) if start + dot > 0 => (&symbol[..start + dot], &symbol[start + dot + 1..]),
        _ => (symbol, ""),
    }
}

fn cpp(symbol: &str, options: DemangleOptions) -> Option<String> {
    let mangled = Some(symbol).filter(|symbol| symbol.starts_with("_Z"))?;
    let parsed = Symbol::new_with_options(mangled, &ParseOptions::default().recursion_limit(DEEPEST)).ok()?;
    parsed.demangle_with_options(&options.no_return_type().recursion_limit(DEEPEST)).ok()
}

/// A procedure in a module or in one of its submodules, as gfortran, Intel's compilers and flang spell it.
fn fortran_module(symbol: &str) -> Option<String> {
    let gnu = || symbol.strip_prefix("__")?.split_once("_MOD_");
    let intel = || symbol.strip_suffix('_')?.split_once("_mp_");
    let flang = || symbol.strip_prefix("_QM")?.split_once('P');
    let (module, procedure) = gnu().or_else(intel).or_else(flang)?;
    let module = module.split(['.', 'S']).next()?;
    // flang puts an `F` before the procedure that contains another.
    let module = module.replace('F', "::");
    Some(format!("{module}::{procedure}"))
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
    fn overloads_have_their_own_signatures_and_generic_instances_share_one() {
        assert_eq!(["_Z1fi", "_Z1fd"].map(signature), ["f(int)", "f(double)"]);
        let instances = ["0123456789abcdef", "fedcba9876543210"];
        for hash in instances {
            assert_eq!(signature(&format!("_ZN12Vec$LT$T$GT$4push17h{hash}E")), "Vec<T>::push");
        }
    }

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
            ("__grid.impl_MOD_flux.isra.0", "grid::flux"),
            ("_QMgridSimplPflux", "grid::flux"),
            ("_QMgridFeastPstep", "grid::east::step"),
            ("relax.constprop.0.isra.0", "relax"),
            ("relax._omp_fn.2", "relax._omp_fn.2"),
            ("f", "f"),
            ("dgemm_", "dgemm_"),
        ] {
            assert_eq!(readable(symbol), name);
        }
    }
}
