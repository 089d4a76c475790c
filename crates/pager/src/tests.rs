//! The pool on a simulated disk. It has no background writer here, so each test decides when a page is written.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use base::{Lsn, SqlState};
use vfs::{Open, SimDisk, Vfs};

use crate::{
    Access, BufferPool, DirectIo, Durability, FileSpec, HEADER_BYTES, Options, PAGE_BYTES, PageFile, PageNo,
    TornPageRepairs,
};

const FRAMES: usize = 16;
const TABLE: &str = "/data/table";

fn new_disk() -> SimDisk {
    let disk = SimDisk::new(1);
    for directory in ["/data/images", "/data/wal"] {
        disk.create_directory(Path::new(directory)).unwrap();
    }
    disk
}

pub(crate) fn options() -> Options {
    Options {
        frames: FRAMES,
        free_list: false,
        sort_checkpoints: true,
        direct_io: DirectIo::On,
        memory_bytes: 1 << 30,
        checkpoint_flush_after_bytes: 0,
        bgwriter_flush_after_bytes: 0,
        double_write_directory: "/data/images".into(),
        image_epoch: 0,
    }
}

/// Starts a pool as after a checkpoint at which the table had `pages`.
fn start(disk: &SimDisk, pages: u32, image_epoch: u64) -> (Arc<BufferPool>, Arc<PageFile>) {
    let options = Options { image_epoch, ..options() };
    let pool = BufferPool::start(Arc::new(disk.reconnect()), options).unwrap();
    let table =
        pool.attach(FileSpec { path: TABLE.into(), identity: 7, durability: Durability::Logged, device: 0 }, pages);
    (pool, table)
}

fn fill(pool: &BufferPool, table: &PageFile, page: u32, byte: u8, lsn: Lsn) {
    let mut latched = pool.create(table, PageNo(page)).unwrap();
    latched.edit().fill(byte);
    latched.set_lsn(lsn);
    table.include(PageNo(page));
}

fn is_filled(pool: &BufferPool, table: &Arc<PageFile>, page: u32, byte: u8) -> bool {
    pool.shared(table, PageNo(page), Access::Normal).unwrap()[HEADER_BYTES..] == [byte; PAGE_BYTES - HEADER_BYTES]
}

/// Writes the dirty pages in place, with no sync.
fn write_dirty(pool: &BufferPool) -> crate::CheckpointPlan {
    let mut plan = pool.plan_checkpoint(false);
    while pool.advance_checkpoint(&mut plan, FRAMES).unwrap() {}
    plan
}

/// Returns the first epoch of images that recovery needs.
fn checkpoint(pool: &BufferPool) -> u64 {
    pool.sync_checkpoint(write_dirty(pool)).unwrap()
}

fn overwrite(disk: &SimDisk, offset: usize, bytes: &[u8]) {
    disk.open(Path::new(TABLE), Open::Existing).unwrap().write_at(bytes, offset as u64).unwrap();
}

#[test]
fn evicted_pages_come_back_as_they_were() {
    let (pool, table) = start(&new_disk(), 0, 0);
    let pages = 5 * FRAMES as u32;
    for page in 0..pages {
        fill(&pool, &table, page, page as u8, Lsn(0));
    }
    assert!((0..pages).all(|page| is_filled(&pool, &table, page, page as u8)));
    assert!(pool.stats.reads.load(Relaxed) >= u64::from(pages) - FRAMES as u64);
}

#[test]
fn a_bulk_scan_leaves_a_popular_page_in_the_pool() {
    let disk = new_disk();
    let (pool, table) = start(&disk, 0, 0);
    for page in 0..200 {
        fill(&pool, &table, page, 1, Lsn(0));
    }
    let epoch = checkpoint(&pool);

    let (pool, table) = start(&disk, 200, epoch);
    assert!(is_filled(&pool, &table, 0, 1));
    for page in 1..200 {
        pool.load(&table, PageNo(page), Access::Bulk).unwrap();
    }
    assert!(pool.peek(&table, PageNo(0)).is_some());
}

#[test]
fn a_page_is_written_only_after_its_wal() {
    let disk = new_disk();
    let (pool, table) = start(&disk, 0, 0);
    // Simulated time keeps the WAL's idle flush from coming first.
    let main = move || {
        let directory =
            wal::WalDirectory { vfs: Arc::new(disk), path: "/data/wal".into(), segment_bytes: 64 << 10, identity: 7 };
        let options = wal::Options { buffer_bytes: 0, threads: 1, spare_bytes: 0 };
        let wal = wal::Wal::start(directory, Lsn(0), 1, options).unwrap();
        pool.attach_wal(wal.clone());
        wal.make_room(wal::Purpose::Change).unwrap();
        runtime::pause(std::time::Duration::from_millis(50));

        let lsn = wal.append(b"a change");
        fill(&pool, &table, 0, 1, lsn);
        assert!(wal.durable() < lsn);
        write_dirty(&pool);
        assert!(wal.durable() >= lsn);
        wal.stop();
    };
    assert_eq!(runtime::Simulation::new(1).run(main, || {}), runtime::SimulationEnd::Finished);
}

