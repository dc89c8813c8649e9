//! Why etcd could not be used, in one line.

use super::layout::BadRecord;
use std::error::Error;
use std::io;
use std::time::Duration;

#[derive(Debug, thiserror::Error)]
pub enum EtcdError {
    #[error("{0}")]
    Client(String),
    /// Nothing listens on the endpoint's port.
    #[error("{0}")]
    Refused(String),
    #[error("no answer within {0:.1?}")]
    Silent(Duration),
    #[error("the watch on the members ended: {0}")]
    WatchEnded(String),
    #[error("the key {key} {cause}")]
    Record { key: String, cause: BadRecord },
    #[error("node {0} has another secret")]
    Secret(u32),
    #[error("node {0} speaks link protocol version 1; stop it first")]
    OldMember(u32),
    #[error("a transaction's answer lacks its read")]
    NoRead,
}

impl From<etcd_client::Error> for EtcdError {
    /// A gRPC status prints all its layers and metadata, where only the root cause helps.
    fn from(error: etcd_client::Error) -> Self {
        let (source, message) = match &error {
            etcd_client::Error::GRpcStatus(status) => (status.source(), status.message().into()),
            etcd_client::Error::TransportError(error) => (error.source(), error.to_string()),
            error => (None, error.to_string()),
        };
        let root = std::iter::successors(source, |&cause| cause.source()).last();
        let text = root.map_or(message, ToString::to_string);
        match root.and_then(|root| root.downcast_ref::<io::Error>()).map(io::Error::kind) {
            Some(io::ErrorKind::ConnectionRefused) => Self::Refused(text),
            _ => Self::Client(text),
        }
    }
}
