//! Interning and epoch-based reclamation of the definitions that are made at run time: types, collations and functions.
//!
//! A [`Type`](crate::Type) is a plain pointer to its definition, so that values need no catalog and no reference count.
//! A definition never changes: a changed type is a new definition, and equal ones are made only once.
//!
//! Definitions are handed out as `&'static`, and are freed by epoch-based reclamation (Fraser, "Practical lock-freedom",
//! 2004).
//! Time is divided into epochs, and a new one begins when enough possible garbage has piled up. Each definition notes the
//! last
//! epoch in which it was handed out or pinned, and is freed once every [`EpochGuard`] is of a later epoch:
//!
//! ```text
//! epoch 7   Session A takes a guard, and copies the pointer to type T out of the catalog, which pins T.
//!           Session B drops T. The catalog's pin goes, and T notes epoch 7.
//! epoch 8   B renews its guard. T stays, since A's guard is of epoch 7 and A may still use its pointer.
//!           A ends its transaction and renews its guard. Nobody is left in epoch 7, so T is freed.
//! ```
//!
//! That is sound as long as:
//!
//! EBR1. Whoever uses a definition holds [`Pins`] on it, or an [`EpochGuard`] that was taken before they got the pointer.
//! EBR2. A definition that points at another names it as a part, which pins it.
//!
//! A session holds a guard, and so does each plan. Between transactions a session drops what it has cached and takes a new
//! guard. What outlives that is pinned: the types of catalog objects, and of the descriptions of prepared statements. So
//! no `static` may keep a type, a collation, a function or a compound value that is not built in.
#![allow(unsafe_code)]

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use base::{Result, bail};

const LIMIT_BYTES: usize = 1 << 30;
/// An epoch ends when this much has been defined or unpinned in it. That costs every session its cached plans.
const EPOCH_BYTES: usize = 2 << 20;
/// What is counted for each allocation, beyond its contents.
const OVERHEAD_BYTES: usize = 48;
/// Lower handles are the OIDs of built-in types.
const FIRST_HANDLE: u64 = 1 << 32;

/// Copies of the table's state, which sessions can poll without taking its lock.
static CURRENT_EPOCH: AtomicU64 = AtomicU64::new(0);
static EPOCH_IS_FULL: AtomicBool = AtomicBool::new(false);

/// Identifies one definition. A handle is never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct DefinitionId(pub(crate) u64);

impl DefinitionId {
    fn is_interned(self) -> bool {
        self.0 >= FIRST_HANDLE
    }
}

/// The memory of one definition.
pub struct Arena {
    handle: DefinitionId,
    blocks: Vec<Arc<dyn Any + Send + Sync>>,
    bytes: usize,
}

impl Arena {
    /// The handle of the definition that is being made.
    pub fn handle(&self) -> DefinitionId {
        self.handle
    }

    /// Moves a value into the arena. The reference must be stored nowhere but in the definition.
    pub fn keep<T: Any + Send + Sync>(&mut self, value: T) -> &'static T {
        let block = Arc::new(value);
        let kept = Arc::as_ptr(&block);
        self.blocks.push(block);
        self.bytes += size_of::<T>() + OVERHEAD_BYTES;
        // SAFETY: The block neither moves nor changes, and lives as long as the arena. Only `intern` makes an arena, and
        // only `sweep` drops one, when by EBR1 and EBR2 nobody can reach its definition any more.
        unsafe { &*kept }
    }

    pub fn slice<T: Any + Send + Sync>(&mut self, items: impl IntoIterator<Item = T>) -> &'static [T] {
        let items: Box<[T]> = items.into_iter().collect();
        self.bytes += size_of_val(&*items);
        &self.keep(items)[..]
    }

    pub fn text(&mut self, text: &str) -> &'static str {
        self.bytes += text.len();
        self.keep(text.to_owned()).as_str()
    }
}

struct Entry {
    definition: &'static (dyn Any + Send + Sync),
    arena: Arena,
    identity: Arc<str>,
    parts: Box<[DefinitionId]>,
    pins: usize,
    last_epoch: u64,
}

