//! The store's operations on rows. Each is one statement, and so one transaction and one round trip.
//!
//! All lock their rows in the order of their ids, so two nodes cannot deadlock.

use super::tables::Fault;
use crate::ActorId;
use crate::durable::{Contents, Row, RowWrite};
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Statement};

const FIND: &str = "SELECT ARRAY(SELECT id FROM waypost_actors WHERE id = ANY ($1) ORDER BY id)";
const LOAD: &str = "INSERT INTO waypost_actors AS a (id, owner, sequence)
    SELECT id, 1, 0 FROM unnest($1::bigint[]) AS id ORDER BY id
    ON CONFLICT (id) DO UPDATE SET owner = a.owner + 1, sequence = 0
    RETURNING id, owner, kind, version, state, timers, wake_at";
const WRITE_ONE: &str = "UPDATE waypost_actors
    SET sequence = $3, kind = $4, version = $5, state = $6, timers = $7, wake_at = $8
    WHERE id = $1 AND owner = $2 AND sequence <= $3";
/// It is planned each time, since a plan that was made for an empty table would read all of a full one.
const WRITE_MANY: &str = "WITH made AS (
    UPDATE waypost_actors AS a SET sequence = w.sequence, kind = w.kind, version = w.version,
        state = w.state, timers = w.timers, wake_at = w.wake_at
    FROM (SELECT unnest($1), unnest($2), unnest($3), unnest($4), unnest($5), unnest($6), unnest($7),
        unnest($8)) AS w (id, owner, sequence, kind, version, state, timers, wake_at)
    WHERE a.id = w.id AND a.owner = w.owner AND a.sequence <= w.sequence RETURNING a.id
) SELECT ARRAY(SELECT id FROM made)";
/// For rows of one type without timers. Half the arrays save the server a tenth of its time.
const WRITE_ALIKE: &str = "UPDATE waypost_actors AS a
    SET sequence = w.sequence, kind = $5, version = $6, state = w.state, timers = '', wake_at = NULL
    FROM (SELECT unnest($1), unnest($2), unnest($3), unnest($4)) AS w (id, owner, sequence, state)
    WHERE a.id = w.id AND a.owner = w.owner AND a.sequence <= w.sequence";
const DUE: &str = "SELECT wake_at, id FROM waypost_actors
    WHERE (wake_at, id) >= ($1, $2) AND wake_at <= $3 ORDER BY wake_at, id LIMIT $4";

pub struct Statements {
    pub client: Client,
    find: Statement,
    load: Statement,
    write_one: Statement,
    due: Statement,
}

impl Statements {
    pub async fn prepare(client: Client) -> Result<Self, Fault> {
        let (load, due) = (client.prepare(LOAD).await?, client.prepare(DUE).await?);
        let (find, write_one) = (client.prepare(FIND).await?, client.prepare(WRITE_ONE).await?);
        Ok(Self { find, load, due, write_one, client })
    }

    pub async fn has_rows(&self, ids: &[ActorId]) -> Result<Vec<bool>, Fault> {
        let keys: Vec<_> = ids.iter().copied().map(key).collect();
        let found: Vec<i64> = self.client.query_one(&self.find, &[&keys]).await?.try_get(0)?;
        Ok(keys.iter().map(|key| found.binary_search(key).is_ok()).collect())
    }

    pub async fn load(&self, ids: &[ActorId]) -> Result<Vec<Row>, Fault> {
        let keys: Vec<_> = ids.iter().copied().map(key).collect();
        let mut rows = self.client.query(&self.load, &[&keys]).await?;
        let id = |row: &tokio_postgres::Row| row.get::<_, i64>(0);
        rows.sort_by_key(id);
        let find = |key| rows.binary_search_by_key(key, id).map_err(|_| "a row was not loaded");
        keys.iter().map(|key| read_row(&rows[find(key)?])).collect()
    }

