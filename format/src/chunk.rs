//! Chunks: records framed so that many processes can append to one file, and so that a reader
//! loses only the damaged ones.

use crate::checksum;
use crate::records::Record;

const SYNC: [u8; 4] = *b"\xF7RKS";
pub const HEADER: usize = 31;
/// The kind and version of a chunk with several records, each of which starts with its kind, version and length.
const BUNDLE: [u8; 2] = [0, 1];
const EVENTS: [u8; 3] = [17, 1, COMPRESSED];
const COMPRESSED: u8 = 1;
/// Shorter payloads gain nothing from compression.
const COMPRESS_FROM: usize = 256;
/// An LZ4 block cannot expand further, so a greater claim is damage.
const MAX_EXPANSION: usize = 255;

const WRITABLE: &str = "records hold only types that postcard can write";

/// Frames the records of one writer and numbers them.
pub struct Writer {
    id: u64,
    sequence: u32,
    /// Kept, since fresh memory for each part of a trace would cost more than filling it.
    buffer: Vec<u8>,
}

impl Writer {
    /// `id` must differ from that of every other writer to the profile.
    pub fn new(id: u64) -> Writer {
        Writer { id, sequence: 0, buffer: Vec::new() }
    }

    pub fn append(&mut self, record: &Record, out: &mut Vec<u8>) {
        let (kind, version, payload) = record.encode(std::mem::take(&mut self.buffer));
        self.pack([kind, version], payload.expect(WRITABLE), out);
    }

    /// In one chunk, since a header for each would be a third of a checkpoint. None of them may hold events.
    pub fn append_all(&mut self, records: &[Record], out: &mut Vec<u8>) {
        if records.is_empty() {
            return;
        }
        let mut payload = std::mem::take(&mut self.buffer);
        let mut body = Vec::new();
        for record in records {
            body.clear();
            let (kind, version, encoded) = record.encode(body);
            body = encoded.expect(WRITABLE);
            payload = postcard::to_extend(&(kind, version, body.len()), payload).expect(WRITABLE);
            payload.extend(&body);
        }
        self.pack(BUNDLE, payload, out);
    }

    fn pack(&mut self, [kind, version]: [u8; 2], mut payload: Vec<u8>, out: &mut Vec<u8>) {
        let packed =
            (payload.len() >= COMPRESS_FROM).then(|| lz4_flex::block::compress_prepend_size(&payload));
        match packed.filter(|packed| packed.len() < payload.len()) {
            Some(packed) => self.frame([kind, version, COMPRESSED], &packed, out),
            None => self.frame([kind, version, 0], &payload, out),
        }
        payload.clear();
        self.buffer = payload;
    }

    fn frame(&mut self, tags: [u8; 3], payload: &[u8], out: &mut Vec<u8>) {
        let start = out.len();
        out.extend(SYNC);
        out.extend(tags);
        out.extend(self.id.to_le_bytes());
        out.extend(self.sequence.to_le_bytes());
        out.extend(u32::try_from(payload.len()).expect("a record is under 4 GiB").to_le_bytes());
        out.extend(checksum(payload).to_le_bytes());
        out.extend(checksum(&out[start..]).to_le_bytes());
        out.extend(payload);
        self.sequence += 1;
    }
}

/// A chunk whose checksums hold.
#[derive(Debug, Clone, Copy)]
pub struct Chunk<'a> {
    pub writer: u64,
    pub sequence: u32,
    kind: u8,
    version: u8,
    flags: u8,
    payload: &'a [u8],
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unreadable {
    /// Written by a later release.
    Newer,
    Malformed,
}

impl Chunk<'_> {
    /// It holds one [`Record::Events`], which a reader can leave for later.
    pub fn is_of_events(&self) -> bool {
        is_of_events([self.kind, self.version, self.flags])
    }

    pub fn records(&self) -> Result<Vec<Record>, Unreadable> {
        let unpacked;
        let mut bytes = match self.flags {
            0 => self.payload,
            COMPRESSED => {
                unpacked = unpack(self.payload).ok_or(Unreadable::Malformed)?;
                &unpacked
            }
            _ => return Err(Unreadable::Newer),
        };
        let decode = |kind, version, bytes| {
            Record::decode(kind, version, bytes).ok_or(Unreadable::Newer)?.map_err(|_| Unreadable::Malformed)
        };
        if [self.kind, self.version] != BUNDLE {
            return Ok(vec![decode(self.kind, self.version, bytes)?]);
        }
        let mut records = Vec::new();
        while !bytes.is_empty() {
            let ((kind, version, length), rest) =
                postcard::take_from_bytes(bytes).map_err(|_| Unreadable::Malformed)?;
            let body;
            (body, bytes) = rest.split_at_checked(length).ok_or(Unreadable::Malformed)?;
            records.push(decode(kind, version, body)?);
        }
        Ok(records)
    }
}

fn is_of_events([kind, version, flags]: [u8; 3]) -> bool {
    [kind, version, flags | COMPRESSED] == EVENTS
}

fn unpack(payload: &[u8]) -> Option<Vec<u8>> {
    let (size, block) = payload.split_first_chunk()?;
    let size = u32::from_le_bytes(*size) as usize;
    (size <= block.len() * MAX_EXPANSION).then(|| lz4_flex::block::decompress(block, size).ok())?
}

/// What a file holds next.
#[derive(Debug, Clone, Copy)]
pub enum Piece<'a> {
    Sound(Chunk<'a>),
    /// This many bytes belong to no sound chunk.
    Damaged(usize),
}