struct InternTable {
    by_identity: HashMap<Arc<str>, DefinitionId>,
    entries: BTreeMap<DefinitionId, Entry>,
    next_handle: u64,
    bytes: usize,
    /// The table's own guard, which keeps the current epoch alive.
    current: EpochGuard,
    live_epochs: BTreeSet<u64>,
    /// The size of the definitions that were made or unpinned in the current epoch.
    epoch_bytes: usize,
}

fn table() -> MutexGuard<'static, InternTable> {
    static TABLE: LazyLock<Mutex<InternTable>> = LazyLock::new(|| {
        Mutex::new(InternTable {
            by_identity: HashMap::new(),
            entries: BTreeMap::new(),
            next_handle: FIRST_HANDLE,
            bytes: 0,
            current: EpochGuard(Arc::new(Epoch(0))),
            live_epochs: BTreeSet::from([0]),
            epoch_bytes: 0,
        })
    });
    TABLE.lock().unwrap_or_else(PoisonError::into_inner)
}

impl InternTable {
    fn entry(&mut self, handle: DefinitionId) -> &mut Entry {
        self.entries.get_mut(&handle).expect("EBR1: a definition is in use after it was freed")
    }

    fn note_garbage(&mut self, bytes: usize) {
        self.epoch_bytes += bytes;
        // A sweep visits every entry, so a large table waits for more.
        if self.epoch_bytes >= EPOCH_BYTES.max(self.bytes / 8) {
            EPOCH_IS_FULL.store(true, Relaxed);
        }
    }

    /// Removes the definitions that nobody can reach. The caller drops them after unlocking the table.
    fn sweep(&mut self) -> Vec<Entry> {
        let oldest_epoch = *self.live_epochs.first().expect("the current epoch is alive");
        let mut freed = Vec::new();
        // Parts are older than what is made of them, so going from the newest frees whole chains.
        for handle in Vec::from_iter(self.entries.keys().rev().copied()) {
            let entry = self.entry(handle);
            if entry.pins > 0 || entry.last_epoch >= oldest_epoch {
                continue;
            }
            let entry = self.entries.remove(&handle).expect("it was just found");
            for &part in &entry.parts {
                self.entry(part).pins -= 1;
            }
            self.by_identity.remove(&entry.identity);
            self.bytes -= entry.arena.bytes;
            freed.push(entry);
        }
        self.by_identity.shrink_to(2 * self.entries.len());
        freed
    }
}

/// Finds or makes a definition. `identity` must tell apart any two that differ, and `parts` are those that it points at.
/// `make` runs only for a new one, and may not intern.
pub fn intern<T: Any + Send + Sync>(
    identity: &str,
    parts: impl IntoIterator<Item = DefinitionId>,
    make: impl FnOnce(&mut Arena) -> T,
) -> Result<&'static T> {
    let mut table = table();
    let epoch = table.current.epoch();
    if let Some(&known) = table.by_identity.get(identity) {
        let entry = table.entry(known);
        entry.last_epoch = epoch;
        return Ok(entry.definition.downcast_ref().expect("an identity says what kind of definition it names"));
    }
    if table.bytes > LIMIT_BYTES {
        bail!(OUT_OF_MEMORY, "the definitions of types and functions take more than {} MB", LIMIT_BYTES >> 20);
    }
    let handle = DefinitionId(table.next_handle);
    let mut arena = Arena { handle, blocks: Vec::new(), bytes: 2 * size_of::<Entry>() + identity.len() };
    let definition = make(&mut arena);
    let definition = arena.keep(definition);
    let parts: Box<[DefinitionId]> = parts.into_iter().filter(|part| part.is_interned()).collect();
    for &part in &parts {
        table.entry(part).pins += 1;
    }
    table.next_handle += 1;
    table.bytes += arena.bytes;
    table.note_garbage(arena.bytes);
    let identity: Arc<str> = identity.into();
    table.by_identity.insert(identity.clone(), handle);
    table.entries.insert(handle, Entry { definition, arena, identity, parts, pins: 0, last_epoch: epoch });
    Ok(definition)
}

pub(crate) fn by_handle<T: Any>(handle: DefinitionId) -> Option<&'static T> {
    table().entries.get(&handle)?.definition.downcast_ref()
}

/// Roughly the memory of all definitions.
pub fn interned_bytes() -> usize {
    table().bytes
}

/// Keeps some definitions alive for as long as it lives.
#[derive(Debug, Default)]
pub struct Pins(Box<[DefinitionId]>);

