//! Warming the pool after a restart, while the server already serves.
//!
//! The list is saved at shutdown and at each timed checkpoint: a stamp, then runs of pages (the tree, the first page, how
//! many), then a checksum. It is only a hint, so a list that is missing, damaged or out of date is no error.

use base::codec::{Put, Reader};
use base::format::Magic;
use base::{Result, TreeId};
use pager::{Durability, Warming};

use crate::data_directory;
use crate::engine::Core;

const MAGIC: Magic = Magic(b"TRUNKWRM");
const NAME: &str = "prewarm";
const MAX_RUN_PAGES: usize = 1024;

impl Core {
    pub(crate) fn save_prewarm_list(&self) {
        if !self.config.autoprewarm {
            return;
        }
        let buffers = (0..self.pool.capacity()).filter_map(|index| self.pool.buffer(index));
        let of_trees = buffers.filter(|buffer| buffer.file.spec.durability != Durability::Scratch);
        let mut pages: Vec<_> = of_trees.map(|buffer| (buffer.file.spec.identity, buffer.page.0)).collect();
        pages.sort_unstable();
        let mut bytes = MAGIC.stamp().to_vec();
        for run in pages.chunk_by(|a, b| (a.0, a.1 + 1) == *b).flat_map(|run| run.chunks(MAX_RUN_PAGES)) {
            let (tree, first_page) = run[0];
            bytes.put_varint(tree);
            bytes.put_varint(first_page.into());
            bytes.put_varint(run.len() as u64);
        }
        if let Err(error) = self.directory.replace_file(NAME, &data_directory::seal(bytes)) {
            tracing::warn!("{error}");
        }
    }

    pub(crate) fn prewarm(&self) {
        if self.config.autoprewarm
            && let Ok(list) = self.directory.read_file(NAME)
            && data_directory::is_sealed(&list)
            && let Ok(pages @ 1..) = self.load_listed(&list[..list.len() - data_directory::SEAL_BYTES])
        {
            tracing::debug!("warmed the pool with {pages} pages");
        }
    }

    fn load_listed(&self, list: &[u8]) -> Result<u64> {
        let (mut reader, mut loaded) = (Reader::new(MAGIC.check(list, NAME)?), 0);
        while !reader.is_empty() && !self.checkpointer.is_stopping() {
            let tree = TreeId(reader.varint()?);
            let first = reader.varint_as::<u32>()?;
            let count = reader.varint_as()?;
            let warm = |tree: crate::Tree| tree.warm(first..first.saturating_add(count), Warming::SpareBuffers).ok();
            loaded += self.tree_registry.find(tree).and_then(warm).unwrap_or(0);
        }
        Ok(loaded)
    }
}
