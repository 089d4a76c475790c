//! Warming the pool after a restart, while the server already serves.
//!
//! The list is saved at shutdown and at each timed checkpoint: a stamp, then runs of pages (the tree, the first page, how
//! many), then a checksum. It is only a hint, so a list that is missing, damaged or out of date is no error.

use base::codec::{Put, Reader};
use base::format::Magic;
use base::{Result, TreeId};
use pager::{Durability, PageNo};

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

    fn load_listed(&self, list: &[u8]) -> Result<usize> {
        let (mut reader, mut runs) = (Reader::new(MAGIC.check(list, NAME)?), Vec::new());
        while !reader.is_empty() {
            runs.push((TreeId(reader.varint()?), reader.varint_as::<u32>()?, reader.varint_as::<u32>()?));
        }
        let mut loaded = 0;
        for of_tree in runs.chunk_by(|a, b| a.0 == b.0) {
            let Some(tree) = self.tree_registry.find(of_tree[0].0) else { continue };
            let end = tree.file().pages();
            let pages = of_tree.iter().flat_map(|&(_, first, count)| first..first.saturating_add(count).min(end));
            loaded +=
                self.pool.preload(tree.file(), pages.map(PageNo).take_while(|_| !self.checkpointer.is_stopping()));
        }
        Ok(loaded)
    }
}
