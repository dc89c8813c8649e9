//! Recognising and making a store's tables.

use tokio_postgres::{Client, GenericClient};

pub type Fault = Box<dyn std::error::Error + Send + Sync>;

const FORMAT: i32 = 1;
const CREATION_LOCK: i64 = i64::from_be_bytes(*b"waypost\0");

/// Room in each page lets a row be rewritten without a new entry in the index.
const TABLES: &str = "
CREATE TABLE waypost_store (format integer NOT NULL, identity bigint NOT NULL);
CREATE TABLE waypost_actors (
    id bigint PRIMARY KEY,
    owner bigint NOT NULL,
    sequence bigint NOT NULL,
    wake_at bigint,
    version bigint,
    kind text,
    timers bytea,
    state bytea
) WITH (fillfactor = 70);
CREATE INDEX waypost_wake ON waypost_actors (wake_at, id) WHERE wake_at IS NOT NULL";

/// Unlike `to_regclass`, it sees the tables that another session has made during this transaction.
const PRESENT: &str = "SELECT count(*) FROM pg_tables
    WHERE tablename IN ('waypost_store', 'waypost_actors') AND schemaname = ANY (current_schemas(false))";

/// `None` if the database has no store yet.
pub async fn identity(client: &impl GenericClient) -> Result<Option<u64>, Fault> {
    let foreign = "its tables waypost_store and waypost_actors are not a Waypost store's";
    match client.query_one(PRESENT, &[]).await?.try_get::<_, i64>(0)? {
        0 => return Ok(None),
        1 => return Err(foreign.into()),
        _ => {}
    }
    let rows = client.query("SELECT * FROM waypost_store", &[]).await?;
    let [row] = &rows[..] else { return Err(foreign.into()) };
    match (row.try_get("format"), row.try_get::<_, i64>("identity")) {
        (Ok(FORMAT), Ok(identity)) => Ok(Some(identity.cast_unsigned())),
        (Ok(format), _) if format > FORMAT => {
            Err(format!("it has the newer format {format}, and this build reads {FORMAT}").into())
        }
        _ => Err(foreign.into()),
    }
}

/// Gives the identity, which is another node's if that was first.
pub async fn create(client: &mut Client) -> Result<u64, Fault> {
    let transaction = client.transaction().await?;
    transaction.execute("SELECT pg_advisory_xact_lock($1)", &[&CREATION_LOCK]).await?;
    let identity = match identity(&transaction).await? {
        Some(identity) => identity,
        None => {
            let identity = getrandom::u64()?;
            transaction.batch_execute(TABLES).await?;
            let insert = "INSERT INTO waypost_store VALUES ($1, $2)";
            transaction.execute(insert, &[&FORMAT, &identity.cast_signed()]).await?;
            identity
        }
    };
    transaction.commit().await?;
    Ok(identity)
}
