//! The tokio runtime that users' code finds on the engine's threads, if it has one.

#[derive(Clone, Debug, Default)]
pub struct ForeignRuntime(#[cfg(feature = "tokio")] pub Option<tokio::runtime::Handle>);

impl ForeignRuntime {
    /// This one, or else the one that this thread is inside.
    pub fn or_current(self) -> Self {
        #[cfg(feature = "tokio")]
        return Self(self.0.or_else(|| tokio::runtime::Handle::try_current().ok()));
        #[cfg(not(feature = "tokio"))]
        self
    }

    pub fn enter<T>(&self, code: impl FnOnce() -> T) -> T {
        #[cfg(feature = "tokio")]
        let _entered = self.0.as_ref().map(tokio::runtime::Handle::enter);
        code()
    }
}
