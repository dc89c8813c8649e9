//! What drives the client's futures for a caller that blocks.

use tokio::runtime::{Builder, Handle, Runtime};

/// Can be used and dropped within another runtime, where tokio's own would panic.
pub struct PrivateRuntime(Option<Runtime>);

impl PrivateRuntime {
    pub fn new() -> std::io::Result<Self> {
        Ok(Self(Some(Builder::new_current_thread().enable_all().build()?)))
    }

    pub fn block_on<T: Send>(&self, work: impl Future<Output = T> + Send) -> T {
        let runtime = self.0.as_ref().expect("it is there until the drop");
        if Handle::try_current().is_err() {
            return runtime.block_on(work);
        }
        let ended = std::thread::scope(|scope| scope.spawn(|| runtime.block_on(work)).join());
        ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

impl Drop for PrivateRuntime {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
