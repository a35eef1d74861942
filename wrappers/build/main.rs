//! Turns `routines.txt` into the tables of routines and symbols, and a stub for each symbol.

mod table;

use std::path::Path;

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=routines.txt");
    println!("cargo::rerun-if-changed=layout.ld");
    println!("cargo::rustc-cdylib-link-arg=-T{}/layout.ld", env!("CARGO_MANIFEST_DIR"));
    let [mut names, mut routines, mut symbols, mut stubs] = [const { Vec::new() }; 4];
    let mut text = String::new();
    let mut add_text = |name: &str| {
        let start = text.len();
        text += &format!("{name}\0");
        start
    };
    for (id, routine) in table::routines().iter().enumerate() {
        let roles =
            routine.arguments.iter().enumerate().filter(|(_, role)| !matches!(role.as_str(), "_" | "str"));
        let roles: String = roles.map(|(at, role)| format!("({at}, Role::{role}), ")).collect();
        names.push(add_text(&format!("MPI_{}", routine.name)).to_string());
        routines.push(format!(
            "Routine::new({id}, Meaning::{}, {}, &[{roles}])",
            routine.meaning,
            routine.is_persistent()
        ));
        let own = format!("entry_{}", routine.name.to_lowercase());
        if routine.is_frequent {
            stubs.push(format!("own_entry!({own}, handle_{id}, {});", symbols.len()));
        }
        let own_fortran = format!("fortran_{own}");
        let first_fortran = routine.symbols().iter().position(|symbol| symbol.fortran);
        if let Some(first) = first_fortran.filter(|_| routine.is_frequent) {
            let index = symbols.len() + first;
            stubs.push(format!("own_fortran_entry!({own_fortran}, handle_fortran_{id}, {index});"));
        }
        for table::Symbol { name, arity, large, fortran } in routine.symbols() {
            let entry = match (fortran, routine.is_frequent && !large) {
                (true, true) => &own_fortran,
                (true, false) => "fortran_entry",
                (false, true) => &own,
                (false, false) => "entry",
            };
            stubs.push(format!("stub!({name}, {entry}, {});", symbols.len()));
            symbols.push(format!(
                "Symbol {{ name: {}, routine: ROUTINES[{id}], arity: {arity}, large: {large} }}",
                add_text(&name)
            ));
        }
    }
    let array = |name: &str, element: &str, items: &[String]| {
        format!("pub static {name}: [{element}; {}] = [\n{}\n];\n", items.len(), items.join(",\n"))
    };
    let tables = format!("static TEXT: [u8; {}] = *b\"{}\";\n", text.len(), text.as_bytes().escape_ascii())
        + &array("ROUTINE_NAMES", "u32", &names)
        + &array("ROUTINES", "Routine", &routines)
        + &array("SYMBOLS", "Symbol", &symbols);
    let out = std::env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    std::fs::write(Path::new(&out).join("tables.rs"), tables)?;
    std::fs::write(Path::new(&out).join("stubs.rs"), stubs.join("\n"))
}
