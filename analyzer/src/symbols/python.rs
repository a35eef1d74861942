//! Names for the functions that are in no binary.
//!
//! Before 3.11 a Python function knows only its own name. The classes and functions around it are read from its
//! source, and stored as the symbols of a binary are.

use std::path::Path;

use itertools::Itertools;
use rankscope_format::records::{Function, Language, Module, SourceFrame, Symbols};
use rustc_hash::FxHashMap;

use crate::base::files;
use crate::model::{Code, Owner, Place};

const MODULE_BODY: &str = "<module>";
const GENERATED: &str = "(generated code)";

fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

/// The name that a line defines, and what that adds to the names inside it.
fn defined(line: &str) -> Option<(&str, &'static str)> {
    let line = line.trim_start();
    let (keyword, rest) = line.strip_prefix("async ").unwrap_or(line).split_once(' ')?;
    let name = rest.trim_start().split(['(', ':', ' ']).next()?;
    match keyword {
        "class" => Some((name, ".")),
        "def" => Some((name, ".<locals>.")),
        _ => None,
    }
}

fn opens_a_block(line: &str) -> bool {
    const KEYWORDS: [&str; 12] =
        ["class", "def", "async", "if", "elif", "else", "for", "while", "with", "try", "except", "finally"];
    KEYWORDS.contains(&line.trim_start().split([' ', ':', '(']).next().unwrap_or_default())
}

/// `None` if the source no longer has the function there.
fn qualified(lines: &[&str], function: &Function) -> Option<String> {
    let start = (function.first_line as usize).checked_sub(1)?;
    let mut depth = indent(lines.get(start)?);
    let mut above = &lines[..start];
    if function.name.starts_with('<') {
        // A lambda or a comprehension may be on the line of the function that it is in.
        above = &lines[..=start];
        depth += 1;
    } else {
        // The first line may be a decorator's.
        lines[start..].iter().find_map(|line| defined(line)).filter(|(name, _)| *name == function.name)?;
    }
    let mut name = function.name.clone();
    for line in above.iter().rev().filter(|line| opens_a_block(line)) {
        if indent(line) < depth {
            depth = indent(line);
            name = defined(line).map_or(name.clone(), |(outer, link)| format!("{outer}{link}{name}"));
        }
    }
    Some(name)
}

/// Where a function's qualified name is stored. Two functions may start on one line.
fn key(function: &Function) -> (Module, u64) {
    let address = u64::from(function.first_line) << 32
        | u64::from(rankscope_format::checksum(function.name.as_bytes()));
    (Module { path: function.file.clone().into(), ..Module::default() }, address)
}

fn stored_name<'a>(code: &'a Code, function: &Function) -> Option<&'a str> {
    let (module, address) = key(function);
    Some(code.name(code.sources(Place::Code(code.find_module(&module)?, address)).first()?.function))
}

/// The qualified names that the profile lacks, and that the sources give.
pub fn look_up(code: &Code) -> Vec<Symbols> {
    let is_wanted = |function: &&Function| {
        function.language == Language::PythonWithPlainNames
            && function.name != MODULE_BODY
            && stored_name(code, function).is_none()
    };
    let wanted = code.definitions().filter(is_wanted);
    let of_file = |(file, functions): (&String, Vec<&Function>)| {
        let text = files::read_text(Some(Path::new(file)).filter(|path| path.is_file())?).ok()?;
        let lines = text.lines().collect_vec();
        let mut symbols = Symbols { module: key(functions[0]).0, strings: Vec::new(), addresses: Vec::new() };
        for function in functions {
            let frame = SourceFrame { function: symbols.strings.len() as u32, file: None, line: None };
            symbols.strings.push(qualified(&lines, function).unwrap_or_else(|| function.name.clone()));
            symbols.addresses.push((key(function).1, vec![frame]));
        }
        Some(symbols)
    };
    wanted.into_group_map_by(|function| &function.file).into_iter().filter_map(of_file).collect()
}

/// For each file, as much of the end of its path as tells it from the others. A package's own file has its folder.
fn short_paths<'a>(files: impl Iterator<Item = &'a str>) -> FxHashMap<&'a str, &'a str> {
    let ends = |file: &'a str| {
        let after_slashes = file.rmatch_indices('/').map(|(slash, _)| &file[slash + 1..]);
        after_slashes.chain([file]).filter(move |&end| end != "__init__.py" || end == file)
    };
    let files = files.unique().collect_vec();
    let uses = files.iter().flat_map(|&file| ends(file)).counts();
    files.into_iter().map(|file| (file, ends(file).find(|end| uses[end] == 1).unwrap_or(file))).collect()
}

/// Two functions of one file with one name, as lambdas are, get their lines added.
pub fn name_all(code: &mut Code) {
    let paths = short_paths(code.definitions().map(|function| function.file.as_str()));
    let name = |function: &Function| stored_name(code, function).unwrap_or(&function.name).to_owned();
    let places = code.definitions().map(|function| ((name(function), &function.file), function.first_line));
    let namesakes = places.unique().counts_by(|(name, _)| name);
    let named = code.definitions().map(|function| {
        if function.language == Language::Compiled {
            return (function.name.clone(), GENERATED.to_owned(), None);
        }
        let path = paths[function.file.as_str()];
        let owner = Owner::of(&function.file);
        let name = match name(function) {
            name if namesakes[&(name.clone(), &function.file)] > 1 => {
                format!("{name} [{path}:{}]", function.first_line)
            }
            name if name == MODULE_BODY && owner != Owner::User => format!("{name} [{path}]"),
            name => name,
        };
        (name, path.to_owned(), Some(owner))
    });
    code.name_definitions(named.collect());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plain_name_gets_the_classes_and_functions_around_it() {
        let source = "class Grid(Base):\n    '''A\ngrid.'''\n    @cached(\n        3)\n    async def step(\n        self,\n    ):\n        if x:\n            def inner(): return [y for y in x]\nif z:\n    def free(): pass";
        let name = |name: &str, first_line| {
            let function = Function {
                name: name.into(),
                file: String::new(),
                first_line,
                language: Language::PythonWithPlainNames,
            };
            qualified(&source.lines().collect_vec(), &function)
        };
        assert_eq!(name("step", 4).unwrap(), "Grid.step");
        assert_eq!(name("inner", 10).unwrap(), "Grid.step.<locals>.inner");
        assert_eq!(name("<listcomp>", 10).unwrap(), "Grid.step.<locals>.inner.<locals>.<listcomp>");
        assert_eq!(name("free", 12).unwrap(), "free");
        assert_eq!([name("renamed", 4), name("step", 99)], [None, None]);
    }

    #[test]
    fn a_file_is_shown_by_as_much_as_tells_it_apart() {
        let files = ["/a/util.py", "/b/util.py", "/b/grid.py", "/x/numpy/__init__.py", "<string>"];
        let paths = short_paths(files.into_iter());
        assert_eq!(
            files.map(|file| paths[file]),
            ["a/util.py", "b/util.py", "grid.py", "numpy/__init__.py", "<string>"]
        );
    }
}
