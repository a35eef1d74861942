//! Slurm's `topology.conf` for a tree, and its lists of hosts.

use std::path::Path;

use indexmap::IndexMap;
use itertools::Itertools;

use super::fabric::{Fabric, MAX_SWITCHES};
use crate::base::files;
use crate::base::{Error, Result};

const MAX_HOSTS: usize = 1 << 20;

/// `a[1-2,05]x,b` is `a1x`, `a2x`, `a05x` and `b`.
pub fn expand_hosts(list: &str) -> Result<Vec<String>, String> {
    let wrong = || format!("\"{list}\" is not a list of hosts, such as node[01-16,20]");
    let too_many = || format!("\"{list}\" has more than the {MAX_HOSTS} names that can be read");
    let mut inside = false;
    let mut hosts = Vec::new();
    let separates = |c: char| {
        inside = c == '[' || inside && c != ']';
        !inside && (c == ',' || c.is_whitespace())
    };
    for item in list.split(separates).filter(|item| !item.is_empty()) {
        let mut pieces = item.split('[');
        let mut names = pieces
            .next()
            .filter(|start| !start.contains(']'))
            .map(|start| vec![start.to_owned()])
            .ok_or_else(wrong)?;
        for piece in pieces {
            let (ranges, suffix) =
                piece.split_once(']').filter(|(_, suffix)| !suffix.contains(']')).ok_or_else(wrong)?;
            let mut numbers = Vec::new();
            for range in ranges.split(',') {
                let (first, last) = range.split_once('-').unwrap_or((range, range));
                let width = first.trim().len();
                let first = first.trim().parse::<u32>();
                let last = last.trim().parse::<u32>();
                let (first, last) =
                    first.ok().zip(last.ok()).filter(|(first, last)| first <= last).ok_or_else(wrong)?;
                if hosts.len() + (numbers.len() + (last - first) as usize + 1) * names.len() > MAX_HOSTS {
                    return Err(too_many());
                }
                numbers.extend((first..=last).map(|number| format!("{number:0width$}")));
            }
            names = names
                .iter()
                .cartesian_product(&numbers)
                .map(|(name, number)| format!("{name}{number}{suffix}"))
                .collect();
        }
        hosts.extend(names);
    }
    Ok(hosts)
}

#[derive(Default)]
struct Switch {
    line: usize,
    nodes: Vec<String>,
    switches: Vec<String>,
}

fn parse_line(line: &str) -> Result<(String, Switch), String> {
    let mut name = None;
    let mut switch = Switch::default();
    // A value runs up to the word before the next `=`.
    let mut parts = line.split('=').map(str::trim).peekable();
    let mut key = parts.next().unwrap_or_default();
    while let Some(part) = parts.next() {
        let (value, next) = if parts.peek().is_some() {
            part.rsplit_once(char::is_whitespace).unwrap_or(("", part))
        } else {
            (part, "")
        };
        let value = value.trim().trim_matches('"');
        match key.to_lowercase().as_str() {
            "switchname" => name = Some(value.to_owned()).filter(|name| !name.is_empty()),
            "nodes" => switch.nodes = expand_hosts(value)?,
            "switches" => switch.switches = expand_hosts(value)?,
            "linkspeed" | "level" => {}
            "blockname" | "blocksizes" => {
                return Err("blocks say nothing of links; only SwitchName lines are read".into());
            }
            _ => return Err(format!("\"{key}\" is not SwitchName, Nodes, Switches or LinkSpeed")),
        }
        key = next;
    }
    match name {
        Some(_) if switch.nodes.is_empty() && switch.switches.is_empty() => {
            Err("the switch has no Nodes and no Switches".into())
        }
        name => Ok((name.ok_or("there is no SwitchName=")?, switch)),
    }
}

pub fn read(path: &Path) -> Result<Fabric> {
    let text = files::read_text(path)?;
    let mut switches = IndexMap::<String, Switch>::new();
    let mut pending = String::new();
    let mut names = 0;
    for (number, line) in (1..).zip(text.lines()) {
        let line = line.split('#').next().unwrap_or_default().trim();
        pending += line.trim_end_matches('\\');
        if line.ends_with('\\') || pending.is_empty() {
            continue;
        }
        let (name, switch) = parse_line(&std::mem::take(&mut pending))
            .map_err(|problem| Error::line(path, number, problem))?;
        names += switch.nodes.len() + switch.switches.len();
        if switches.len() == MAX_SWITCHES || names > MAX_HOSTS {
            return Err(Error::line(
                path,
                number,
                format!("at most {MAX_SWITCHES} switches and {MAX_HOSTS} links can be read"),
            ));
        }
        if let Some(earlier) = switches.insert(name.clone(), Switch { line: number, ..switch }) {
            return Err(Error::line(
                path,
                number,
                format!("line {} has defined {name} already", earlier.line),
            ));
        }
    }
    let mut nodes = IndexMap::<String, Vec<u32>>::new();
    let mut below = Vec::new();
    for (index, switch) in (0..).zip(switches.values()) {
        for node in switch.nodes.iter().unique() {
            nodes.entry(node.clone()).or_default().push(index);
        }
        let find = |name: &String| {
            let index = switches.get_index_of(name).map(|index| index as u32);
            index.ok_or_else(|| Error::line(path, switch.line, format!("no line defines the switch {name}")))
        };
        below.push(switch.switches.iter().unique().map(find).collect::<Result<_>>()?);
    }
    if nodes.is_empty() {
        return Err(Error::input(path, "names no nodes"));
    }
    let fabric = Fabric::new(switches.into_keys().collect(), &below, nodes.values().cloned());
    Ok(fabric.named(format!("slurm:{}", path.display()), nodes.into_keys().collect()))
}
