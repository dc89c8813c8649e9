//! Several engines in one process, joined over loopback and used through the public API.

mod activation;
mod delivery;
mod drain;
mod durable;
mod encoding;
mod gates;
mod groups;
mod handles;
mod links;
mod locks;
mod members;
mod moves;
mod names;
mod operations;
mod placement;
mod refusals;
mod resume;
mod saving;
mod settings;
mod support;
mod survival;
mod watchers;
