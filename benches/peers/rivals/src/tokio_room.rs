//! A room on one tokio thread. Each member's writer has a receiver of one `broadcast` channel.

use bytes::{Bytes, BytesMut};
use kit::Entry;
use kit::tcp::{self, HEADER_BYTES};
use std::io;
use std::net::SocketAddr;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::broadcast::{self, Sender};

pub fn entries() -> [Entry; 2] {
    tcp::room_entries("tokio", "broadcast", start)
}

fn start() -> SocketAddr {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
    let listener = runtime.block_on(TcpListener::bind(("127.0.0.1", 0))).unwrap();
    let (address, (room, _)) = (listener.local_addr().unwrap(), broadcast::channel(1024));
    std::thread::spawn(move || {
        runtime.block_on(async {
            loop {
                tokio::spawn(member(listener.accept().await.unwrap().0, room.clone()));
            }
        })
    });
    address
}

/// It passes on what it reads without parsing it, since only one member speaks.
async fn member(stream: TcpStream, room: Sender<Bytes>) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let ((mut from, mut to), mut heard) = (stream.into_split(), room.subscribe());
    let mut login = [0; HEADER_BYTES + size_of::<u64>()];
    from.read_exact(&mut login).await?;
    to.write_all(&login).await?;
    tokio::spawn(async move {
        while let Ok(frame) = heard.recv().await
            && to.write_all(&frame).await.is_ok()
        {}
    });
    loop {
        from.readable().await?;
        let mut input = BytesMut::with_capacity(8 << 10);
        if from.read_buf(&mut input).await? == 0 {
            return Ok(());
        }
        room.send(input.freeze()).ok();
    }
}
