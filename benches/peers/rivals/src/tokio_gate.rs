//! A gate on one tokio thread. Each request is a message to its player's task, and each reply a
//! message back. Payloads are slices of the read buffer, and all replies that wait share one write.

use crate::server;
use bytes::{Buf, BufMut, Bytes, BytesMut};
use kit::Entry;
use kit::tcp::{self, ECHO, HEADER_BYTES, Server};
use kit::tls::Identity;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, ReadHalf};
use tokio::net::TcpStream;
use tokio::net::tcp::OwnedReadHalf;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

const BATCH: usize = 1024;
static HANDLED: AtomicU64 = AtomicU64::new(0);

struct Frame {
    opcode: u16,
    rpc: u32,
    payload: Bytes,
}

pub fn entries() -> impl Iterator<Item = Entry> {
    // A small buffer stays in the cache, and a large one needs fewer reads.
    [4, 64].into_iter().flat_map(|kib| {
        let (setting, bytes) = (format!("{kib} KiB read buffers"), kib << 10);
        let tls = move |identity: &Identity| start_tls(identity, bytes);
        (tcp::gate_entries("tokio", &setting, move || start(bytes)).into_iter())
            .chain(tcp::tls_entries("tokio", &setting, tls))
            .chain(tcp::storm_entries("tokio", &setting, tls))
    })
}

fn start(buffer_bytes: usize) -> Server {
    counted(server::start(move |stream| async move {
        open_session(stream.into_split(), buffer_bytes);
    }))
}

fn start_tls(identity: &Identity, buffer_bytes: usize) -> Server {
    let acceptor = TlsAcceptor::from(identity.server_config());
    counted(server::start(move |stream| {
        // Left to itself, rustls reads 4 KiB at a time.
        let accepting = acceptor.accept(BufReader::with_capacity(buffer_bytes, stream));
        async move { open_session(tokio::io::split(accepting.await.unwrap()), buffer_bytes) }
    }))
}

fn counted(server: Server) -> Server {
    Server { handled: Some(Box::new(|_| HANDLED.load(Relaxed))), ..server }
}

trait Source: AsyncRead + Unpin + Send + 'static {
    /// Waits for input, where that can be done without a buffer.
    fn wait(&self) -> impl Future<Output = io::Result<()>> + Send {
        std::future::ready(Ok(()))
    }
}

impl Source for OwnedReadHalf {
    fn wait(&self) -> impl Future<Output = io::Result<()>> + Send {
        self.readable()
    }
}

impl Source for ReadHalf<TlsStream<BufReader<TcpStream>>> {}

fn open_session(
    (from, to): (impl Source, impl AsyncWrite + Unpin + Send + 'static),
    buffer_bytes: usize,
) {
    let ((player, inbox), (outbox, replies)) = (unbounded_channel(), unbounded_channel());
    tokio::spawn(read(from, player, buffer_bytes));
    tokio::spawn(play(inbox, outbox));
    tokio::spawn(write(to, replies));
}

async fn read(
    mut from: impl Source,
    player: UnboundedSender<Frame>,
    buffer_bytes: usize,
) -> io::Result<()> {
    let mut input = BytesMut::with_capacity(buffer_bytes);
    while from.read_buf(&mut input).await? > 0 {
        let mut missing = 0;
        while let Some(&length) = input.first_chunk() {
            let len = size_of::<u32>() + u32::from_le_bytes(length) as usize;
            if input.len() < len {
                missing = len - input.len();
                break;
            }
            let (_, opcode) = (input.get_u32_le(), input.get_u16_le());
            let (_, rpc) = (input.get_u16_le(), input.get_u32_le());
            let payload = input.split_to(len - HEADER_BYTES).freeze();
            assert!(player.send(Frame { opcode, rpc, payload }).is_ok());
        }
        // By the next read the replies have mostly gone, and the buffer can be used again.
        from.wait().await?;
        if !input.try_reclaim(missing.max(buffer_bytes)) {
            input.reserve(missing.max(buffer_bytes / 2));
        }
    }
    Ok(())
}

async fn play(mut inbox: UnboundedReceiver<Frame>, outbox: UnboundedSender<Frame>) {
    let mut batch = Vec::new();
    while inbox.recv_many(&mut batch, BATCH).await > 0 {
        let echoes = batch.iter().filter(|frame| frame.opcode == ECHO).count();
        HANDLED.fetch_add(echoes as u64, Relaxed);
        batch.drain(..).for_each(|frame| assert!(outbox.send(frame).is_ok()));
    }
}

async fn write(
    mut to: impl AsyncWrite + Unpin,
    mut replies: UnboundedReceiver<Frame>,
) -> io::Result<()> {
    let (mut batch, mut output) = (Vec::new(), Vec::new());
    while replies.recv_many(&mut batch, BATCH).await > 0 {
        for Frame { opcode, rpc, payload } in batch.drain(..) {
            output.put_u32_le((HEADER_BYTES - size_of::<u32>() + payload.len()) as u32);
            output.put_u16_le(opcode);
            output.put_u16_le(0);
            output.put_u32_le(rpc);
            output.put_slice(&payload);
        }
        to.write_all(&output).await?;
        to.flush().await?;
        output.clear();
    }
    Ok(())
}
