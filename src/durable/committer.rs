//! Gathers the shards' requests into the store's transactions. It knows no thread or clock: its owner
//! calls [`Committer::step`] whenever it has work, and after an error again.

use super::{RowWrite, Store, StoreError, rows};
use crate::ActorId;
use crate::hub::{Hub, StoreMessage};
use crate::protocol::{
    Caller, Durability, DurableKind, Image, StoreAnswer, StoreRequest, Time, WallTime, WriteFault,
    WriteTicket, guarded,
};
use foldhash::fast::FixedState;
use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

const MAX_WRITES: usize = 8192;
const MAX_WRITE_BYTES: usize = 16 << 20;
/// Loads take turns with commits, so a crowd of them holds up no running actor for long.
const MAX_LOADS: usize = 1024;
const SCAN_NS: Time = 1_000_000_000;
const NEXT_PAGE_NS: Time = 10_000_000;
/// A scan wakes the actors whose timers are due within this, so that they are loaded in time.
const HORIZON: WallTime = 2_000_000;

pub struct Committer {
    hub: Arc<Hub>,
    store: Arc<dyn Store>,
    writes: VecDeque<(usize, WriteTicket, Image)>,
    loads: VecDeque<(usize, ActorId, Caller)>,
    /// The commit whose outcome is not known. Nothing else is written before it is settled.
    open: (Vec<(usize, WriteTicket)>, Vec<RowWrite>),
    /// When to scan next, and where the last page ended. `None` if no actor here has timers.
    scan: Option<(Time, Option<(WallTime, ActorId)>)>,
    /// The types of which a state has been read back.
    checked: Vec<Arc<DurableKind>>,
    /// By shard.
    answers: Vec<Vec<StoreAnswer>>,
}

impl Committer {
    pub fn new(hub: Arc<Hub>, store: Arc<dyn Store>) -> Self {
        let mut kinds = hub.setup.activations.iter().filter_map(|it| it.durable.as_ref());
        let hosts = hub.setup.node.as_ref().is_none_or(|node| node.hosts_actors);
        let scan = (hosts && kinds.any(|kind| !kind.timer_readers.is_empty())).then_some((0, None));
        let (answers, (writes, loads, open, checked)) =
            (hub.shards.iter().map(|_| Vec::new()).collect(), Default::default());
        Self { hub, store, writes, loads, open, scan, checked, answers }
    }

    pub fn submit(&mut self, StoreMessage { shard, requests }: StoreMessage) {
        for request in requests {
            match request {
                StoreRequest::Load(id, caller) => self.loads.push_back((shard, id, caller)),
                StoreRequest::Write(ticket, image) => self.writes.push_back((shard, ticket, image)),
            }
        }
    }

    /// When it next has something to do, if no request comes.
    pub fn due(&self) -> Option<Time> {
        let is_busy = !(self.open.0.is_empty() && self.writes.is_empty() && self.loads.is_empty());
        if is_busy { Some(0) } else { self.scan.map(|scan| scan.0) }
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
        if self.open.0.is_empty() {
            return Ok(());
        }
        let made = one_each(self.store.commit(&self.open.1)?, self.open.1.len())?;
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
        let ids = self.loads.iter().map(|load| load.1).take_while(|&id| seen.insert(id));
        let ids: Vec<_> = ids.take(MAX_LOADS).collect();
        if ids.is_empty() {
            return Ok(());
        }
        let rows = one_each(self.store.load(&ids)?, ids.len())?;
        for ((shard, id, caller), row) in self.loads.drain(..ids.len()).zip(rows) {
            let read = |contents| {
                let kind = self.hub.setup.durable_kind(id, rows::name(&contents).as_ref());
                let kind = kind.ok_or("its row is of a type that is not durable on this node")?;
                guarded(|| rows::decode(kind, &contents, self.hub.setup.engine))?
            };
            let image = row.contents.map_or(Ok(Image::default()), read);
            self.answers[shard]
                .push(StoreAnswer::Loaded(caller, image.map(|image| (row.owner, image))));
        }
        Ok(())
    }

    fn scan(&mut self) -> Result<(), StoreError> {
        let now = self.hub.clock.now();
        let Some((due, after)) = self.scan.filter(|scan| scan.0 <= now) else { return Ok(()) };
        // Each page causes loads, so it waits for those that are ahead of it, up to a period.
        if self.loads.len() > MAX_LOADS && now < due + SCAN_NS {
            return Ok(());
        }
        let page =
            self.store.due(after, self.hub.read_clocks().1.saturating_add(HORIZON), MAX_LOADS)?;
        let more = page.last().copied().filter(|_| page.len() >= MAX_LOADS);
        self.scan = Some((now + if more.is_some() { NEXT_PAGE_NS } else { SCAN_NS }, more));
        for (_, id) in
            page.into_iter().filter(|&(_, id)| self.hub.setup.durable_kind(id, None).is_some())
        {
            self.answers[self.hub.home(id.get())].push(StoreAnswer::Due(id));
        }
        Ok(())
    }
}

fn ids_for(count: usize) -> HashSet<ActorId, FixedState> {
    HashSet::with_capacity_and_hasher(count, FixedState::default())
}

fn one_each<T>(answers: Vec<T>, asked: usize) -> Result<Vec<T>, StoreError> {
    let count = answers.len();
    let wrong = || StoreError::new(format_args!("the store gave {count} answers for {asked} rows"));
    (count == asked).then_some(answers).ok_or_else(wrong)
}
