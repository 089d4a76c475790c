//! Brings pages in: one for a miss, or many at once for a reader that knows what it will need.
//!
//! A page that the operating system has cached is copied straight into its frame. Any other is read into an aligned buffer
//! first, because frames are staggered for the processor's caches and so do not suit direct I/O.

use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use base::{Error, Result};
use runtime::{Wait, waiting};
use vfs::{Blocks, File, Request, Transfer};

use crate::frames::Vacant;
use crate::page_table::Mapping;
use crate::route::{Route, are_neighbours};
use crate::{Access, BufferPool, PAGE_BYTES, Page, PageFile, PageNo};

const MAX_READ_AHEAD_PAGES: usize = 128;

/// A page that is marked as loading, and the frame that it will get.
struct Claim {
    page: PageNo,
    vacant: Vacant,
    route: Route,
}

impl BufferPool {
    /// Brings a page in, or waits for whoever is doing so. It may be gone again by the time the caller looks.
    pub fn load(&self, file: &Arc<PageFile>, page: PageNo, access: Access) -> Result<()> {
        let is_loading = || file.table.entry(page).load(Acquire) == Mapping::LOADING;
        if is_loading() {
            waiting(Wait::BufferIo, || self.loaded(page).wait_until(|| !is_loading()));
            return Ok(());
        }
        let vacant = waiting(Wait::DataFileWrite, || self.take_frame(access))?;
        let Some(mut claim) = self.claim_for_reading(file, page, vacant) else { return Ok(()) };
        let outcome = self.read(file, &mut claim);
        self.settle(file, claim, access, outcome.is_ok());
        outcome
    }

    fn read(&self, file: &Arc<PageFile>, claim: &mut Claim) -> Result<()> {
        if file.is_closed() {
            return Err(Error::corrupted(format!("file \"{}\" is damaged", file.spec.path.display()))
                .detail("Recovery or a rollback could not change one of its pages.")
                .hint("REINDEX an index. To save the rest of a table, start with zero_damaged_pages = on."));
        }
        let (page, handle) = (claim.page, self.handle_for(file, claim.route, false)?);
        if !self.read_if_cached(file, &*handle, claim) {
            let mut blocks = Blocks::new(PAGE_BYTES);
            waiting(Wait::DataFileRead, || runtime::transfer_one(&*handle, page.offset(), Transfer::Read(&mut blocks)))
                .map_err(|cause| file.failed("read", &cause))?;
            self.frames.bytes_of(&mut claim.vacant).copy_from_slice(&blocks);
        }
        if file.verifies(page, self.frames.bytes_of(&mut claim.vacant)) {
            return Ok(());
        }
        // Until the WAL runs, it may be a torn page that recovery will repair.
        if self.wal().is_some() {
            self.note_damage(file);
        }
        Err(Error::corrupted(format!("could not verify page {} of file \"{}\"", page.0, file.spec.path.display()))
            .detail("The stored checksum does not match the page's contents.")
            .hint("REINDEX an index. Restore a table from a backup, or read the rest of it with zero_damaged_pages."))
    }

    /// Fills the claim's frame if that needs no waiting.
    fn read_if_cached(&self, file: &PageFile, handle: &dyn File, claim: &mut Claim) -> bool {
        let is_read = claim.route == Route::Cached && {
            let was_cached = handle.read_if_cached(self.frames.bytes_of(&mut claim.vacant), claim.page.offset());
            self.router.note_read(file.page_id(claim.page), was_cached);
            was_cached
        };
        if !is_read {
            self.stats.waiting_reads.fetch_add(1, Relaxed);
        }
        is_read
    }

    fn claim_for_reading(&self, file: &PageFile, page: PageNo, vacant: Vacant) -> Option<Claim> {
        if !self.claim(file, page) {
            self.free_list.put_empty(vacant);
            return None;
        }
        self.stats.reads.fetch_add(1, Relaxed);
        runtime::note_page_read();
        Some(Claim { page, vacant, route: self.route(file.page_id(page)) })
    }

    /// Installs a page that has been read and verified, or else gives its claim up.
    fn settle(&self, file: &PageFile, Claim { page, vacant, .. }: Claim, access: Access, is_sound: bool) {
        if is_sound {
            drop(self.install(vacant, file, page, access));
        } else {
            file.table.entry(page).store(Mapping::ABSENT, Release);
            self.loaded(page).notify();
            self.free_list.put_empty(vacant);
        }
    }

    /// The most pages that are worth asking for ahead of their use. More could be evicted again before it.
    pub fn read_ahead_limit(&self) -> usize {
        (self.frames.len() / 64).clamp(2, MAX_READ_AHEAD_PAGES)
    }

    /// Loads pages with their reads in flight together, and returns how many it tried. This is only a hint: whoever needs a
    /// page that could not be loaded meets the error then.
    pub fn load_many(&self, file: &Arc<PageFile>, pages: &[PageNo], access: Access) -> usize {
        let (tried, claims) = self.begin_loads(file, pages, access);
        waiting(Wait::DataFileRead, || self.finish_loads(file, claims, access));
        tried
    }

