//! Checks a tree's pages: each by itself, or if nobody is changing the tree, how they fit together too.

use base::{Result, Xid};
use pager::{Access, Page, PageNo};

use super::node::{MAX_CELL_BYTES, Node, PageKind, Searchable, cell_bytes};
use super::split_merge::{MAGIC, PAGE_COUNT, STAMP};
use super::{META, ROOT, Tree};
use crate::engine::Engine;
use crate::mvcc::version::Version;

struct Verifier<'t> {
    tree: &'t Tree,
    reached: Vec<bool>,
    next_xid: Xid,
}

impl Engine {
    /// [`Tree::verify`], and that no entry names a writer yet to come. Reading and writing take a page's checksum for
    /// proof of all this, and cannot go astray in a tree that has passed.
    pub fn verify(&self, tree: &Tree) -> Result<()> {
        tree.verify_before(self.0.commit_log.next_xid())
    }
}

impl Tree {
    /// Checks every page's checksum and layout, the order of all keys, and that each page is used exactly once.
    pub fn verify(&self) -> Result<()> {
        self.verify_before(Xid(u64::MAX))
    }

    /// Checks each page's checksum and layout. Others may be writing.
    pub fn verify_pages(&self) -> Result<()> {
        let pages = self.pool().shared(self.file(), META, Access::Normal)?.word(PAGE_COUNT) as u32;
        for number in 0..pages {
            runtime::yield_point()?;
            if !self.pool().shared(self.file(), PageNo(number), Access::Bulk)?.is_sound() {
                return Err(self.damaged(format_args!("page {number} is malformed")));
            }
        }
        Ok(())
    }

    fn verify_before(&self, next_xid: Xid) -> Result<()> {
        let mut verifier = Verifier { tree: self, reached: vec![false], next_xid };
        let meta = verifier.read(META, PageKind::Meta)?;
        MAGIC.check(&meta[STAMP..], self.file().spec.path.display())?;
        if meta[STAMP..PAGE_COUNT] != MAGIC.stamp_of(self.options().format) {
            return Err(self.damaged("page 0 names another format than the control file does"));
        }
        let pages = meta.word(PAGE_COUNT) as u32;
        if pages > self.file().pages() {
            return Err(self.damaged(format_args!("page 0 counts {pages} pages, and there are {}", self.pages())));
        }
        verifier.reached.resize(pages as usize, false);
        verifier.visit(ROOT, None, &[], None)?;
        let mut free = meta.link();
        while free != META {
            free = verifier.read(free, PageKind::Free)?.link();
        }
        match verifier.reached.iter().position(|&reached| !reached) {
            Some(page) => Err(self.damaged(format_args!("page {page} is neither in the tree nor free"))),
            None => Ok(()),
        }
    }
}

impl Verifier<'_> {
    fn read(&mut self, number: PageNo, kind: PageKind) -> Result<Box<Page>> {
        let complain = |what| Err(self.tree.damaged(format_args!("page {} {what}", number.0)));
        match self.reached.get_mut(number.0 as usize) {
            None => return complain("lies beyond the end"),
            Some(true) => return complain("is used twice"),
            Some(reached) => *reached = true,
        }
        runtime::interleave();
        let page = Box::new(*self.tree.pool().shared(self.tree.file(), number, Access::Bulk)?);
        if page.is(kind) && page.is_sound() { Ok(page) } else { complain("is malformed") }
    }

    fn visit(&mut self, number: PageNo, level: Option<u8>, lower: &[u8], upper: Option<&[u8]>) -> Result<()> {
        let page = self.read(number, PageKind::Node)?;
        let count = page.count();
        let is_inside = count == 0 || (page.key(0) >= lower && upper.is_none_or(|upper| page.key(count - 1) < upper));
        if !is_inside || level.is_some_and(|level| level != page.level()) {
            return Err(self.tree.damaged(format_args!("page {} is out of place", number.0)));
        }
        let is_valid = |(key, value): (&[u8], &[u8])| {
            let is_value = match page.level() {
                0 => value.is_empty() || (value.len() >= Version::BYTES && Version::of(value).0.writer < self.next_xid),
                _ => value.len() == size_of::<PageNo>(),
            };
            is_value && cell_bytes(key.len(), value.len()) <= MAX_CELL_BYTES
        };
        if !(0..count).map(|index| page.cell(index)).all(is_valid) {
            return Err(self.tree.damaged(format_args!("page {} has a malformed entry", number.0)));
        }
        let Some(below) = page.level().checked_sub(1) else { return Ok(()) };
        (0..=count).try_for_each(|index| {
            let lower = index.checked_sub(1).map_or(lower, |index| page.key(index));
            self.visit(page.child(index), Some(below), lower, if index < count { Some(page.key(index)) } else { upper })
        })
    }
}
