//! Every frame between a node and the directory's host. The handshake gives their version.

use super::connection::read_frames;
use super::*;
use crate::ActorId;
use crate::fixture::{check, every_variant};
use crate::protocol::Port;
use crate::protocol::link::handshake::LINK_VERSION;
use crate::protocol::{Entry, Owner, Resource, Ticket};
use serde::de::DeserializeOwned;

#[track_caller]
fn assert_stored<T>(name: &str, frames: Vec<T>)
where
    T: Clone + PartialEq + std::fmt::Debug + Serialize + DeserializeOwned,
{
    let ((queue, ends), mut written) = (lanes(), Vec::new());
    frames.iter().for_each(|frame| queue.send(None, frame.clone()));
    let left = std::cell::Cell::new(frames.len());
    ends.write_to(&mut written, || left.replace(left.get() - 1) > 1).unwrap_err();

    let (stored, mut read) = (check(&format!("{name}-{LINK_VERSION}.bin"), &written), Vec::new());
    let end = read_frames(&stored[..], |frame: T| read.push(frame)).unwrap_err();
    assert_eq!((read, end.kind()), (frames, io::ErrorKind::UnexpectedEof));
}

#[test]
fn the_embedded_directory_is_read_whole() {
    let info = crate::fixture::node_info();
    let (ticket, id, period) = (
        Ticket { member: 7, lease: 9, incarnation: 13, base: 10 },
        Resource::Actor(ActorId::new(300)),
        Duration::from_secs(5),
    );
    let owner = Owner { home: Port::of(7, 3), node: 2, attempt: 15 };
    let view = View {
        cluster: 19,
        base: 10,
        revision: 18,
        granted: 7,
        newest: 13,
        members: [(7, info.clone())].into(),
    };
    let shard = Asker::Shard { shard: 3, query: 16 };
    let askers = every_variant([Asker::Agent { sent: 70 }, shard, Asker::Farewell]);

    let requests = every_variant([
        Request::Join { info: info.clone(), lease: 9, period, earlier: Some(ticket) },
        Request::Renew(ticket),
        Request::Leave(ticket),
        Request::Read(ticket, id),
        Request::Swap { ticket, resource: Resource::Lock(21), expect: 14, owner: Some(owner) },
        Request::Return { ticket, period, view: view.clone() },
        Request::Present {
            ticket,
            shard: 3,
            entries: vec![(id, Entry { owner, epoch: 14 })],
            last: true,
        },
    ]);
    assert_stored("directory-requests", askers.into_iter().cycle().zip(requests).collect());

    let responses = every_variant([
        Response::Joined { member: 7, period, view: view.clone() },
        Response::Taken(info),
        Response::Later,
        Response::Renewed,
        Response::Ended,
        Response::Entry(Some(Entry { owner, epoch: 14 })),
        Response::Unsure,
        Response::Restarted(10),
    ]);
    let answers = responses.map(|response| HostFrame::Answer(shard, response));
    assert_stored(
        "directory-answers",
        answers
            .into_iter()
            .chain(every_variant([
                HostFrame::Answer(shard, Response::Later),
                HostFrame::View(view),
                HostFrame::Goodbye,
            ]))
            .collect(),
    );
}