    pub async fn commit(&self, writes: &[RowWrite]) -> Result<Vec<bool>, Fault> {
        if let [write] = writes {
            return Ok(vec![self.write_one(write).await?]);
        }
        let mut sorted: Vec<_> = writes.iter().collect();
        sorted.sort_by_key(|write| key(write.id));
        let ids = list(sorted.iter().map(|it| key(it.id)));
        let owners = list(sorted.iter().map(|it| it.owner.cast_signed()));
        let sequences = list(sorted.iter().map(|it| it.sequence.cast_signed()));
        if let Some((first, states)) = alike(&sorted) {
            let columns: [(&(dyn ToSql + Sync), _); 6] = [
                (&ids, Type::INT8_ARRAY),
                (&owners, Type::INT8_ARRAY),
                (&sequences, Type::INT8_ARRAY),
                (&states, Type::BYTEA_ARRAY),
                (&&*first.kind, Type::TEXT),
                (&i64::from(first.version), Type::INT8),
            ];
            // Otherwise they are all repeated, to learn which were refused.
            if self.client.execute_typed(WRITE_ALIKE, &columns).await? == writes.len() as u64 {
                return Ok(vec![true; writes.len()]);
            }
        }
        let contents = || sorted.iter().map(|write| write.contents.as_ref());
        let columns: [(&(dyn ToSql + Sync), _); 8] = [
            (&ids, Type::INT8_ARRAY),
            (&owners, Type::INT8_ARRAY),
            (&sequences, Type::INT8_ARRAY),
            (&list(contents().map(|it| Some(&*it?.kind))), Type::TEXT_ARRAY),
            (&list(contents().map(|it| Some(i64::from(it?.version)))), Type::INT8_ARRAY),
            (&list(contents().map(|it| Some(&it?.state))), Type::BYTEA_ARRAY),
            (&list(contents().map(|it| Some(&it?.timers))), Type::BYTEA_ARRAY),
            (&list(contents().map(|it| it?.wake_at)), Type::INT8_ARRAY),
        ];
        let answer = self.client.query_typed(WRITE_MANY, &columns).await?;
        let mut made: Vec<i64> = answer.first().ok_or("a commit gave no answer")?.try_get(0)?;
        if made.len() == writes.len() {
            return Ok(vec![true; writes.len()]);
        }
        made.sort_unstable();
        Ok(writes.iter().map(|write| made.binary_search(&key(write.id)).is_ok()).collect())
    }

    async fn write_one(&self, write: &RowWrite) -> Result<bool, Fault> {
        let contents = write.contents.as_ref();
        let values: [&(dyn ToSql + Sync); 8] = [
            &key(write.id),
            &write.owner.cast_signed(),
            &write.sequence.cast_signed(),
            &contents.map(|it| &*it.kind),
            &contents.map(|it| i64::from(it.version)),
            &contents.map(|it| &it.state),
            &contents.map(|it| &it.timers),
            &contents.and_then(|it| it.wake_at),
        ];
        Ok(self.client.execute(&self.write_one, &values).await? == 1)
    }

    pub async fn due(
        &self,
        after: Option<(i64, ActorId)>,
        until: i64,
        limit: usize,
    ) -> Result<Vec<(i64, ActorId)>, Fault> {
        let (time, id) = match after.map(|(time, id)| (time, key(id))) {
            None => (i64::MIN, i64::MIN),
            Some((i64::MAX, i64::MAX)) => return Ok(Vec::new()),
            Some((time, i64::MAX)) => (time + 1, i64::MIN),
            Some((time, id)) => (time, id + 1),
        };
        let limit = i64::try_from(limit).unwrap_or(i64::MAX);
        let rows = self.client.query(&self.due, &[&time, &id, &until, &limit]).await?;
        let entry = |row: &tokio_postgres::Row| {
            Ok((row.try_get(0)?, ActorId::new(row.try_get::<_, i64>(1)?.cast_unsigned())))
        };
        rows.iter().map(entry).collect()
    }
}

fn key(id: ActorId) -> i64 {
    id.get().cast_signed()
}

/// The first row's contents and every row's state, if they differ in nothing else and have no timers.
fn alike<'a>(writes: &[&'a RowWrite]) -> Option<(&'a Contents, Vec<&'a [u8]>)> {
    let first = writes.first()?.contents.as_ref()?;
    let is_alike = |it: &&Contents| {
        (&it.kind, it.version, it.wake_at) == (&first.kind, first.version, None)
            && it.timers.is_empty()
    };
    let states = writes.iter().map(|it| Some(&it.contents.as_ref().filter(is_alike)?.state[..]));
    Some((first, states.collect::<Option<_>>()?))
}

fn list<T>(values: impl Iterator<Item = T>) -> Vec<T> {
    values.collect()
}

/// A spoilt column must fail one actor, when it is decoded, and not every load in its batch.
fn read_row(row: &tokio_postgres::Row) -> Result<Row, Fault> {
    let bytes = |column| row.try_get(column).unwrap_or_else(|_| vec![0xff]);
    let version = row.try_get::<_, i64>(3).ok().and_then(|it| it.try_into().ok());
    let wake_at = row.try_get(6)?;
    let contents = row.try_get::<_, Option<String>>(2)?.map(|kind| Contents {
        kind: kind.into(),
        version: version.unwrap_or(u32::MAX),
        state: bytes(4),
        timers: bytes(5),
        wake_at,
    });
    Ok(Row { owner: row.try_get::<_, i64>(1)?.cast_unsigned(), contents })
}
