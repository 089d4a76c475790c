use std::path::Path;
use std::sync::Arc;

use base::{Lsn, Result, Rng, SqlState};
use vfs::{Open, SimDisk, Vfs};

use crate::{Options, Purpose, Reader, Segment, Wal, WalDirectory};

const SEGMENT_BYTES: u64 = 64 << 10;

fn directory(disk: &SimDisk) -> WalDirectory {
    disk.create_directory(Path::new("/log")).unwrap();
    WalDirectory { vfs: Arc::new(disk.reconnect()), path: "/log".into(), segment_bytes: SEGMENT_BYTES, identity: 7 }
}

fn start(disk: &SimDisk, end: Lsn, generation: u16) -> Arc<Wal> {
    let options = Options { buffer_bytes: 0, threads: 1, spare_bytes: 1 << 20 };
    Wal::start(directory(disk), end, generation, options).unwrap()
}

/// Flushes each record by itself, and returns where each ends.
fn write(wal: &Wal, payloads: &[Vec<u8>]) -> Vec<Lsn> {
    let write_one = |payload: &Vec<u8>| {
        wal.make_room(Purpose::Change).unwrap();
        let end = wal.append(payload);
        wal.flush_to(end);
        end
    };
    payloads.iter().map(write_one).collect()
}

fn read(disk: &SimDisk, start: Lsn) -> Result<Vec<Vec<u8>>> {
    let directory = directory(disk);
    let (mut reader, mut payloads) = (Reader::new(&directory, start, 1..=2), Vec::new());
    while let Some(record) = reader.next_record()? {
        payloads.push(record.payload.to_vec());
    }
    reader.confirm_end().map(|_| payloads)
}

fn payloads(count: usize) -> Vec<Vec<u8>> {
    let mut rng = Rng::new(1);
    let mut payload = |_| {
        let len = 1 + rng.index(9000);
        rng.bytes(len)
    };
    (0..count).map(&mut payload).collect()
}

fn spoil(disk: &SimDisk, at: Lsn) {
    let directory = directory(disk);
    let (segment, offset, _) = directory.pieces(at, 1).next().unwrap();
    disk.open(&directory.path_of(segment), Open::Existing).unwrap().write_at(&[0xFF; 4], offset).unwrap();
}

#[test]
fn flushed_records_survive_a_power_cut_and_recycled_ones_do_not_return() {
    let (disk, payloads) = (SimDisk::new(1), payloads(200));
    let wal = start(&disk, Lsn(0), 1);
    let ends = write(&wal, &payloads[..150]);
    wal.release_before(ends[139]);
    write(&wal, &payloads[150..]);
    wal.stop();
    disk.cut_power();
    assert_eq!(read(&disk, ends[139]).unwrap(), payloads[140..]);
}

#[test]
fn damage_in_the_middle_is_not_the_end() {
    let disk = SimDisk::new(1);
    let wal = start(&disk, Lsn(0), 1);
    let ends = write(&wal, &payloads(100));
    wal.stop();
    spoil(&disk, ends[98]);
    assert_eq!(read(&disk, Lsn(0)).unwrap().len(), 99, "nothing vouches for the last record");
    disk.remove(&directory(&disk).path_of(Segment(3))).unwrap();
    assert_eq!(read(&disk, Lsn(0)).unwrap_err().code, SqlState::DATA_CORRUPTED);
    spoil(&disk, ends[5]);
    assert!(read(&disk, Lsn(0)).unwrap_err().message.contains(&ends[5].to_string()));
}

#[test]
fn a_record_beyond_an_earlier_gap_is_never_replayed() {
    let disk = SimDisk::new(1);
    let record = |byte| vec![byte; SEGMENT_BYTES as usize / 4 - 12];
    let wal = start(&disk, Lsn(0), 1);
    let ends = write(&wal, &[record(1), record(2), record(3)]);
    wal.make_room(Purpose::Change).unwrap();
    wal.append_each([&record(4)[..], &record(5)].into_iter());
    wal.stop();
    spoil(&disk, ends[2]);

    let wal = start(&disk, ends[2], 2);
    write(&wal, &[record(6)]);
    wal.stop();
    assert_eq!(read(&disk, Lsn(0)).unwrap(), [1, 2, 3, 6].map(record));
}

#[test]
fn a_full_disk_refuses_changes_and_leaves_room_to_finish() {
    let disk = SimDisk::new(1);
    let wal = start(&disk, Lsn(0), 1);
    wal.make_room(Purpose::Change).unwrap();
    disk.set_full(true);
    while wal.make_room(Purpose::Change).is_ok() {
        wal.append(&[1; 100]);
    }
    assert_eq!(wal.make_room(Purpose::Change).unwrap_err().code, SqlState::DISK_FULL);
    assert_eq!(wal.make_room(Purpose::Finish), Ok(()));
    disk.set_full(false);
    assert_eq!(wal.make_room(Purpose::Change), Ok(()));
    wal.stop();
}
