//! The threads that work beside the sessions and the engine. Dropping them ends them.

use std::net::TcpListener;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{Builder, JoinHandle};
use std::time::Duration;

use backup::{Archiver, DirectoryIdentity, Repository};
use base::{Error, Result};
use session::{ArchiveState, Cluster, Setting, Upgrade};

use crate::config::Purpose;

const TICK: Duration = Duration::from_millis(200);
/// A restore point waits for the archiver.
const ARCHIVER_TICK: Duration = Duration::from_millis(50);
/// Between two tries at the indexes that the start had to leave.
const UPGRADE_PAUSE: Duration = Duration::from_secs(2);

pub(crate) struct BackgroundThreads(Vec<(Sender<()>, JoinHandle<()>)>);

pub(crate) struct Clock(Receiver<()>);

impl Clock {
    /// False once the server stops.
    pub fn wait(&self, pause: Duration) -> bool {
        self.0.recv_timeout(pause) == Err(RecvTimeoutError::Timeout)
    }
}

impl BackgroundThreads {
    pub fn start(cluster: &Arc<Cluster>, monitor: Vec<TcpListener>, purpose: Purpose) -> Result<BackgroundThreads> {
        let archiver = start_archiver(cluster, purpose)?;
        let mut upgrade = Upgrade::start(cluster);
        cluster.invalidate_damaged_indexes();
        let mut chores = BackgroundThreads(Vec::new());
        chores.spawn("guard", cluster, |cluster, clock| {
            while clock.wait(TICK) {
                cluster.limit_undo();
                cluster.invalidate_damaged_indexes();
            }
        })?;
        if !upgrade.is_done() {
            chores.spawn("upgrade", cluster, move |cluster, clock| {
                while !upgrade.is_done() && clock.wait(UPGRADE_PAUSE) {
                    upgrade.resume(cluster);
                }
            })?;
        }
        if let Some(mut archiver) = archiver {
            chores.spawn("archiver", cluster, move |cluster, clock| {
                while clock.wait(ARCHIVER_TICK) {
                    archiver.archive_if_due(cluster.configuration().settings.timeout(Setting::ArchiveTimeout));
                }
                archiver.catch_up(None);
            })?;
        }
        if !monitor.is_empty() {
            chores.spawn("metrics", cluster, move |cluster, clock| crate::metrics::serve(&monitor, cluster, clock))?;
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

fn start_archiver(cluster: &Cluster, purpose: Purpose) -> Result<Option<Archiver>> {
    let Some(log) = cluster.engine().archive() else {
        if let (ArchiveState::Failing(reason), Purpose::Serving) = (cluster.engine().archive_state(), purpose) {
            tracing::error!("{reason}");
        }
        return Ok(None);
    };
    let settings = &cluster.configuration().settings;
    let start = || -> Result<_> {
        let place =
            Repository::open(settings.get(Setting::ArchiveTo).as_str(), &settings.path(Setting::DataDirectory))?;
        let [fingerprint, mount_id] = cluster.sources.home()?;
        let mut archiver = Archiver::new(log, place, DirectoryIdentity { fingerprint, mount_id });
        match purpose {
            Purpose::TakingOver => archiver.take_over(storage::Engine::new_identity()?),
            Purpose::Serving | Purpose::Private => archiver.begin(),
        }?;
        Ok(Some(archiver))
    };
    match start() {
        // The shell must start despite a bad `archive_to`, since it is the way to mend that.
        Err(error) if purpose == Purpose::Private => {
            tracing::warn!("the log is kept, since it cannot be archived now: {error}");
            if let Some(log) = cluster.engine().archive() {
                log.report(ArchiveState::Failing(format!("{error}")));
            }
            Ok(None)
        }
        started => started,
    }
}

impl Drop for BackgroundThreads {
    fn drop(&mut self) {
        for (stop, thread) in self.0.drain(..) {
            drop(stop);
            // A panic has been reported already.
            let _ = thread.join();
        }
    }
}
