//! Pieces in an S3-compatible store.

use std::io;
use std::pin::pin;
use std::time::Duration;

use base::{Error, Result, bail, error};
use futures_util::TryStreamExt;
use futures_util::future::{self, Either};
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};
use object_store::prefix::PrefixStore;
use object_store::{ClientConfigKey, ObjectStore, PutMode, RetryConfig};
use tokio::runtime::{Builder, Runtime};

use crate::repository::Store;

/// The name that is asked for to see whether the store answers. It need not exist.
const PROBE: &str = "owner/probe";
/// The time-out for one request, however slow the link.
const LONGEST_TRANSFER: &str = "6h";

pub(crate) struct S3Store {
    /// `AWS_TIMEOUT`
    patience: Duration,
    store: PrefixStore<AmazonS3>,
    runtime: Runtime,
}

impl S3Store {
    pub fn open(path: &str) -> Result<S3Store> {
        let ((bucket, prefix), builder) = (path.split_once('/').unwrap_or((path, "")), AmazonS3Builder::from_env());
        // Without keys it would go looking for a metadata service.
        if [AmazonS3ConfigKey::AccessKeyId, AmazonS3ConfigKey::SecretAccessKey]
            .iter()
            .any(|key| builder.get_config_value(key).is_none())
        {
            bail!(
                INVALID_PARAMETER_VALUE,
                "an s3:// place needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY in the environment"
            );
        }
        let timeout = AmazonS3ConfigKey::Client(ClientConfigKey::Timeout);
        let patience = builder.get_config_value(&timeout).and_then(|text| text.parse::<jiff::SignedDuration>().ok());
        let patience =
            patience.ok_or_else(|| error!(INVALID_PARAMETER_VALUE, "AWS_TIMEOUT must be a time, such as 30s"))?;
        let retry = RetryConfig { max_retries: 20, retry_timeout: Duration::from_secs(30), ..RetryConfig::default() };
        let store = builder
            .with_bucket_name(bucket)
            .with_retry(retry)
            .with_config(timeout, LONGEST_TRANSFER)
            .build()
            .map_err(|cause| error!(INVALID_PARAMETER_VALUE, "{cause}"))?;
        let runtime = Builder::new_multi_thread().worker_threads(1).thread_name("store").enable_all().build();
        Ok(S3Store {
            patience: patience.unsigned_abs(),
            store: PrefixStore::new(store, prefix),
            runtime: runtime.map_err(|cause| Error::io("start a thread", &cause))?,
        })
    }
}

impl S3Store {
    /// Waits for a transfer of any length. To tell a slow link from a dead one, it asks the store something small each time
    /// that its patience runs out.
    fn transfer<T>(&self, transfer: impl Future<Output = object_store::Result<T>>) -> io::Result<T> {
        let watch = async {
            loop {
                tokio::time::sleep(self.patience).await;
                if tokio::time::timeout(self.patience, self.store.head(&PROBE.into())).await.is_err() {
                    return io::Error::new(io::ErrorKind::TimedOut, "the store does not answer");
                }
            }
        };
        self.runtime.block_on(async {
            match future::select(pin!(transfer), pin!(watch)).await {
                Either::Left((Err(object_store::Error::AlreadyExists { .. }), _)) => {
                    Err(io::ErrorKind::AlreadyExists.into())
                }
                Either::Left((outcome, _)) => Ok(outcome?),
                Either::Right((silence, _)) => Err(silence),
            }
        })
    }
}

impl Store for S3Store {
    fn put(&self, name: &str, bytes: Vec<u8>, may_replace: bool) -> io::Result<()> {
        let mode = if may_replace { PutMode::Overwrite } else { PutMode::Create };
        self.transfer(self.store.put_opts(&name.into(), bytes.into(), mode.into())).map(drop)
    }

    fn get(&self, name: &str) -> io::Result<Vec<u8>> {
        self.transfer(async { self.store.get(&name.into()).await?.bytes().await }).map(Vec::from)
    }

    fn list(&self, directory: &str) -> io::Result<Vec<(String, u64)>> {
        let pieces = self.store.list(Some(&directory.into())).map_ok(|piece| (piece.location.into(), piece.size));
        self.transfer(pieces.try_collect())
    }

    fn delete(&self, name: &str) -> io::Result<()> {
        self.transfer(self.store.delete(&name.into()))
    }

    fn parallel_requests(&self) -> usize {
        8
    }
}
