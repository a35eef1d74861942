//! Tells apart the functions of one binary that share a name. The others keep theirs.
//!
//! Two static functions become `helper [a.c]` and `helper [b.c]`, and two that Fortran procedures contain become
//! `east::step` and `west::step`. Overloads in one file are told by their lines.

use itertools::Itertools;

use super::Named;
use crate::base::text;

/// What makes a function the one that it is, as far as the binary tells.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Identity {
    /// The procedure that contains it.
    pub host: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// Where there is no debug information: its symbol, with its parameters.
    pub signature: Option<String>,
}

type Spelling = fn(&str, &Identity) -> Option<String>;

/// The first of these that differs for all the functions is taken, and failing that the last that each has.
const SPELLINGS: [Spelling; 5] = [
    |name, identity| Some(identity.host.as_ref().map_or(name.into(), |host| format!("{host}::{name}"))),
    |name, identity| {
        Some(identity.file.as_ref().map_or(name.into(), |file| format!("{name} [{}]", text::file_name(file))))
    },
    |name, identity| Some(format!("{name} [{}]", identity.file.as_ref()?)),
    |name, identity| {
        Some(format!("{name} [{}:{}]", text::file_name(identity.file.as_ref()?), identity.line?))
    },
    |_, identity| identity.signature.clone(),
];

pub fn tell_apart<'a>(frames: impl Iterator<Item = &'a mut Named>) {
    let by_name = frames.into_group_map_by(|frame| frame.function.clone().unwrap_or_default());
    // A compiler names every OpenMP region alike, and their lines tell them apart already.
    for (name, mut frames) in by_name.into_iter().filter(|(name, _)| !name.contains(".omp_")) {
        frames.retain(|frame| frame.identity != Identity::default());
        // Without debug information, a copy cannot be compared with those that have it.
        if frames.iter().any(|frame| frame.identity.signature.is_none()) {
            frames.retain(|frame| frame.identity.signature.is_none());
        }
        let identities = frames.iter().map(|frame| frame.identity.clone()).unique().collect_vec();
        if identities.len() < 2 {
            continue;
        }
        let differs = |spell: &&Spelling| {
            let names: Option<Vec<String>> =
                identities.iter().map(|identity| spell(&name, identity)).collect();
            names.is_some_and(|names| names.iter().all_unique())
        };
        let chosen = SPELLINGS.iter().find(differs);
        for frame in frames {
            frame.function = chosen
                .into_iter()
                .chain(SPELLINGS.iter().rev())
                .find_map(|spell| spell(&name, &frame.identity));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn told(functions: &[(&str, Option<&str>, &str, u32)]) -> Vec<String> {
        let named = |&(name, host, file, line): &(&str, Option<&str>, &str, u32)| Named {
            function: Some(name.into()),
            identity: Identity {
                host: host.map(String::from),
                file: Some(file.into()),
                line: Some(line),
                signature: None,
            },
            ..Named::default()
        };
        let mut frames = functions.iter().map(named).collect_vec();
        tell_apart(frames.iter_mut());
        frames.into_iter().filter_map(|frame| frame.function).collect()
    }

    #[test]
    fn only_names_that_clash_grow_and_by_the_least_that_tells_them_apart() {
        assert_eq!(
            told(&[("f", None, "/a.h", 1), ("f", None, "/a.h", 1), ("g", None, "/b.c", 1)]),
            ["f", "f", "g"]
        );
        assert_eq!(told(&[("f", None, "/x/a.c", 1), ("f", None, "/x/b.c", 1)]), ["f [a.c]", "f [b.c]"]);
        assert_eq!(told(&[("f", None, "/x/a.c", 1), ("f", None, "/y/a.c", 1)]), ["f [/x/a.c]", "f [/y/a.c]"]);
        assert_eq!(told(&[("f", None, "/a.cc", 1), ("f", None, "/a.cc", 9)]), ["f [a.cc:1]", "f [a.cc:9]"]);
        assert_eq!(
            told(&[("f", Some("east"), "/a.f90", 1), ("f", Some("west"), "/a.f90", 9)]),
            ["east::f", "west::f"]
        );
    }
}
