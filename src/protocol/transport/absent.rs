//! Stands in for each layer whose feature is off. No value of these types can exist.

#[allow(unused_macros, reason = "all the features may be on")]
macro_rules! uninhabited {
    ($name:ident { $(fn $method:ident($this:ident: $receiver:ty $(, $input:ty)*) $(-> $output:ty)?;)* }) => {
        pub enum $name {}

        impl $name {
            $(pub fn $method($this: $receiver $(, _: $input)*) $(-> $output)? { match *$this {} })*
        }
    };
}

#[cfg(not(feature = "proxy-protocol"))]
pub mod proxy {
    use crate::protocol::transport::InputEnd;

    pub fn parse(_: &[u8]) -> Result<Option<(usize, Option<std::net::SocketAddr>)>, InputEnd> {
        unreachable!("no gate has this layer")
    }
}

#[cfg(not(feature = "tls"))]
pub mod tls {
    use crate::protocol::transport::{ByteBacklog, InputEnd, Source};
    use std::io::{self, IoSlice, Write};

    #[derive(Clone, Debug)]
    pub enum TlsSettings {}
    pub type TlsClient = TlsSettings;
    pub type HandshakeStep = Tls;

    impl Tls {
        pub fn new(settings: &TlsSettings) -> Self {
            match *settings {}
        }
    }

    uninhabited!(Tls {
        fn is_open(self: &Self) -> bool;
        fn awaits_step(self: &Self) -> bool;
        fn has_plaintext(self: &Self) -> bool;
        fn has_client_certificate(self: &Self) -> bool;
        fn unsent(self: &Self) -> usize;
        fn buffer_bytes(self: &Self) -> usize;
        fn client(self: &Self) -> Option<TlsClient>;
        fn abandon(self: &mut Self);
        fn end_output(self: &mut Self);
        fn run(self: &Self);
        fn is_first(self: &Self) -> bool;
        fn take_step(self: &mut Self, &mut ByteBacklog) -> Option<HandshakeStep>;
        fn end_step(self: &mut Self, &mut ByteBacklog, &mut Option<InputEnd>);
        fn read(
            self: &mut Self, &mut ByteBacklog, &mut Source<'_>, &mut Vec<u8>, &mut Option<InputEnd>, &mut [u8]
        ) -> io::Result<usize>;
        fn write(self: &mut Self, &mut [IoSlice<'_>], bool, &mut dyn Write) -> io::Result<usize>;
    });
}

#[cfg(not(feature = "websocket"))]
pub mod websocket {
    use crate::protocol::transport::{InputEnd, Rules};
    use crate::wire::Refusal;
    use std::io;
    use std::sync::Arc;

    #[derive(Debug)]
    pub enum UpgradeRequest {}

    impl WebSocket {
        pub fn new() -> Self {
            unreachable!("no gate has this layer")
        }
    }

    uninhabited!(WebSocket {
        fn is_open(self: &Self) -> bool;
        fn has_backlog(self: &Self) -> bool;
        fn is_within_message(self: &Self) -> bool;
        fn input_end(self: &Self) -> Option<&InputEnd>;
        fn request(self: &Self) -> Option<Arc<UpgradeRequest>>;
        fn forget_request(self: &mut Self);
        fn buffer_bytes(self: &Self) -> usize;
        fn discard_input(self: &mut Self);
        fn read(
            self: &mut Self, &Rules<'_>, &mut dyn FnMut(&mut [u8]) -> io::Result<usize>, &mut Vec<u8>, &mut [u8]
        ) -> io::Result<usize>;
        fn put_ping(self: &Self, &mut Vec<u8>);
        fn put_close(self: &Self, Option<&Refusal>, &mut Vec<u8>);
    });
}
