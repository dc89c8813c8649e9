//! Recognising, making and looking after a store's file.

use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE as NO_CHECKPOINT_ON_CLOSE;
use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior::Immediate};
use sha2::{Digest, Sha256};
use std::io;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

pub type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

const APPLICATION_ID: i32 = i32::from_be_bytes(*b"WAYP");
const FORMAT: i32 = 1;
/// How long it waits for another process's transaction.
const PATIENCE: Duration = Duration::from_secs(10);
const NOT_A_STORE: &str = "this file is not a Waypost store, and has been left as it is";

const TABLES: &str = "
CREATE TABLE waypost_store (identity INTEGER NOT NULL) STRICT;
CREATE TABLE waypost_actors (
    id INTEGER PRIMARY KEY,
    owner INTEGER NOT NULL,
    sequence INTEGER NOT NULL,
    wake_at INTEGER,
    version INTEGER,
    kind TEXT,
    timers BLOB,
    state BLOB
) STRICT;
CREATE INDEX waypost_wake ON waypost_actors (wake_at) WHERE wake_at IS NOT NULL;";

/// Also gives the identity that is stored in it.
pub fn open(path: &Path) -> Outcome<(Connection, i64)> {
    inspect(path)?;
    let mut connection = Connection::open(path)?;
    connection.busy_timeout(PATIENCE)?;
    // A newer format may show only in the log, which a refusal must not move into the file.
    connection.set_db_config(NO_CHECKPOINT_ON_CLOSE, true)?;
    // On macOS only `fullfsync` reaches the disk.
    connection.execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")?;
    if header(&connection)? == (0, 0) {
        create(&mut connection)?;
    }
    check(header(&connection)?)?;
    let identity =
        connection.query_row("SELECT identity FROM waypost_store", (), |it| it.get(0))?;
    use_log(&connection)?;
    connection.set_db_config(NO_CHECKPOINT_ON_CLOSE, false)?;
    Ok((connection, identity))
}

/// Reads the header of a file that may be another program's. An ordinary connection would make or replay
/// a journal, and closing a `File` would drop the locks of this process's other connections.
fn inspect(path: &Path) -> Outcome<()> {
    match path.metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            let has_folder = path.parent().is_some_and(Path::is_dir);
            return if has_folder { Ok(()) } else { Err("its folder does not exist".into()) };
        }
        Err(error) => return Err(error.into()),
        Ok(found) if !found.is_file() => {
            return Err("this is not a Waypost store, nor any regular file".into());
        }
        Ok(found) if found.len() == 0 => return Ok(()),
        Ok(_) => {}
    }
    let bytes = path.as_os_str().as_encoded_bytes();
    let escaped: String = bytes.iter().map(|byte| format!("%{byte:02x}")).collect();
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    let reader = Connection::open_with_flags(format!("file:{escaped}?immutable=1"), flags)?;
    // Accepts a file that is shorter than its header says, as it is in the middle of a checkpoint.
    match reader.execute_batch("PRAGMA writable_schema = ON").and_then(|()| header(&reader)) {
        Err(error) if error.sqlite_error_code() == Some(ErrorCode::NotADatabase) => {
            Err(NOT_A_STORE.into())
        }
        found => check(found?),
    }
}

fn header(connection: &Connection) -> rusqlite::Result<(i32, i32)> {
    let read = |name| connection.pragma_query_value(None, name, |row| row.get(0));
    // In this order, a store that another process makes in between has its format.
    let application = read("application_id")?;
    Ok((application, if application == 0 { 0 } else { read("user_version")? }))
}

fn check(header: (i32, i32)) -> Outcome<()> {
    match header {
        (APPLICATION_ID, FORMAT) => Ok(()),
        (APPLICATION_ID, format) if format > FORMAT => {
            Err(format!("it has the newer format {format}, and this build reads {FORMAT}").into())
        }
        _ => Err(NOT_A_STORE.into()),
    }
}

/// It comes before the log is turned on, so that `inspect` finds the header in the file itself.
fn create(connection: &mut Connection) -> Outcome<()> {
    let transaction = connection.transaction_with_behavior(Immediate)?;
    let count = "SELECT count(*) FROM sqlite_schema";
    if transaction.query_row(count, (), |row| row.get::<_, i64>(0))? > 0 {
        return Ok(());
    }
    transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
    transaction.pragma_update(None, "user_version", FORMAT)?;
    transaction.execute_batch(TABLES)?;
    let identity = getrandom::u64()?.cast_signed();
    transaction.execute("INSERT INTO waypost_store VALUES (?1)", [identity])?;
    Ok(transaction.commit()?)
}

fn use_log(connection: &Connection) -> Outcome<()> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match connection.query_row("PRAGMA journal_mode = WAL", (), |row| row.get::<_, String>(0)) {
            Ok(mode) if mode == "wal" => break,
            Ok(_) => return Err("its file system cannot hold a write-ahead log".into()),
            // SQLite does not wait for this lock by itself.
            Err(error)
                if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                    && Instant::now() < deadline =>
            {
                std::thread::sleep(Duration::from_millis(2));
            }
            Err(error) => return Err(error.into()),
        }
    }
    // The log would otherwise keep the size of the largest commit.
    Ok(connection.pragma_update(None, "journal_size_limit", 64 << 20)?)
}

/// SQLite has one text for a quota, a limit on a file's size and a broken disk. Call this before anything
/// else can fail, since it takes the cause from where `sqlite3_system_errno` does.
pub fn explain(error: rusqlite::Error) -> String {
    let system = io::Error::last_os_error();
    match (error.sqlite_error_code(), system.raw_os_error()) {
        (Some(ErrorCode::SystemIoFailure), Some(1..)) => format!("{error}: {system}"),
        _ => error.to_string(),
    }
}

/// After a failure, lets the next commit reuse the log's space, which may be all that a full disk has.
pub fn make_room(connection: &Connection) {
    connection.query_row("PRAGMA wal_checkpoint(PASSIVE)", (), |_| Ok(())).ok();
}

/// What tells a file from a copy of it, as far as the system says.
pub struct FileMark {
    inode: u64,
    birth: Duration,
}

impl FileMark {
    pub fn of(path: &Path) -> io::Result<Self> {
        let found = path.metadata()?;
        #[cfg(unix)]
        let inode = std::os::unix::fs::MetadataExt::ino(&found);
        #[cfg(not(unix))]
        let inode = 0;
        let birth =
            found.created().ok().and_then(|it| it.duration_since(SystemTime::UNIX_EPOCH).ok());
        Ok(Self { inode, birth: birth.unwrap_or_default() })
    }

    pub fn mixed_with(&self, identity: i64) -> u64 {
        let digest = Sha256::new()
            .chain_update(identity.to_le_bytes())
            .chain_update(self.inode.to_le_bytes())
            .chain_update(self.birth.as_nanos().to_le_bytes())
            .finalize();
        u64::from_le_bytes(*digest.first_chunk().expect("it has 32 bytes"))
    }

    /// SQLite would go on writing to a file that no restart can find.
    pub fn check(&self, path: &Path) -> Outcome<()> {
        match Self::of(path) {
            Ok(now) if now.inode == self.inode => Ok(()),
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error.into()),
            _ => Err("its file has been removed or replaced while it was open".into()),
        }
    }
}
