//! Gathers the shards' requests into the store's transactions. It knows no thread or clock: its owner
//! calls [`Committer::step`] whenever it has work, and after an error again.

use super::scan::TimerScan;
use super::{Row, RowWrite, Store, StoreError, rows};
use crate::ActorId;
use crate::hub::{Hub, StoreMessage};
use crate::protocol::{
    Caller, Durability, DurableKind, Image, LoadedCopy, NO_ROW, StoreAnswer, StoreRequest, Time,
    WriteFault, WriteTicket, guarded,
};
use foldhash::fast::FixedState;
use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

const MAX_WRITES: usize = 8192;
const MAX_WRITE_BYTES: usize = 16 << 20;
/// Loads take turns with commits, so a crowd of them holds up no running actor for long.
const MAX_LOADS: usize = 1024;

/// What a row is taken over for.
enum LoadFor {
    Start(Caller),
    Write(WriteTicket),
}

pub struct Committer {
    hub: Arc<Hub>,
    store: Arc<dyn Store>,
    writes: VecDeque<(usize, WriteTicket, Image)>,
    loads: VecDeque<(usize, ActorId, LoadFor)>,
    /// How many it has loaded.
    copies: u64,
    /// The commit whose outcome is not known. Nothing else is written before it is settled.
    open: (Vec<(usize, WriteTicket)>, Vec<RowWrite>),
    /// A node that is only a gate has none.
    scan: Option<TimerScan>,
    /// The types of which a state has been read back.
    checked: Vec<Arc<DurableKind>>,
    /// By shard.
    answers: Vec<Vec<StoreAnswer>>,
}

impl Committer {
    pub fn new(hub: Arc<Hub>, store: Arc<dyn Store>) -> Self {
        let hosts = hub.setup.node.as_ref().is_none_or(|node| node.hosts_actors);
        let scan = hosts.then(TimerScan::default);
        let (answers, (writes, loads, open, checked)) =
            (hub.shards.iter().map(|_| Vec::new()).collect(), Default::default());
        Self { hub, store, writes, loads, copies: 0, open, scan, checked, answers }
    }

    pub fn submit(&mut self, StoreMessage { shard, requests }: StoreMessage) {
        for request in requests {
            match request {
                StoreRequest::Load(id, caller) => {
                    self.loads.push_back((shard, id, LoadFor::Start(caller)))
                }
                StoreRequest::MakeRow(ticket) => {
                    self.loads.push_back((shard, ticket.id, LoadFor::Write(ticket)))
                }
                StoreRequest::Write(ticket, image) => self.writes.push_back((shard, ticket, image)),
            }
        }
    }

    /// When it next has something to do, if no request comes.
    pub fn due(&self) -> Option<Time> {
        let is_busy = !(self.open.0.is_empty() && self.writes.is_empty() && self.loads.is_empty());
        if is_busy { Some(0) } else { self.scan.as_ref().map(TimerScan::due) }
    }

    /// Makes one commit, one load and one scan, as far as each is due. `after` follows each, and
    /// should call [`Committer::deliver`].
    pub fn step(&mut self, mut after: impl FnMut(&mut Self)) -> Result<(), StoreError> {
        [Self::commit, Self::load, Self::scan].into_iter().try_for_each(|part| {
            let done = guarded(|| part(self));
            after(self);
            done.unwrap_or_else(|panic| {
                Err(StoreError::new(format_args!("the store panicked: {panic}")))
            })
        })
    }

    pub fn deliver(&mut self) {
        for (shard, answers) in self.answers.iter_mut().enumerate().filter(|it| !it.1.is_empty()) {
            let (answers, (wall_base, _)) = (std::mem::take(answers), self.hub.read_clocks());
            self.hub.run_on(shard, move |core| Durability(core).on_answers(answers, wall_base));
        }
    }

    fn commit(&mut self) -> Result<(), StoreError> {
        if self.open.0.is_empty() {
            self.gather();
        }
        let made = ask_each(&self.open.1, |writes| self.store.commit(writes))?;
        for ((shard, ticket), is_made) in std::mem::take(&mut self.open).0.into_iter().zip(made) {
            let result = if is_made { Ok(()) } else { Err(WriteFault::Fenced) };
            self.answers[shard].push(StoreAnswer::Written(ticket, result));
        }
        Ok(())
    }

