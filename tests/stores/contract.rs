//! All that the trait `Store` promises.

use crate::rows::*;
use std::collections::BTreeSet;
use std::sync::Barrier;
use waypost::ActorId;
use waypost::durable::{Contents, Row, RowWrite, Store};

/// A store may have one way for a single write, and another for several.
fn commit_both_ways(store: &impl Store, write: RowWrite) -> bool {
    let twin = RowWrite { id: (write.id.get() + 1).into(), ..write.clone() };
    let never_loaded = crate::rows::write(999, 1, 1, contents(b"stray"));
    let alone = store.commit(&[write]).unwrap();
    assert_eq!(store.commit(&[never_loaded, twin]).unwrap(), [false, alone[0]]);
    alone[0]
}

fn load_twins(store: &impl Store) -> Row {
    let rows = load(store, [1, 2]);
    assert_eq!(rows[0], rows[1]);
    rows[0].clone()
}

pub fn a_load_makes_a_row_and_each_later_one_takes_it_over(site: &impl Site) {
    let store = site.open();
    assert_eq!((load(&store, []), store.commit(&[]).unwrap()), (vec![], vec![]));
    assert_eq!(load(&store, [5]), [Row { owner: 1, contents: None }]);
    assert_eq!(store.commit(&[write(5, 1, 9, contents(b"five"))]).unwrap(), [true]);
    load(&store, [7, 5]);
    drop(store);
    let expected = [(2, None), (1, None), (3, contents(b"five"))];
    let store = site.open();
    assert_eq!(load(&store, [7, 9, 5]), expected.map(|(owner, contents)| Row { owner, contents }));
    assert_eq!(store.commit(&[write(5, 3, 1, None)]).unwrap(), [true], "its sequence starts anew");
}

pub fn an_old_owner_is_fenced_also_after_a_delete(site: &impl Site) {
    let (old, new) = (site.open(), site.open());
    load_twins(&old);
    assert!(commit_both_ways(&old, write(1, 1, 1, contents(b"old"))));
    assert_eq!(load_twins(&new), Row { owner: 2, contents: contents(b"old") });
    assert!(!commit_both_ways(&old, write(1, 1, 2, contents(b"late"))));
    assert!(!commit_both_ways(&old, write(1, 1, 3, None)));
    assert!(!commit_both_ways(&old, write(1, 3, 1, None)), "no load has given that owner");
    assert_eq!(load_twins(&new), Row { owner: 3, contents: contents(b"old") });
    assert!(commit_both_ways(&new, write(1, 3, 1, None)));
    assert!(!commit_both_ways(&old, write(1, 1, 4, contents(b"risen"))));
    assert_eq!(load_twins(&new), Row { owner: 4, contents: None });
    assert!(!commit_both_ways(&old, write(1, 1, 5, contents(b"risen"))));
}

pub fn a_repeat_is_made_and_a_lower_sequence_is_not(site: &impl Site) {
    let store = site.open();
    load_twins(&store);
    for _ in 0..2 {
        assert!(commit_both_ways(&store, write(1, 1, 3, contents(b"third"))));
    }
    assert!(!commit_both_ways(&store, write(1, 1, 2, contents(b"second"))));
    assert!(!commit_both_ways(&store, write(1, 1, 2, None)));
    assert_eq!(load_twins(&store).contents, contents(b"third"));
}

pub fn one_commit_answers_for_each_write_in_its_order(site: &impl Site) {
    let (store, mut ids) = (site.open(), Vec::from_iter(0..3000u64));
    fastrand::Rng::with_seed(1).shuffle(&mut ids);
    load(&store, ids.clone());
    load(&store, (0..3000).step_by(3));
    let state = |id: u64| contents(&id.to_le_bytes());
    let writes: Vec<_> = ids.iter().map(|&id| write(id, 1, 1, state(id))).collect();
    assert!(store.commit(&writes).unwrap().into_iter().eq(ids.iter().map(|id| id % 3 != 0)));
    let stored = load(&store, ids.clone()).into_iter().map(|row| row.contents);
    assert!(stored.eq(ids.iter().map(|&id| state(id).filter(|_| id % 3 != 0))));
}

pub fn every_bit_of_ids_and_contents_survives(site: &impl Site) {
    let store = site.open();
    let ids: Vec<_> = (0..64).map(|bit| 1 << bit).chain([0, u64::MAX, u64::MAX >> 1]).collect();
    let of = |id: u64| Contents {
        kind: format!("it's \"ü\" {id}").into(),
        version: (id >> 32) as u32,
        state: id.to_le_bytes()[..id as usize % 7].into(),
        timers: (0..=255).take(id as usize % 1000).collect(),
        wake_at: Some(id.cast_signed()),
    };
    for (owner, batch) in [(1, 1), (3, ids.len())] {
        load(&store, ids.clone());
        let writes: Vec<_> =
            ids.iter().map(|&id| write(id, owner, 1 << 40, Some(of(id)))).collect();
        writes.chunks(batch).for_each(|it| assert!(!store.commit(it).unwrap().contains(&false)));
        let stored = load(&store, ids.clone()).into_iter().map(|row| row.contents.unwrap());
        assert!(stored.eq(ids.iter().map(|&id| of(id))));
    }
}