    /// Like [`BufferPool::load_many`], but the caller goes on while the disk works.
    pub fn read_ahead(self: &Arc<Self>, file: &Arc<PageFile>, pages: &[PageNo], access: Access) -> usize {
        if self.pages_on_the_way.load(Relaxed) > self.frames.len() / 16 {
            return 0;
        }
        let (tried, claims) = self.begin_loads(file, pages, access);
        if !claims.is_empty() {
            let (pool, file, count) = (self.clone(), file.clone(), claims.len());
            self.pages_on_the_way.fetch_add(count, AcqRel);
            runtime::detach(move || {
                pool.finish_loads(&file, claims, access);
                pool.pages_on_the_way.fetch_sub(count, AcqRel);
                pool.arrived.notify();
            });
        }
        tried
    }

    /// Claims the absent pages, while frames are ready. Those that the operating system has cached are loaded at once, and the
    /// rest are returned in file order.
    fn begin_loads(&self, file: &Arc<PageFile>, pages: &[PageNo], access: Access) -> (usize, Vec<Claim>) {
        let is_wanted = |&page: &PageNo| page.0 < file.pages() && !self.is_resident(file, page);
        let mut absent = pages.iter().copied().filter(is_wanted).peekable();
        let (mut tried, mut claims) = (0, Vec::<Claim>::new());
        if absent.peek().is_none() || file.is_closed() {
            return (tried, claims);
        }
        let Ok(cached) = self.handle(file, false) else { return (tried, claims) };
        for page in absent {
            let Some(vacant) = self.take_frame_if_ready(access) else { break };
            let Some(mut claim) = self.claim_for_reading(file, page, vacant) else { continue };
            tried += 1;
            // Asking the cache for a page starts to read it. So after a miss its neighbours do not ask, and join it in one read.
            let follows_miss =
                claims.last().is_some_and(|it| are_neighbours(file.page_id(it.page), file.page_id(page)));
            if follows_miss {
                self.router.note_read(file.page_id(page), false);
                self.stats.waiting_reads.fetch_add(1, Relaxed);
            } else if self.read_if_cached(file, &*cached, &mut claim) {
                let is_sound = file.verifies(page, self.frames.bytes_of(&mut claim.vacant));
                self.settle(file, claim, access, is_sound);
                continue;
            }
            claims.push(claim);
        }
        claims.sort_unstable_by_key(|claim| claim.page);
        (tried, claims)
    }

    fn finish_loads(&self, file: &Arc<PageFile>, claims: Vec<Claim>, access: Access) {
        if claims.is_empty() {
            return;
        }
        let mut blocks = Blocks::new(claims.len() * PAGE_BYTES);
        let pages = Vec::from_iter(claims.iter().map(|claim| (claim.page, claim.route)));
        let were_read = self.read_pages(file, &pages, &mut blocks);
        for ((mut claim, bytes), is_read) in claims.into_iter().zip(blocks.as_chunks().0).zip(were_read) {
            let is_sound = is_read && file.verifies(claim.page, bytes);
            *self.frames.bytes_of(&mut claim.vacant) = *bytes;
            self.settle(file, claim, access, is_sound);
        }
    }

    /// Reads pages into `blocks`, with one request for neighbours, and says for each whether that worked.
    fn read_pages(&self, file: &Arc<PageFile>, pages: &[(PageNo, Route)], blocks: &mut Blocks) -> Vec<bool> {
        let runs = || pages.chunk_by(|a, b| are_neighbours(file.page_id(a.0), file.page_id(b.0)));
        let handles: Result<Vec<_>> = runs().map(|run| self.handle_for(file, run[0].1, false)).collect();
        let Ok(handles) = handles else { return vec![false; pages.len()] };
        let (mut requests, mut rest) = (Vec::new(), &mut blocks[..]);
        for (run, handle) in runs().zip(&handles) {
            let buffer = rest.split_off_mut(..run.len() * PAGE_BYTES).expect("there is room for each page");
            requests.push(Request::new(&**handle, run[0].0.offset(), Transfer::Read(buffer)));
        }
        runtime::transfer(&mut requests);
        let outcomes = requests.into_iter().map(|request| request.into_outcome().is_ok());
        runs().zip(outcomes).flat_map(|(run, is_read)| std::iter::repeat_n(is_read, run.len())).collect()
    }

    /// Fills `pages` with whole versions that are no older than the last checkpoint. Most come straight from the file.
    pub fn copy_pages(&self, file: &Arc<PageFile>, first: PageNo, pages: &mut [Page]) -> Result<()> {
        let numbers = (first.0..).map(PageNo).take(pages.len());
        let wanted = Vec::from_iter(numbers.map(|page| (page, self.route(file.page_id(page)))));
        let mut blocks = Blocks::new(size_of_val(pages));
        let were_read = self.read_pages(file, &wanted, &mut blocks);
        for (index, copy) in pages.iter_mut().enumerate() {
            runtime::yield_point()?;
            let (number, stored) = (wanted[index].0, &blocks.as_chunks().0[index]);
            if were_read[index] && file.verifies(number, stored) {
                *copy = *stored;
            } else {
                // It may have been read while it was being written, so it is taken from the pool instead.
                *copy = *self.shared(file, number, Access::Bulk)?;
                file.seal(number, copy);
            }
        }
        Ok(())
    }

    /// Reads a page straight from its file, and says whether its checksum is right.
    pub fn read_unchecked(&self, file: &Arc<PageFile>, page: PageNo, bytes: &mut Page) -> Result<bool> {
        runtime::transfer_one(&*self.handle(file, false)?, page.offset(), Transfer::Read(bytes))
            .map_err(|cause| file.failed("read", &cause))?;
        Ok(file.verifies(page, bytes))
    }
}
