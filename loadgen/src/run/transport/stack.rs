//! The layers of one connection, in their order.

use super::tls::Tls;
use super::websocket::WebSocket;

pub struct Stack {
    /// What is ready for the socket. At first that is the PROXY header, if any.
    pub sealed: Vec<u8>,
    pub(super) tls: Option<Tls>,
    pub(super) websocket: Option<WebSocket>,
}

impl Stack {
    /// Whether [`seal`](Self::seal) takes frames yet.
    pub fn is_open(&self) -> bool {
        self.websocket.as_ref().is_none_or(WebSocket::is_open)
    }

    /// Takes the `frames` that it can, and whatever the layers have to say themselves. After the
    /// `last`, each layer says goodbye.
    pub fn seal(&mut self, frames: &mut Vec<u8>, last: bool) -> anyhow::Result<()> {
        let bytes = match &mut self.websocket {
            Some(websocket) => websocket.wrap(frames, last)?,
            None => frames,
        };
        match &mut self.tls {
            Some(tls) => tls.encrypt(bytes, last, &mut self.sealed)?,
            None => self.sealed.extend_from_slice(bytes),
        }
        bytes.clear();
        Ok(())
    }

    /// Adds to `frames` what `bytes` complete, also where an error follows.
    pub fn open(&mut self, bytes: &[u8], frames: &mut Vec<u8>) -> anyhow::Result<()> {
        let mut pass = |plain: &[u8]| match &mut self.websocket {
            Some(websocket) => websocket.unwrap(plain, frames),
            None => {
                frames.extend_from_slice(plain);
                Ok(())
            }
        };
        match &mut self.tls {
            Some(tls) => tls.decrypt(bytes, pass),
            None => pass(bytes),
        }
    }
}
