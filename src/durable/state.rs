//! The part of an actor that is stored.

use crate::hub::current;
use crate::protocol::{Durability, Ownership, Shared};
use std::sync::Arc;

/// The stored part of a durable actor. It dereferences to the state, which only
/// [`update`](Self::update) can change. The actor's factory gets it; see [`DurableType`](super::DurableType).
///
/// A change through a `Mutex` or an atomic inside the state is not noticed, so keep those in the actor's
/// other fields.
#[derive(derive_more::Debug)]
#[debug(bound(T: std::fmt::Debug))]
#[debug("Durable({value:?})")]
pub struct Durable<T> {
    value: Arc<T>,
    copy: Ownership,
}

impl<T> std::ops::Deref for Durable<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: Clone + Default + Send + Sync + 'static> Durable<T> {
    pub(super) fn new(copy: Ownership, state: Option<Shared>) -> Self {
        let value = state.map(|state| state.downcast().expect("its kind has read it"));
        Self { value: value.unwrap_or_default(), copy }
    }

    /// Changes the state, and returns at once. All that the actor sends from here on waits until the change
    /// is committed. The updates that a handler makes between two awaits are committed together, and a panic
    /// takes them all back.
    ///
    /// The first of those updates clones the state. Put a large part that seldom changes in an `Arc`.
    ///
    /// # Panics
    /// Outside the handlers and hooks of the actor that it was made for.
    #[inline]
    #[track_caller]
    pub fn update<R>(&mut self, change: impl FnOnce(&mut T) -> R) -> R {
        /// Also if a panic in `change` is caught by the handler.
        struct Updating<'a, T: Send + Sync + 'static>(&'a mut Durable<T>);

        impl<T: Send + Sync + 'static> Drop for Updating<'_, T> {
            #[inline]
            fn drop(&mut self) {
                end_update(self.0.copy, Some(self.0.value.clone()));
            }
        }

        begin_update(self.copy);
        change(Arc::make_mut(&mut Updating(self).0.value))
    }

    /// Removes the state and the durable timers from the store. The actor goes on with the default state, and
    /// a later update stores it again.
    ///
    /// # Panics
    /// As [`update`](Self::update) does.
    #[track_caller]
    pub fn delete(&mut self) {
        let fresh = Arc::default();
        begin_update(self.copy);
        end_update(self.copy, None);
        self.value = fresh;
    }
}

#[inline]
#[track_caller]
fn begin_update(copy: Ownership) {
    let has_begun = current::with(copy.engine, (), |core, ()| Durability(core).begin_update(copy));
    assert!(has_begun == Ok(true), "only actor {}'s own handlers can change its state", copy.id);
}

#[inline]
fn end_update(copy: Ownership, state: Option<Shared>) {
    current::with(copy.engine, state, |core, state| Durability(core).end_update(state)).ok();
}
