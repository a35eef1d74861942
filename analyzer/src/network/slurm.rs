//! Slurm's `topology.conf` for a tree or for blocks, what `scontrol show topology` prints of either, and its lists of hosts.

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
    is_block: bool,
}

struct Line {
    /// With its name. A block is taken for a switch.
    switch: Option<(String, Switch)>,
    /// The nodes in a block, and in each larger unit. `scontrol` gives a block's on the block's own line.
    block_sizes: Vec<usize>,
}

fn parse_line(line: &str) -> Result<Line, String> {
    let mut name = None;
    let mut sizes = Vec::new();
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
            "blockname" => {
                name = Some(value.to_owned()).filter(|name| !name.is_empty());
                switch.is_block = true;
            }
            "blocksizes" | "blocksize" => {
                let numbers = value.split(',').map(|size| size.trim().parse().ok().filter(|&size| size > 0));
                sizes =
                    numbers.collect::<Option<_>>().ok_or(format!("\"{value}\" is not a list of sizes"))?;
            }
            "linkspeed" | "level" | "blockindex" | "aggregatedblock" => {}
            _ => {
                return Err(format!(
                    "\"{key}\" is not SwitchName, BlockName, Nodes, Switches, BlockSizes or LinkSpeed"
                ));
            }
        }
        key = next;
    }
    // `scontrol` lists all the nodes below an upper switch, though they are not linked to it.
    if !switch.switches.is_empty() {
        switch.nodes.clear();
    }
    match name {
        None if !sizes.is_empty() => Ok(Line { switch: None, block_sizes: sizes }),
        None => Err("there is no SwitchName= or BlockName=".into()),
        Some(_) if !switch.is_block && switch.nodes.is_empty() && switch.switches.is_empty() => {
            Err("the switch has no Nodes and no Switches".into())
        }
        Some(name) => Ok(Line { switch: Some((name, switch)), block_sizes: sizes }),
    }
}

/// Puts a level of switches above the blocks for each larger size, and one switch above all.
fn join_blocks(switches: &mut IndexMap<String, Switch>, sizes: Vec<usize>) {
    let mut level =
        switches.iter().filter(|(_, switch)| switch.is_block).map(|(name, _)| name.clone()).collect_vec();
    let sizes = sizes.into_iter().sorted().dedup();
    let widths = sizes.tuple_windows().map(|(smaller, larger)| larger / smaller).filter(|&width| width > 1);
    for (height, width) in (1..).zip(widths.chain([usize::MAX])) {
        if level.len() < 2 {
            return;
        }
        let groups = std::mem::take(&mut level);
        for (number, members) in groups.chunks(width).enumerate() {
            let name = format!("(level {height}, group {number})");
            switches.insert(name.clone(), Switch { switches: members.to_vec(), ..Switch::default() });
            level.push(name);
        }
    }
}

pub fn read(path: &Path) -> Result<Fabric> {
    let text = files::read_text(path)?;
    let mut switches = IndexMap::<String, Switch>::new();
    let mut pending = String::new();
    let mut names = 0;
    let mut block_sizes = Vec::new();
    for (number, line) in (1..).zip(text.lines()) {
        let line = line.split('#').next().unwrap_or_default().trim();
        pending += line.trim_end_matches('\\');
        if line.ends_with('\\') || pending.is_empty() {
            continue;
        }
        let parsed = parse_line(&std::mem::take(&mut pending))
            .map_err(|problem| Error::line(path, number, problem))?;
        block_sizes.extend(parsed.block_sizes);
        let Some((name, switch)) = parsed.switch else { continue };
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
    join_blocks(&mut switches, block_sizes);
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
