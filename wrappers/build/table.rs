//! Reads `routines.txt`, and spells out each line's forms and symbols.

#[derive(Clone)]
pub struct Routine {
    /// Without `MPI_`.
    pub name: String,
    pub meaning: String,
    pub arguments: Vec<String>,
    pub has_large_form: bool,
    pub is_frequent: bool,
    has_pointer_form: bool,
    /// Open MPI 4 has the persistent collectives under `MPIX_`.
    has_extension_form: bool,
}

pub struct Symbol {
    pub name: String,
    pub arity: usize,
    pub large: bool,
    pub fortran: bool,
}

pub fn routines() -> Vec<Routine> {
    let lines =
        include_str!("../routines.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines.flat_map(forms).collect()
}

fn forms(line: &str) -> Vec<Routine> {
    let words: Vec<&str> = line.split_whitespace().collect();
    let [name, forms, meaning, arguments @ ..] = &words[..] else { panic!("too few columns: {line}") };
    let base = Routine {
        name: name.to_string(),
        meaning: meaning.to_string(),
        arguments: arguments.iter().map(|argument| argument.to_string()).collect(),
        has_large_form: forms.contains('c'),
        is_frequent: forms.contains('f'),
        has_pointer_form: forms.contains('t'),
        has_extension_form: false,
    };
    let with_request = |name: String, extra: &[&str]| {
        let arguments = arguments.iter().filter(|&&argument| argument != "Status").chain(extra);
        Routine { name, arguments: arguments.map(|argument| argument.to_string()).collect(), ..base.clone() }
    };
    let mut routines = vec![base.clone()];
    if forms.contains('i') {
        let name = name
            .strip_prefix("File_")
            .map_or(format!("I{}", name.to_lowercase()), |rest| format!("File_i{rest}"));
        routines.push(with_request(name, &["Request"]));
    }
    if forms.contains('p') {
        let collective = !matches!(*meaning, "Send" | "Receive");
        let extra: &[&str] = if collective { &["_", "Request"] } else { &["Request"] };
        routines.push(Routine {
            has_extension_form: collective,
            is_frequent: false,
            ..with_request(format!("{name}_init"), extra)
        });
    }
    routines
}

impl Routine {
    pub fn is_persistent(&self) -> bool {
        self.name.ends_with("_init") && self.arguments.iter().any(|argument| argument == "Request")
    }

    pub fn symbols(&self) -> Vec<Symbol> {
        let mut symbols = Vec::new();
        let arity = self.arguments.len();
        let strings = self.arguments.iter().filter(|&argument| argument == "str").count();
        let prefixes: &[&str] = if self.has_extension_form { &["MPI", "MPIX"] } else { &["MPI"] };
        for prefix in prefixes {
            let name = format!("{prefix}_{}", self.name);
            let large = self.has_large_form && *prefix == "MPI";
            for (suffix, large) in [("", false)].into_iter().chain(large.then_some(("_c", true))) {
                for profiling in ["", "P"] {
                    symbols.push(Symbol {
                        name: format!("{profiling}{name}{suffix}"),
                        arity,
                        large,
                        fortran: false,
                    });
                }
            }
            // A Fortran stub only notes the call site, which routines that are not counted do not need.
            if matches!(self.meaning.as_str(), "Register" | "FreeType" | "NameComm" | "Pcontrol") {
                continue;
            }
            let mut suffixes = vec!["_", "_f08_", "_f08ts_"];
            suffixes.extend(["_f08_large_", "_f08ts_large_"].into_iter().filter(|_| large));
            suffixes.extend(self.has_pointer_form.then_some("_cptr_"));
            for suffix in suffixes {
                let name = name.to_lowercase() + suffix;
                symbols.push(Symbol { name, arity: arity + 1 + strings, large: false, fortran: true });
            }
        }
        symbols
    }
}
