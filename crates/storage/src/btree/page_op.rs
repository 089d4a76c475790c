//! Physiological WAL operations: each names a page, and changes it by slot. The same code makes a change and redoes it.

use base::codec::{Put, Reader};
use base::{Error, Result, Xid};
use pager::{HEADER_BYTES, PAGE_BYTES, Page, PageNo};

use super::node::{Node, PageKind, Searchable, cell_bytes};
use crate::mvcc::version::{Splice, Version};

#[derive(Clone, Copy, Debug)]
pub(crate) enum PageOp<'a> {
    /// Replaces the page, so redo need not read it.
    Image {
        low: &'a [u8],
        high: &'a [u8],
    },
    /// An inner page's cell has no version, which is the same as a frozen one.
    Insert {
        index: usize,
        key: &'a [u8],
        version: Version,
        body: &'a [u8],
    },
    Patch {
        index: usize,
        version: Version,
        splice: Splice<'a>,
    },
    Remove {
        index: usize,
        count: usize,
    },
    /// Removes the entries whose bits are set, the first slot's being the lowest of the first byte.
    RemoveSome {
        slots: &'a [u8],
    },
    /// Page pruning: removes the entries deleted before `horizon`. With `freeze`, it also strips the version header from
    /// the other entries written before it.
    Prune {
        horizon: Xid,
        freeze: bool,
    },
}

