//! A spool, like PostgreSQL's tuplestore: any number of rows, kept in order and read back by position. Past `work_mem` the
//! older ones go to a temporary file.

use base::Result;
use base::codec::Reader;
use expr::Register;
use storage::TempFile;
use types::row::{self, RowReader};
use types::{TypeDef, Value};

use crate::Host;
use crate::memory::server_limit::Claim;
use crate::memory::{recycle, reserve};

/// What is read back at a time. It is also the least `work_mem`.
const CHUNK_BYTES: usize = 64 << 10;
/// A window reads at its current row and at both ends of its frame.
const CACHED_CHUNKS: usize = 4;

pub struct Spool {
    defs: Vec<&'static TypeDef>,
    len: usize,
    /// The rows from `first_recent` on.
    recent: Vec<Value>,
    first_recent: usize,
    recent_bytes: usize,
    claim: Claim,
    older: Option<Box<SpilledRows>>,
}

struct SpilledRows {
    file: TempFile,
    chunks: Vec<Chunk>,
    /// Positions among the chunks with their values, the one used last at the end.
    cache: Vec<(usize, Vec<Value>)>,
}

struct Chunk {
    first_row: usize,
    offset: u64,
    bytes: usize,
}

impl Spool {
    pub fn new(defs: Vec<&'static TypeDef>) -> Spool {
        Spool {
            defs,
            len: 0,
            recent: Vec::new(),
            first_recent: 0,
            recent_bytes: 0,
            claim: Claim::default(),
            older: None,
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn push<'a>(&mut self, host: &mut dyn Host, row: impl Iterator<Item = &'a Value>) -> Result<()> {
        reserve(&mut self.recent, self.defs.len());
        for value in row {
            self.recent_bytes += value.memory_bytes();
            self.recent.push(value.clone());
        }
        self.len += 1;
        let bytes = self.recent_bytes;
        if bytes > CHUNK_BYTES && (bytes > host.work_mem_bytes() || !self.claim.cover(bytes)) {
            self.spill(host)
        } else {
            Ok(())
        }
    }

    fn spill(&mut self, host: &mut dyn Host) -> Result<()> {
        let older = match &mut self.older {
            Some(older) => older,
            none => none.insert(Box::new(SpilledRows {
                file: host.txn().engine().temp_file()?,
                chunks: Vec::new(),
                cache: Vec::new(),
            })),
        };
        let (mut buffer, mut first_row) = (Vec::new(), self.first_recent);
        for (values, next) in self.recent.chunks(self.defs.len()).zip(self.first_recent + 1..) {
            let mut encoded = Vec::new();
            row::encode(&self.defs, values, &mut encoded);
            base::codec::Put::put_counted(&mut buffer, &encoded);
            if buffer.len() >= CHUNK_BYTES || next == self.len {
                older.chunks.push(Chunk { first_row, offset: older.file.append(&buffer)?, bytes: buffer.len() });
                buffer.clear();
                first_row = next;
            }
        }
        self.recent.clear();
        (self.first_recent, self.recent_bytes) = (self.len, 0);
        Ok(())
    }

    #[inline]
    pub fn row(&mut self, position: usize) -> Result<&[Value]> {
        let width = self.defs.len();
        let (values, at) = match (position.checked_sub(self.first_recent), &mut self.older) {
            (None, Some(older)) => older.load(position, &self.defs)?,
            (at, _) => (&self.recent[..], at.unwrap_or(0)),
        };
        Ok(&values[at * width..][..width])
    }

    #[inline]
    pub(crate) fn restore(&mut self, position: usize, targets: &[Register], registers: &mut [Value]) -> Result<()> {
        for (&register, value) in targets.iter().zip(self.row(position)?) {
            registers[register].set(value);
        }
        Ok(())
    }

    /// Forgets the rows from `len` on.
    pub fn truncate(&mut self, len: usize) {
        if len == 0 {
            return self.clear();
        }
        let kept = len.saturating_sub(self.first_recent) * self.defs.len();
        let len = len.min(self.len);
        self.recent_bytes -=
            self.recent.drain(kept.min(self.recent.len())..).map(|value| value.memory_bytes()).sum::<usize>();
        if len < self.first_recent
            && let Some(older) = &mut self.older
        {
            // The last chunk may keep rows too many, which those that come next will hide.
            older.chunks.retain(|chunk| chunk.first_row < len);
            older.cache.clear();
            self.first_recent = len;
        }
        self.len = len;
    }

    #[inline]
    pub fn clear(&mut self) {
        if self.len > 0 {
            recycle(&mut self.recent);
            (self.len, self.first_recent, self.recent_bytes, self.claim, self.older) = Default::default();
        }
    }
}

impl SpilledRows {
    /// The values of the chunk that has the row, and the row's place in it.
    fn load(&mut self, position: usize, defs: &[&'static TypeDef]) -> Result<(&[Value], usize)> {
        let number = self.chunks.partition_point(|chunk| chunk.first_row <= position) - 1;
        let chunk = &self.chunks[number];
        if let Some(at) = self.cache.iter().rposition(|&(cached, _)| cached == number) {
            self.cache[at..].rotate_left(1);
        } else {
            let (mut bytes, mut values) = (vec![0; chunk.bytes], Vec::new());
            self.file.read_exact_at(&mut bytes, chunk.offset)?;
            let mut rows = Reader::new(&bytes);
            while !rows.is_empty() {
                let mut row = RowReader::new(rows.counted()?)?;
                for def in defs {
                    let mut value = Value::Null;
                    row.read_into(def, &mut value)?;
                    values.push(value);
                }
            }
            self.cache.drain(..self.cache.len().saturating_sub(CACHED_CHUNKS - 1));
            self.cache.push((number, values));
        }
        Ok((&self.cache[self.cache.len() - 1].1, position - chunk.first_row))
    }
}

/// A spool of the values of some registers.
pub struct RegisterSpool {
    pub registers: Vec<Register>,
    pub rows: Spool,
}

impl RegisterSpool {
    pub fn new(columns: Vec<(Register, &'static TypeDef)>) -> RegisterSpool {
        let (registers, defs) = columns.into_iter().unzip();
        RegisterSpool { registers, rows: Spool::new(defs) }
    }

    #[inline]
    pub fn save(&mut self, cx: &mut crate::operator::Context<'_>) -> Result<()> {
        self.rows.push(cx.host, self.registers.iter().map(|&register| &cx.registers[register]))
    }

    #[inline]
    pub fn restore(&mut self, position: usize, registers: &mut [Value]) -> Result<()> {
        self.rows.restore(position, &self.registers, registers)
    }
}
