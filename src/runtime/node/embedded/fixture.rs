//! Every frame between a node and the directory's host. The handshake gives their version.

use super::*;
use crate::ActorId;
use crate::fixture::{check, every_variant};
use crate::protocol::Port;
use crate::protocol::link::handshake::LINK_VERSION;
use crate::protocol::{Entry, NodeInfo, Owner, Ticket};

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
    let link = ([127, 0, 0, 1], 7101).into();
    let info = NodeInfo { node: 2, link, shards: 4, hosts_actors: true };
    let (ticket, id, period) =
        (Ticket { member: 7, lease: 9 }, ActorId::new(300), Duration::from_secs(5));
    let owner = Owner { home: Port::of(7, 3), attempt: 15 };
    let view = View { revision: 18, granted: 7, members: [(7, info.clone())].into() };
    let shard = Asker::Shard { shard: 3, query: 16 };
    let askers = every_variant([Asker::Agent { sent: 70 }, shard, Asker::Farewell]);

    let requests = every_variant([
        Request::Join { info: info.clone(), lease: 9, period },
        Request::Renew(ticket),
        Request::Leave(ticket),
        Request::Read(id),
        Request::Swap { ticket, id, expect: 14, owner: Some(owner) },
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
    ]);
    let answers = responses.map(|response| HostFrame::Answer(shard, response));
    assert_stored(
        "directory-answers",
        answers.into_iter().chain([HostFrame::View(view)]).collect(),
    );
}