/// Splits a file into its sound chunks and the damage between them.
pub fn pieces(mut bytes: &[u8]) -> impl Iterator<Item = Piece<'_>> {
    std::iter::from_fn(move || {
        if bytes.is_empty() {
            return None;
        }
        if let Some(chunk) = parse(bytes) {
            bytes = &bytes[HEADER + chunk.payload.len()..];
            return Some(Piece::Sound(chunk));
        }
        let next =
            memchr::memmem::find_iter(bytes, &SYNC).find(|&at| at > 0 && parse(&bytes[at..]).is_some());
        let skipped = next.unwrap_or(bytes.len());
        bytes = &bytes[skipped..];
        Some(Piece::Damaged(skipped))
    })
}

/// The start of a chunk, whose own checksum holds.
#[derive(Debug, Clone, Copy)]
pub struct Header {
    pub writer: u64,
    pub sequence: u32,
    /// That of the whole chunk.
    pub length: usize,
    tags: [u8; 3],
    checksum: u32,
}

impl Header {
    pub fn of(bytes: &[u8]) -> Option<Header> {
        let header = bytes.first_chunk::<HEADER>()?;
        let word =
            |at: usize| u32::from_le_bytes([header[at], header[at + 1], header[at + 2], header[at + 3]]);
        (header[..4] == SYNC && checksum(&header[..27]) == word(27)).then(|| Header {
            writer: u64::from(word(7)) | u64::from(word(11)) << 32,
            sequence: word(15),
            length: HEADER + word(19) as usize,
            tags: [header[4], header[5], header[6]],
            checksum: word(23),
        })
    }

    pub fn is_of_events(&self) -> bool {
        is_of_events(self.tags)
    }

    /// Whether the bytes that start with it hold all of its payload, undamaged.
    pub fn holds_for(&self, bytes: &[u8]) -> bool {
        bytes.get(HEADER..self.length).is_some_and(|payload| checksum(payload) == self.checksum)
    }

    /// It must hold for the bytes.
    pub fn chunk<'a>(&self, bytes: &'a [u8]) -> Chunk<'a> {
        let [kind, version, flags] = self.tags;
        Chunk {
            writer: self.writer,
            sequence: self.sequence,
            kind,
            version,
            flags,
            payload: &bytes[HEADER..self.length],
        }
    }
}

fn parse(bytes: &[u8]) -> Option<Chunk<'_>> {
    Header::of(bytes).filter(|header| header.holds_for(bytes)).map(|header| header.chunk(bytes))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::records::Messages;

    /// Three records, the second long enough to be compressed, and where each chunk ends.
    fn file() -> (Vec<Record>, Vec<u8>, Vec<usize>) {
        let record = |n| Record::Messages(vec![Messages { destination: 1, messages: 2, bytes: 300 }; n]);
        let records = vec![record(1), record(200), record(3)];
        let mut writer = Writer::new(7);
        let mut bytes = Vec::new();
        let mut ends = Vec::new();
        for record in &records {
            writer.append(record, &mut bytes);
            ends.push(bytes.len());
        }
        (records, bytes, ends)
    }

    fn sound(bytes: &[u8]) -> Vec<Record> {
        let record = |piece| if let Piece::Sound(chunk) = piece { chunk.records().ok() } else { None };
        pieces(bytes).filter_map(record).flatten().collect()
    }

    #[test]
    fn a_file_cut_at_any_byte_gives_the_chunks_before_the_cut() {
        let (records, bytes, ends) = file();
        assert!(bytes.len() < 200 * 4, "the long record is compressed");
        for cut in 0..=bytes.len() {
            let whole = ends.iter().filter(|&&end| end <= cut).count();
            assert_eq!(sound(&bytes[..cut]), records[..whole]);
        }
    }

    #[test]
    fn a_flipped_byte_costs_only_its_own_chunk() {
        let (records, bytes, ends) = file();
        for at in 0..bytes.len() {
            let mut damaged = bytes.clone();
            damaged[at] ^= 0x10;
            let mut expected = records.clone();
            expected.remove(ends.iter().filter(|&&end| end <= at).count());
            assert_eq!(sound(&damaged), expected);
            assert_eq!(pieces(&damaged).filter(|piece| matches!(piece, Piece::Damaged(_))).count(), 1);
        }
    }

    fn reading(tags: [u8; 3], payload: &[u8]) -> Result<Vec<Record>, Unreadable> {
        let mut bytes = Vec::new();
        Writer::new(1).frame(tags, payload, &mut bytes);
        parse(&bytes).unwrap().records()
    }

    #[test]
    fn an_unknown_kind_or_version_is_newer_not_damaged() {
        assert_eq!(reading([200, 1, 0], &[]), Err(Unreadable::Newer));
        assert_eq!(reading([1, 200, 0], &[]), Err(Unreadable::Newer));
    }

    #[test]
    fn a_bundle_reads_back_as_its_records() {
        let (records, ..) = file();
        let mut bytes = Vec::new();
        Writer::new(7).append_all(&records, &mut bytes);
        assert_eq!((pieces(&bytes).count(), sound(&bytes)), (1, records));
        assert_eq!(reading([0, 1, 0], &[11, 1, 9, 0]), Err(Unreadable::Malformed));
        assert_eq!(reading([0, 1, 0], &[200, 1, 0]), Err(Unreadable::Newer));
    }

    #[test]
    fn a_huge_claimed_size_is_refused() {
        assert_eq!(reading([11, 1, COMPRESSED], &[255, 255, 255, 255, 0]), Err(Unreadable::Malformed));
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_payload_of_a_known_kind_is_read_or_malformed(kind in proptest::sample::select(Record::KINDS), flags in 0u8..2, payload: Vec<u8>) {
            assert_ne!(reading([kind, 1, flags], &payload), Err(Unreadable::Newer));
        }
    }
}
