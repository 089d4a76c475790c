//! Pieces in an S3-compatible store.

use std::io;
use std::time::Duration;

use base::{Error, Result, bail, error};
use futures_util::TryStreamExt;
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};
use object_store::prefix::PrefixStore;
use object_store::{ObjectStore, RetryConfig};
use tokio::runtime::{Builder, Runtime};

use crate::place::Store;

pub(crate) struct Bucket {
    store: PrefixStore<AmazonS3>,
    runtime: Runtime,
}

impl Bucket {
    pub fn open(path: &str) -> Result<Bucket> {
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
        let retry = RetryConfig { max_retries: 20, retry_timeout: Duration::from_secs(30), ..RetryConfig::default() };
        let store = builder
            .with_bucket_name(bucket)
            .with_retry(retry)
            .build()
            .map_err(|cause| error!(INVALID_PARAMETER_VALUE, "{cause}"))?;
        let runtime = Builder::new_multi_thread().worker_threads(1).thread_name("store").enable_all().build();
        Ok(Bucket {
            store: PrefixStore::new(store, prefix),
            runtime: runtime.map_err(|cause| Error::io("start a thread", &cause))?,
        })
    }
}

impl Store for Bucket {
    fn put(&self, name: &str, bytes: Vec<u8>) -> io::Result<()> {
        Ok(self.runtime.block_on(self.store.put(&name.into(), bytes.into())).map(drop)?)
    }

    fn get(&self, name: &str) -> io::Result<Vec<u8>> {
        Ok(self.runtime.block_on(async { self.store.get(&name.into()).await?.bytes().await })?.into())
    }

    fn list(&self, folder: &str) -> io::Result<Vec<(String, u64)>> {
        let pieces = self.store.list(Some(&folder.into())).map_ok(|piece| (piece.location.into(), piece.size));
        Ok(self.runtime.block_on(pieces.try_collect())?)
    }

    fn delete(&self, name: &str) -> io::Result<()> {
        Ok(self.runtime.block_on(self.store.delete(&name.into()))?)
    }
}
