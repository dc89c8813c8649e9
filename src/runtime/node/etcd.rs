//! The etcd back end.
