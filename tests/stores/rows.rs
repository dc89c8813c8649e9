//! What the tests of every store share.

use std::time::{Duration, Instant};
use waypost::ActorId;
use waypost::durable::{Contents, Row, RowWrite, Store, StoreError};

/// Where one store is kept.
pub trait Site: Sync {
    type Store: Store + std::fmt::Debug;

    fn try_open(&self) -> Result<Self::Store, StoreError>;

    fn open(&self) -> Self::Store {
        self.try_open().unwrap()
    }

    fn refusal(&self) -> String {
        self.try_open().unwrap_err().to_string()
    }
}

pub fn contents(state: &[u8]) -> Option<Contents> {
    let (state, timers) = (state.into(), Vec::new());
    Some(Contents { kind: "wallet".into(), version: 1, state, timers, wake_at: None })
}

pub fn waking(at: i64) -> Option<Contents> {
    Some(Contents { timers: vec![1], wake_at: Some(at), ..contents(b"")? })
}

pub fn write(id: u64, owner: u64, sequence: u64, contents: Option<Contents>) -> RowWrite {
    RowWrite { id: id.into(), owner, sequence, contents }
}

pub fn load(store: &impl Store, ids: impl IntoIterator<Item = u64>) -> Vec<Row> {
    store.load(&ids.into_iter().map(ActorId::new).collect::<Vec<_>>()).unwrap()
}

#[track_caller]
pub fn wait_until(mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < deadline, "it never came to hold");
        std::thread::sleep(Duration::from_millis(5));
    }
}

#[track_caller]
pub fn assert_says(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{text:?} lacks {part:?}");
}

/// Whether this run should write the fixtures before it reads them.
pub fn writes_fixtures() -> bool {
    std::env::var_os("WRITE_FIXTURES").is_some()
}

/// A state, a state with a timer, a deleted actor, and one that was only loaded.
fn fixture_rows() -> [(u64, Option<Contents>); 4] {
    let timed = waking(1_800_000_000_000_000).map(|it| Contents { state: vec![0, 255], ..it });
    [(1, contents(b"coins")), (u64::MAX, timed), (1 << 63, None), (0, None)]
}

pub fn fill_fixture(store: &impl Store) {
    load(store, fixture_rows().map(|row| row.0));
    let writes = fixture_rows().map(|(id, contents)| write(id, 1, 5, contents));
    assert_eq!(store.commit(&writes[..3]).unwrap(), [true; 3]);
}

pub fn check_fixture(store: &impl Store) {
    assert_eq!(store.due(None, i64::MAX, 9).unwrap(), [(1_800_000_000_000_000, u64::MAX.into())]);
    assert_eq!(store.commit(&[write(1, 1, 4, None), write(0, 1, 1, None)]).unwrap(), [false, true]);
    let expected = fixture_rows().map(|(_, contents)| Row { owner: 2, contents });
    assert_eq!(load(store, fixture_rows().map(|row| row.0)), expected);
}