    /// A copy that has been dropped and its successor may both have a write here.
    fn gather(&mut self) {
        let (mut ids, mut bytes) = (ids_for(self.writes.len().min(MAX_WRITES)), 0);
        while ids.len() < MAX_WRITES
            && bytes < MAX_WRITE_BYTES
            && let Some((shard, ticket, image)) = self.writes.pop_front_if(|it| ids.insert(it.1.id))
        {
            let WriteTicket { id, owner, sequence, .. } = ticket;
            match self.encode(id, &image) {
                Ok(contents) => {
                    bytes += contents.as_ref().map_or(0, |it| it.state.len() + it.timers.len());
                    self.open.0.push((shard, ticket));
                    self.open.1.push(RowWrite { id, owner, sequence, contents });
                }
                Err(cause) => self.answers[shard]
                    .push(StoreAnswer::Written(ticket, Err(WriteFault::Unencodable(cause)))),
            }
            guarded(|| drop(image)).ok();
        }
    }

    /// A type whose serde cannot read what it writes would otherwise fail only after the next restart.
    fn encode(&mut self, id: ActorId, image: &Image) -> Result<Option<super::Contents>, Arc<str>> {
        let kind = self.hub.setup.durable_kind(id, image.name.as_ref()).expect("it is durable");
        let contents = rows::encode(kind, image)?;
        if let Some(contents) = contents.as_ref().filter(|_| image.state.is_some())
            && !self.checked.iter().any(|checked| Arc::ptr_eq(checked, kind))
        {
            guarded(|| rows::decode(kind, contents, self.hub.setup.engine).map(drop))??;
            self.checked.push(kind.clone());
        }
        Ok(contents)
    }

    fn load(&mut self) -> Result<(), StoreError> {
        let mut seen = ids_for(self.loads.len().min(MAX_LOADS));
        let batch = self.loads.iter().take_while(|load| seen.insert(load.1)).take(MAX_LOADS);
        let count = batch.count();
        let mut rows = self.take_rows(count)?.peekable();
        for (shard, id, purpose) in self.loads.drain(..count) {
            let row = rows.next_if(|&(taken, _)| taken == id).map(|(_, row)| row);
            let Row { owner, contents } = row.unwrap_or(Row { owner: NO_ROW, contents: None });
            self.answers[shard].push(match purpose {
                LoadFor::Write(ticket) => {
                    StoreAnswer::RowMade(ticket, contents.is_none().then_some(owner))
                }
                LoadFor::Start(caller) => {
                    let read = |it| rows::read(&self.hub.setup, id, &it);
                    self.copies += 1;
                    let copy = |image| LoadedCopy { serial: self.copies, owner, image };
                    StoreAnswer::Loaded(
                        caller,
                        contents.map_or(Ok(Image::default()), read).map(copy),
                    )
                }
            });
        }
        Ok(())
    }

    /// For the first `count` loads, raises the owner of each row that exists or is asked for, and makes no
    /// other. So a look at an actor that has stored nothing needs no write.
    fn take_rows(
        &self,
        count: usize,
    ) -> Result<impl Iterator<Item = (ActorId, Row)> + use<>, StoreError> {
        let batch =
            self.loads.range(..count).map(|(_, id, why)| (*id, matches!(why, LoadFor::Write(_))));
        let (mut taken, mut unknown) = (Vec::new(), Vec::new());
        unknown.extend(batch.clone().filter_map(|(id, is_asked)| (!is_asked).then_some(id)));
        let mut exists = ask_each(&unknown, |ids| self.store.has_rows(ids))?;
        let is_taken = |&(_, is_asked): &(_, bool)| is_asked || exists.next() == Some(true);
        taken.extend(batch.filter(is_taken).map(|(id, _)| id));
        let rows = ask_each(&taken, |ids| self.store.load(ids))?;
        Ok(taken.into_iter().zip(rows))
    }

    fn scan(&mut self) -> Result<(), StoreError> {
        let Some(scan) = &mut self.scan else { return Ok(()) };
        for id in scan.step(&self.hub, &*self.store, self.loads.len() > MAX_LOADS)? {
            self.answers[self.hub.home(id.get())].push(StoreAnswer::Due(id));
        }
        Ok(())
    }
}

fn ids_for(count: usize) -> HashSet<ActorId, FixedState> {
    HashSet::with_capacity_and_hasher(count, FixedState::default())
}

/// Gives one answer for each of `rows`. The store is not called for none.
fn ask_each<T, U>(
    rows: &[T],
    ask: impl FnOnce(&[T]) -> Result<Vec<U>, StoreError>,
) -> Result<std::vec::IntoIter<U>, StoreError> {
    let answers = if rows.is_empty() { Vec::new() } else { ask(rows)? };
    let (count, asked) = (answers.len(), rows.len());
    let wrong = || StoreError::new(format_args!("the store gave {count} answers for {asked} rows"));
    (count == asked).then(|| answers.into_iter()).ok_or_else(wrong)
}