impl Pins {
    pub fn new(handles: impl IntoIterator<Item = DefinitionId>) -> Pins {
        let handles: Box<[DefinitionId]> = handles.into_iter().filter(|handle| handle.is_interned()).collect();
        if !handles.is_empty() {
            let mut table = table();
            for &handle in &handles {
                table.entry(handle).pins += 1;
            }
        }
        Pins(handles)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Drop for Pins {
    fn drop(&mut self) {
        if self.is_empty() {
            return;
        }
        let mut table = table();
        let epoch = table.current.epoch();
        for &handle in &self.0 {
            // Anyone may have copied the pointer up to now.
            let entry = table.entry(handle);
            entry.pins -= 1;
            let was_counted = std::mem::replace(&mut entry.last_epoch, epoch) == epoch;
            let bytes = if was_counted { 0 } else { entry.arena.bytes };
            table.note_garbage(bytes);
        }
    }
}

struct Epoch(u64);

impl Drop for Epoch {
    fn drop(&mut self) {
        let mut table = table();
        let was_oldest = table.live_epochs.first() == Some(&self.0);
        table.live_epochs.remove(&self.0);
        let freed = if was_oldest { table.sweep() } else { Vec::new() };
        drop(table);
        drop(freed);
    }
}

/// Keeps alive every definition that anyone obtains from the start of the guard's epoch on.
#[derive(Clone)]
pub struct EpochGuard(Arc<Epoch>);

impl EpochGuard {
    /// Enters the current epoch.
    pub fn take() -> EpochGuard {
        table().current.clone()
    }

    #[inline]
    pub fn epoch(&self) -> u64 {
        self.0.0
    }

    /// Whether the guard is of the current epoch. An older guard keeps memory from being freed.
    #[inline]
    pub fn is_current(&self) -> bool {
        self.epoch() == current_epoch()
    }
}

#[inline]
pub fn current_epoch() -> u64 {
    CURRENT_EPOCH.load(Relaxed)
}

/// Begins a new epoch if enough has piled up. The caller must then make the holders of guards renew them.
#[inline]
pub fn advance_epoch_if_full() -> bool {
    if !EPOCH_IS_FULL.load(Relaxed) || !EPOCH_IS_FULL.swap(false, Relaxed) {
        return false;
    }
    let mut table = table();
    let epoch = table.current.epoch() + 1;
    table.live_epochs.insert(epoch);
    table.epoch_bytes = 0;
    CURRENT_EPOCH.store(epoch, Relaxed);
    let ended = std::mem::replace(&mut table.current, EpochGuard(Arc::new(Epoch(epoch))));
    // Dropping an epoch's last guard locks the table, so the table must be unlocked first.
    drop(table);
    drop(ended);
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    fn define(name: &str, parts: &[DefinitionId]) -> DefinitionId {
        *intern(&format!("test {name}"), parts.iter().copied(), |arena| arena.handle()).unwrap()
    }

    fn advance() {
        EPOCH_IS_FULL.store(true, Relaxed);
        assert!(advance_epoch_if_full());
    }

    /// Waits for other tests to drop their guards of earlier epochs.
    fn wait_for_other_tests() {
        while table().live_epochs.len() > 1 {
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
    }

    #[test]
    fn a_definition_lives_while_it_is_guarded_pinned_or_a_part() {
        let is_alive = |handle| by_handle::<DefinitionId>(handle).is_some();
        let epoch_guard = EpochGuard::take();
        let (loose, part) = (define("loose", &[]), define("part", &[]));
        let whole = define("whole", &[part]);
        let pins = Pins::new([whole]);
        advance();
        assert!(is_alive(loose) && !epoch_guard.is_current());
        drop(epoch_guard);
        wait_for_other_tests();
        assert_eq!([loose, part, whole].map(is_alive), [false, true, true]);

        // A reader that copied the pointer while it was pinned keeps it alive afterwards.
        let reader = EpochGuard::take();
        drop(pins);
        advance();
        assert_eq!([part, whole].map(is_alive), [true, true]);
        drop(reader);
        wait_for_other_tests();
        assert_eq!([part, whole].map(is_alive), [false, false]);
        assert_ne!(define("loose", &[]), loose);
    }
}
