//! Forwarding, for a disk or a file that wraps another and changes only some of its methods. The wrapper names each method
//! that it forwards, so it cannot inherit a new one, such as a sync, unawares.

/// Inside `impl Vfs`: `forward_vfs!(Disk: remove, rename)` passes those methods on to `Disk`.
#[macro_export]
macro_rules! forward_vfs {
    ($disk:ident: $($method:ident),+) => { $($crate::forward_vfs!($disk, $method);)+ };
    ($disk:ident, remove) => {
        fn remove(&self, path: &std::path::Path) -> std::io::Result<()> {
            $disk.remove(path)
        }
    };
    ($disk:ident, rename) => {
        fn rename(&self, from: &std::path::Path, to: &std::path::Path) -> std::io::Result<()> {
            $disk.rename(from, to)
        }
    };
    ($disk:ident, create_directory) => {
        fn create_directory(&self, path: &std::path::Path) -> std::io::Result<()> {
            $disk.create_directory(path)
        }
    };
    ($disk:ident, remove_directory) => {
        fn remove_directory(&self, path: &std::path::Path) -> std::io::Result<()> {
            $disk.remove_directory(path)
        }
    };
    ($disk:ident, list) => {
        fn list(&self, path: &std::path::Path) -> std::io::Result<Vec<String>> {
            $disk.list(path)
        }
    };
    ($disk:ident, sync_directory) => {
        fn sync_directory(&self, path: &std::path::Path) -> std::io::Result<()> {
            $disk.sync_directory(path)
        }
    };
    ($disk:ident, lock_directory) => {
        fn lock_directory(&self, path: &std::path::Path) -> std::io::Result<Box<dyn Send + Sync>> {
            $disk.lock_directory(path)
        }
    };
    ($disk:ident, open_file_limit) => {
        fn open_file_limit(&self) -> usize {
            $disk.open_file_limit()
        }
    };
}

/// Inside `impl File`: `forward_file!(self.inner: size, reserve)` passes those methods on to the field `inner`.
#[macro_export]
macro_rules! forward_file {
    (self.$field:tt: $($method:ident),+) => { $($crate::forward_file!($field, $method);)+ };
    ($field:tt, read_at) => {
        fn read_at(&self, buffer: &mut [u8], offset: u64) -> std::io::Result<()> {
            self.$field.read_at(buffer, offset)
        }
    };
    ($field:tt, read_if_cached) => {
        fn read_if_cached(&self, buffer: &mut [u8], offset: u64) -> bool {
            self.$field.read_if_cached(buffer, offset)
        }
    };
    ($field:tt, write_at) => {
        fn write_at(&self, bytes: &[u8], offset: u64) -> std::io::Result<()> {
            self.$field.write_at(bytes, offset)
        }
    };
    ($field:tt, size) => {
        fn size(&self) -> std::io::Result<u64> {
            self.$field.size()
        }
    };
    ($field:tt, reserve) => {
        fn reserve(&self, offset: u64, len: u64) -> std::io::Result<()> {
            self.$field.reserve(offset, len)
        }
    };
}
