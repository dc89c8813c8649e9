//! Tests that need a process of their own, for its limits, its log or its standard error.

#![cfg(target_os = "linux")]

mod logs;
mod resources;
mod support;
