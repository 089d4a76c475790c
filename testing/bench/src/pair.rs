//! Trunkline and PostgreSQL 18, each with a data directory of its own.

use crate::server::{Cluster, Server};
use crate::{Options, Result, programs};

/// Trunkline comes first.
pub struct Pair([(String, Cluster); 2]);

impl Pair {
    pub fn new(options: &Options) -> Result<Pair> {
        let postgres = format!("PostgreSQL {}", programs::postgres("postgres")?.1);
        Ok(Pair([("Trunkline".to_owned(), Cluster::trunkline(options)?), (postgres, Cluster::postgres()?)]))
    }

    pub fn clusters(&self) -> &[(String, Cluster); 2] {
        &self.0
    }

    /// Each server, with its name.
    pub fn start(&self, settings: &str) -> Result<[(&str, Server<'_>); 2]> {
        let [ours, theirs] = self.0.each_ref().map(|(name, cluster)| cluster.start(settings).map(|it| (&**name, it)));
        Ok([ours?, theirs?])
    }
}