#[test]
fn a_changed_or_misplaced_page_fails_its_checksum() {
    let disk = new_disk();
    let (pool, table) = start(&disk, 0, 0);
    for page in 0..3 {
        fill(&pool, &table, page, 1, Lsn(0));
    }
    let epoch = checkpoint(&pool);
    let mut first = [0; PAGE_BYTES];
    disk.open(Path::new(TABLE), Open::Existing).unwrap().read_at(&mut first, 0).unwrap();
    overwrite(&disk, PAGE_BYTES + 100, &[0]);
    overwrite(&disk, 2 * PAGE_BYTES, &first);

    let (pool, table) = start(&disk, 3, epoch);
    assert!(is_filled(&pool, &table, 0, 1));
    for page in [1, 2] {
        assert_eq!(pool.load(&table, PageNo(page), Access::Normal).unwrap_err().code, SqlState::DATA_CORRUPTED);
    }
}

#[test]
fn a_torn_page_is_repaired_from_its_first_image_since_the_checkpoint() {
    let disk = new_disk();
    let (pool, table) = start(&disk, 0, 0);
    for page in 0..2 {
        fill(&pool, &table, page, 1, Lsn(10));
    }
    let epoch = checkpoint(&pool);
    assert_eq!(pool.stats.images.load(Relaxed), 0, "redo would format a new page, so it needs no image");
    for (byte, lsn) in [(2, Lsn(100)), (3, Lsn(200))] {
        fill(&pool, &table, 0, byte, lsn);
        write_dirty(&pool);
    }
    assert_eq!(pool.stats.images.load(Relaxed), 1);
    overwrite(&disk, PAGE_BYTES / 2, &[2; PAGE_BYTES / 2]);
    overwrite(&disk, PAGE_BYTES + 100, &[0]);

    let (pool, table) = start(&disk, 2, epoch);
    let mut repairs = TornPageRepairs::default();
    assert_eq!(pool.exclusive_repaired(&table, PageNo(0), &mut repairs).unwrap().lsn(), Lsn(100));
    assert!(is_filled(&pool, &table, 0, 2));
    let without_image = pool.exclusive_repaired(&table, PageNo(1), &mut repairs).map(drop);
    assert_eq!(
        without_image.unwrap_err().code,
        SqlState::DATA_CORRUPTED,
        "a page that was not being written is damaged"
    );
    assert_eq!(repairs.repaired, 1);
}

#[test]
fn loading_many_pages_leaves_a_damaged_one_to_whoever_needs_it() {
    let disk = new_disk();
    let (pool, table) = start(&disk, 0, 0);
    for page in 0..40 {
        fill(&pool, &table, page, page as u8, Lsn(0));
    }
    let epoch = checkpoint(&pool);
    overwrite(&disk, 16 * PAGE_BYTES + 100, &[0]);

    let (pool, table) = start(&disk, 40, epoch);
    let wanted = [30, 14, 15, 16, 17, 14, 99].map(PageNo);
    assert_eq!(pool.load_many(&table, &wanted, Access::Normal), 5, "not the repeated one, nor the one past the end");
    assert!([14, 15, 17, 30].iter().all(|&page| is_filled(&pool, &table, page, page as u8)));
    assert_eq!(pool.stats.reads.load(Relaxed), 5);
    assert_eq!(pool.load(&table, PageNo(16), Access::Normal).unwrap_err().code, SqlState::DATA_CORRUPTED);
}

#[test]
fn a_paced_checkpoint_saves_its_images_ahead_in_one_go() {
    let disk = new_disk();
    let (pool, table) = start(&disk, 0, 0);
    for byte in [1, 2] {
        for page in 0..8 {
            fill(&pool, &table, page, byte, Lsn(10));
        }
        if byte == 1 {
            checkpoint(&pool);
        }
    }
    let mut plan = pool.plan_checkpoint(false);
    pool.advance_checkpoint(&mut plan, 2).unwrap();
    assert_eq!(pool.stats.images.load(Relaxed), 8);
    fill(&pool, &table, 7, 3, Lsn(20));
    while pool.advance_checkpoint(&mut plan, 2).unwrap() {}
    assert_eq!(pool.stats.images.load(Relaxed), 8, "an older image will do, since redo goes on from it");
}