impl<'a> PageOp<'a> {
    pub fn image_of(page: &'a Page) -> PageOp<'a> {
        let (low, high) = page.image();
        PageOp::Image { low, high }
    }

    /// Takes a verdict on each slot of a leaf. `None` if no entry is to go.
    pub fn removing(verdicts: impl Iterator<Item = bool>, slots: &'a mut Vec<u8>) -> Option<PageOp<'a>> {
        slots.clear();
        for (index, _) in verdicts.enumerate().filter(|&(_, is_removed)| is_removed) {
            slots.resize(index / 8 + 1, 0);
            slots[index / 8] |= 1 << (index % 8);
        }
        (!slots.is_empty()).then_some(PageOp::RemoveSome { slots })
    }

    /// How much more of the page is used afterwards.
    #[inline]
    pub fn growth(&self, page: &Page) -> usize {
        match *self {
            PageOp::Insert { key, version, body, .. } => {
                cell_bytes(key.len(), version.with_bytes(<[u8]>::len) + body.len())
            }
            PageOp::Patch { index, version, splice } => {
                (version.with_bytes(<[u8]>::len) + splice.result_len()).saturating_sub(page.value(index).len())
            }
            PageOp::Image { .. } | PageOp::Remove { .. } | PageOp::RemoveSome { .. } | PageOp::Prune { .. } => 0,
        }
    }

    /// Whether an operation read from the WAL could have been made on this page.
    pub fn suits(&self, page: &Page) -> bool {
        let is_placed = match *self {
            PageOp::Image { low, high } => return HEADER_BYTES + low.len() + high.len() <= PAGE_BYTES,
            PageOp::Insert { index, .. } => index <= page.count(),
            PageOp::Patch { index, splice, .. } => {
                index < page.count() && splice.fits(Version::of(page.value(index)).1)
            }
            PageOp::Remove { index, count } => index + count <= page.count(),
            PageOp::RemoveSome { slots } => page.level() == 0 && slots.len() <= page.count().div_ceil(8),
            PageOp::Prune { .. } => page.level() == 0,
        };
        page.is(PageKind::Node) && is_placed && self.growth(page) <= page.room()
    }

    #[inline]
    pub fn apply(&self, page: &mut Page) {
        match *self {
            PageOp::Image { low, high } => {
                let (front, rest) = page[HEADER_BYTES..].split_at_mut(low.len());
                let (hole, back) = rest.split_at_mut(rest.len() - high.len());
                front.copy_from_slice(low);
                hole.fill(0);
                back.copy_from_slice(high);
            }
            PageOp::Insert { index, key, version, body } => {
                version.with_bytes(|header| page.insert(index, key, &[header, body]));
            }
            PageOp::Patch { index, version, splice } => version.with_bytes(|header| patch(page, index, header, splice)),
            PageOp::Remove { index, count } => page.remove(index..index + count),
            PageOp::RemoveSome { slots } => rebuild(page, |index, value| {
                slots.get(index / 8).is_none_or(|byte| byte >> (index % 8) & 1 == 0).then_some(value)
            }),
            PageOp::Prune { horizon, freeze } => rebuild(page, |_, value| pruned(value, horizon, freeze)),
        }
    }

    #[inline]
    pub fn encode(&self, page: PageNo, out: &mut Vec<u8>) {
        out.put_varint(page.0.into());
        match *self {
            PageOp::Image { low, high } => {
                out.put_u8(1);
                out.put_counted(low);
                out.put_counted(high);
            }
            PageOp::Insert { index, key, version, body } => {
                out.put_u8(2);
                out.put_varint(index as u64);
                out.put_counted(key);
                version.encode(out);
                out.put_counted(body);
            }
            PageOp::Patch { index, version, splice } => {
                out.put_u8(3);
                out.put_varint(index as u64);
                version.encode(out);
                splice.encode(out);
            }
            PageOp::Remove { index, count } => {
                out.put_u8(4);
                out.put_varint(index as u64);
                out.put_varint(count as u64);
            }
            PageOp::Prune { horizon, freeze } => {
                out.put_u8(5);
                out.put_varint(horizon.0);
                out.put_u8(freeze.into());
            }
            PageOp::RemoveSome { slots } => {
                out.put_u8(6);
                out.put_counted(slots);
            }
        }
    }

    pub fn decode(reader: &mut Reader<'a>) -> Result<(PageNo, PageOp<'a>)> {
        let small = |reader: &mut Reader<'_>| reader.varint_as::<u16>().map(usize::from);
        let page = PageNo(reader.varint_as()?);
        let op = match reader.u8()? {
            1 => PageOp::Image { low: reader.counted()?, high: reader.counted()? },
            2 => PageOp::Insert {
                index: small(reader)?,
                key: reader.counted()?,
                version: Version::decode(reader)?,
                body: reader.counted()?,
            },
            3 => PageOp::Patch {
                index: small(reader)?,
                version: Version::decode(reader)?,
                splice: Splice::decode(reader)?,
            },
            4 => PageOp::Remove { index: small(reader)?, count: small(reader)? },
            5 => PageOp::Prune { horizon: Xid(reader.varint()?), freeze: reader.u8()? != 0 },
            6 => PageOp::RemoveSome { slots: reader.counted()? },
            other => return Err(Error::corrupted(format!("unknown page operation {other} in the log"))),
        };
        Ok((page, op))
    }
}

#[inline]
fn patch(page: &mut Page, index: usize, header: &[u8], splice: Splice<'_>) {
    let value = page.value_mut(index);
    if value.len() == header.len() + splice.result_len() && header.len() == Version::BYTES {
        value[..Version::BYTES].copy_from_slice(header);
        value[Version::BYTES + splice.front..][..splice.middle.len()].copy_from_slice(splice.middle);
    } else {
        resize(page, index, header, splice);
    }
}

#[inline(never)]
fn resize(page: &mut Page, index: usize, header: &[u8], splice: Splice<'_>) {
    let (key, value) = page.cell(index);
    let mut cell = smallvec::SmallVec::<[u8; 512]>::from_slice(key);
    cell.extend_from_slice(Version::of(value).1);
    let (key, old) = cell.split_at(key.len());
    page.remove(index..index + 1);
    page.insert(index, key, &[header, &old[..splice.front], splice.middle, &old[old.len() - splice.back..]]);
}

/// What [`PageOp::Prune`] would gain.
pub(crate) fn prunable_bytes(page: &Page, horizon: Xid, freeze: bool) -> usize {
    let gain = |(key, value): (&[u8], &[u8])| match pruned(value, horizon, freeze) {
        Some(kept) => value.len() - kept.len(),
        None => cell_bytes(key.len(), value.len()),
    };
    (0..page.count()).map(|index| gain(page.cell(index))).sum()
}

fn pruned(value: &[u8], horizon: Xid, freeze: bool) -> Option<&[u8]> {
    let version = Version::of(value).0;
    (!version.is_dead(horizon)).then_some(if freeze && version.writer < horizon { &[] } else { value })
}

/// Fills a leaf afresh, with the values that `keep` gives for its slots.
#[inline(never)]
fn rebuild(page: &mut Page, keep: impl Fn(usize, &[u8]) -> Option<&[u8]>) {
    let old = *page;
    page.format(PageKind::Node, 0, PageNo(0));
    for index in 0..old.count() {
        let (key, value) = old.cell(index);
        if let Some(kept) = keep(index, value) {
            page.insert(page.count(), key, &[kept]);
        }
    }
}