pub fn pages_of_due_rows_leave_none_out(site: &impl Site) {
    let store = site.open();
    let around = |middle: u64| (0..10).map(move |step| middle.wrapping_add(step).wrapping_sub(5));
    let equal = around(0).chain(around(1 << 63)).map(|id| (7, id));
    let rows: Vec<_> = equal.chain([(i64::MIN, 50), (-1, 51), (8, 52), (i64::MAX, 53)]).collect();
    load(&store, rows.iter().map(|row| row.1).chain([99]));
    let writes: Vec<_> = rows.iter().map(|&(at, id)| write(id, 1, 1, waking(at))).collect();
    store.commit(&writes).unwrap();
    for until in [i64::MIN, 6, 7, i64::MAX] {
        let all = store.due(None, until, usize::MAX).unwrap();
        let due = rows.iter().filter(|row| row.0 <= until).map(|&(at, id)| (at, ActorId::new(id)));
        assert_eq!(BTreeSet::from_iter(all.clone()), due.clone().collect());
        assert!(all.len() == due.count() && all.is_sorted_by_key(|row| row.0));
        for limit in [1, 3, 20] {
            let mut after = None;
            for page in all.chunks(limit) {
                assert_eq!(store.due(after, until, limit).unwrap(), page);
                after = page.last().copied();
            }
            assert_eq!(store.due(after, until, limit).unwrap(), []);
        }
    }
    assert_eq!(store.due(Some((7, 0.into())), 6, 9).unwrap(), []);
    assert_eq!(store.due(None, 7, 0).unwrap(), []);
}

pub fn a_row_is_due_only_while_it_has_a_time(site: &impl Site) {
    let store = site.open();
    load(&store, 1..=4);
    store.commit(&[1, 2, 3, 4].map(|id| write(id, 1, 1, waking(10)))).unwrap();
    let later = [write(1, 1, 2, None), write(2, 1, 2, contents(b"")), write(3, 1, 2, waking(20))];
    store.commit(&later).unwrap();
    load(&store, [4]);
    assert_eq!(store.due(None, 20, 9).unwrap(), [(10, 4.into()), (20, 3.into())]);
}

pub fn a_row_of_64_mib_survives(site: &impl Site) {
    let (store, mut noise) = (site.open(), vec![0; 1 << 16]);
    fastrand::Rng::with_seed(1).fill(&mut noise);
    load(&store, [1, 2]);
    let writes = [write(1, 1, 1, contents(&noise.repeat(1024))), write(2, 1, 1, None)];
    assert_eq!(store.commit(&writes).unwrap(), [true; 2]);
    assert!(load(&store, [1])[0].contents == writes[0].contents);
}

fn at_once<T: Send>(count: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let (barrier, work) = (&Barrier::new(count), &work);
    std::thread::scope(|scope| {
        let start = |index| scope.spawn(move || (barrier.wait(), work(index)).1);
        let threads: Vec<_> = (0..count).map(start).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

pub fn many_may_create_one_store_at_once(site: &impl Site) {
    let found = at_once(6, |_| {
        let store = site.open();
        (store.identity(), load(&store, [1])[0].owner)
    });
    let identity = site.open().identity();
    assert_eq!(BTreeSet::from_iter(found), (1..=6).map(|owner| (identity, owner)).collect());
}

pub fn rivals_for_the_same_rows_neither_fail_nor_share_an_owner(site: &impl Site) {
    let owners = at_once(3, |rival| {
        let (store, mut random) = (site.open(), fastrand::Rng::with_seed(rival as u64));
        let (mut ids, mut owners) = (Vec::from_iter(0..300), Vec::new());
        for _ in 0..15 {
            random.shuffle(&mut ids);
            let owned = ids.iter().zip(load(&store, ids.clone())).map(|(&id, row)| (id, row.owner));
            let mut writes: Vec<_> =
                owned.map(|(id, owner)| write(id, owner, 1, waking(1))).collect();
            random.shuffle(&mut writes);
            store.commit(&writes).unwrap();
            owners.extend(writes.iter().map(|write| (write.id, write.owner)));
        }
        owners
    });
    assert_eq!(BTreeSet::from_iter(owners.concat()).len(), 3 * 15 * 300);
}

pub fn looking_for_a_row_makes_none(site: &impl Site) {
    let (store, ids) = (site.open(), [9, u64::MAX, 2, 5].map(ActorId::new));
    load(&site.open(), [5, u64::MAX]);
    for _ in 0..2 {
        assert_eq!(store.has_rows(&ids).unwrap(), [false, true, false, true]);
    }
    assert_eq!(load(&store, [5])[0].owner, 2);
}

pub fn one_cluster_at_a_time_may_reserve_it(site: &impl Site) {
    let (store, other) = (site.open(), site.open());
    let [first, mut second] = [&store, &other].map(|it| it.reserve(u64::MAX).unwrap().unwrap());
    drop(first);
    assert!(second.holds() && store.reserve(1).unwrap().is_none());
    drop(second);
    wait_until(|| store.reserve(u64::MAX - 1).unwrap().is_some());
    // All may lose one round, but no two may win it.
    wait_until(|| {
        let won = at_once(4, |rival| site.open().reserve(1 + rival as u64).unwrap());
        let winners = won.iter().flatten().count();
        assert!(winners <= 1);
        winners == 1
    });
}
