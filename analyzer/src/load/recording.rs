//! Where one writer's events lie, and all else that it takes to decode them later.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use rankscope_format::chunk::{self, Piece};
use rankscope_format::events::Events;
use rankscope_format::records::{End, Mark, MpiStatus, Record, Status};

use super::chunks::Extent;
use super::ids::ById;
use crate::model::{Code, Place, StackId};

/// A checkpoint at which the events begin or end.
pub struct Edge {
    pub elapsed: u64,
    pub mpi: Option<MpiStatus>,
    pub end: Option<End>,
}

impl From<&Status> for Edge {
    fn from(status: &Status) -> Edge {
        Edge { elapsed: status.elapsed, mpi: status.mpi.clone(), end: status.end }
    }
}

pub struct Recording {
    file: Arc<Path>,
    writer: u64,
    pub chunks: Vec<Extent>,
    /// So many of those lie before the chosen stretch, and only keep its messages matched.
    pub hidden: usize,
    pub stacks: ById<StackId>,
    pub regions: ById<Arc<str>>,
    /// Only a stretch has the first.
    pub start: Option<Edge>,
    pub end: Option<Edge>,
    pub is_stretch: bool,
    /// The site of the call that was under way at the end.
    pub open_call: Option<StackId>,
}

impl Recording {
    pub fn new(file: Arc<Path>, writer: u64) -> Recording {
        Recording {
            file,
            writer,
            chunks: Vec::new(),
            hidden: 0,
            stacks: ById::default(),
            regions: ById::default(),
            start: None,
            end: None,
            is_stretch: false,
            open_call: None,
        }
    }

    pub fn region(&self, id: u32) -> Arc<str> {
        self.regions.get(id).cloned().unwrap_or_else(|| "(lost)".into())
    }

    /// Of the chunks in the chosen stretch.
    pub fn bytes(&self) -> u64 {
        self.chunks[self.hidden..].iter().map(|extent| extent.length as u64).sum()
    }

    /// Tracing may stop, but never starts later.
    pub fn begins_traced(&self) -> bool {
        !self.chunks.is_empty() && self.read(0, &mut None).is_some_and(|events| events.traced)
    }

    /// Those of one chunk. `None` if it is malformed, or the file has changed.
    pub fn read(&self, index: usize, file: &mut Option<File>) -> Option<Events> {
        let extent = self.chunks[index];
        let file = match file {
            Some(file) => file,
            None => file.insert(File::open(&self.file).ok()?),
        };
        let mut bytes = vec![0; extent.length];
        file.read_exact_at(&mut bytes, extent.offset).ok()?;
        match chunk::pieces(&bytes).next()? {
            Piece::Sound(chunk) if chunk.writer == self.writer => match chunk.records().ok()?.pop()? {
                Record::Events(events) => Some(events),
                _ => None,
            },
            _ => None,
        }
    }
}

/// The stacks that stand for something other than a call.
#[derive(Clone, Copy)]
pub struct Marks {
    pub lost: StackId,
    pub gap: StackId,
    pub start: StackId,
    pub end: StackId,
}

impl Marks {
    pub fn add_to(code: &mut Code) -> Marks {
        let [start, end] = ["(start)", "(end)"].map(|name| {
            let name = code.add_text(name);
            code.add_stack(None, Place::Routine(name))
        });
        Marks {
            lost: code.add_stack(None, Place::Lost),
            gap: code.add_stack(None, Place::Mark(Mark::Paused)),
            start,
            end,
        }
    }
}
