//! The threads that work beside the sessions and the engine. Dropping them ends them.

use std::net::TcpListener;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{Builder, JoinHandle};
use std::time::Duration;

use backup::{Archiver, Place};
use base::{Error, Result};
use session::{Cluster, Setting, Upgrade};

const TICK: Duration = Duration::from_millis(200);
/// Between two tries at the indexes that the start had to leave.
const UPGRADE_PAUSE: Duration = Duration::from_secs(2);

pub(crate) struct Chores(Vec<(Sender<()>, JoinHandle<()>)>);

pub(crate) struct Clock(Receiver<()>);

impl Clock {
    /// False once the server stops.
    pub fn wait(&self, pause: Duration) -> bool {
        self.0.recv_timeout(pause) == Err(RecvTimeoutError::Timeout)
    }
}

impl Chores {
    pub fn start(cluster: &Arc<Cluster>, monitor: Option<TcpListener>, mut upgrade: Upgrade) -> Result<Chores> {
        let mut chores = Chores(Vec::new());
        chores.spawn("undo guard", cluster, |cluster, clock| {
            while clock.wait(TICK) {
                cluster.limit_undo()
            }
        })?;
        if !upgrade.is_done() {
            chores.spawn("upgrade", cluster, move |cluster, clock| {
                while !upgrade.is_done() && clock.wait(UPGRADE_PAUSE) {
                    upgrade.resume(cluster);
                }
            })?;
        }
        if let Some(log) = cluster.engine().archive() {
            let settings = &cluster.configuration().settings;
            let (place, folder) = (settings.get(Setting::ArchiveTo).as_str(), settings.path(Setting::ArchiveTo));
            let mut archiver = Archiver::new(
                log,
                Place::open(&if place.contains("://") { place.into() } else { folder.to_string_lossy() })?,
            );
            chores.spawn("archiver", cluster, move |cluster, clock| {
                while clock.wait(TICK) {
                    archiver.tend(cluster.configuration().settings.timeout(Setting::ArchiveTimeout));
                }
                archiver.catch_up();
            })?;
        }
        if let Some(listener) = monitor {
            chores.spawn("metrics", cluster, move |cluster, clock| crate::metrics::serve(&listener, cluster, clock))?;
        }
        Ok(chores)
    }

    fn spawn(
        &mut self,
        name: &str,
        cluster: &Arc<Cluster>,
        work: impl FnOnce(&Arc<Cluster>, &Clock) + Send + 'static,
    ) -> Result<()> {
        let (cluster, (stop, stopped)) = (cluster.clone(), mpsc::channel());
        let thread = Builder::new().name(name.into()).spawn(move || work(&cluster, &Clock(stopped)));
        self.0.push((stop, thread.map_err(|cause| Error::io("start a thread", &cause))?));
        Ok(())
    }
}

impl Drop for Chores {
    fn drop(&mut self) {
        for (stop, thread) in self.0.drain(..) {
            drop(stop);
            // A panic has been reported already.
            let _ = thread.join();
        }
    }
}
