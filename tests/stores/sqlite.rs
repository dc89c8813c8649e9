//! SQLite: the shared tests, and what becomes of its files.

use crate::engine::{add, builder, start};
use crate::rows::*;
use rusqlite::Connection;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use tempfile::TempDir;
use waypost::StartError;
use waypost::durable::{Sqlite, Store, StoreError};

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self) -> PathBuf {
        self.0.path().join("the store?%41#.db")
    }

    fn sql(&self, statements: &str) -> Connection {
        let connection = Connection::open(self.path()).unwrap();
        connection.execute_batch(statements).unwrap();
        connection
    }

    fn files(&self) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
        let paths = fs::read_dir(&self.0).unwrap().map(|entry| entry.unwrap().path());
        paths.map(|path| (path.clone(), fs::read(path).ok())).collect()
    }

    /// As a crash would leave them.
    fn copy(&self) -> Self {
        let copy = Self::new();
        for (path, bytes) in self.files() {
            fs::write(copy.0.path().join(path.file_name().unwrap()), bytes.unwrap()).unwrap();
        }
        copy
    }

    #[track_caller]
    fn assert_refused_and_left_alone(&self, reason: &str) {
        let before = self.files();
        assert_says(self.refusal(), reason);
        assert_says(self.refusal(), self.path().to_str().unwrap());
        assert!(self.files() == before, "{:?}", self.files().keys());
    }
}

impl Site for Folder {
    type Store = Sqlite;

    fn try_open(&self) -> Result<Sqlite, StoreError> {
        Sqlite::open(self.path())
    }
}

crate::shared_tests!(Folder::new());

#[test]
fn the_fixture_of_format_1_opens() {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/sqlite-1.db");
    if writes_fixtures() && !fixture.exists() {
        fill_fixture(&Sqlite::open(&fixture).unwrap());
    }
    let folder = Folder::new();
    fs::copy(fixture, folder.path()).unwrap();
    check_fixture(&folder.open());
}

#[test]
fn what_is_not_a_store_is_refused_by_name_and_left_alone() {
    let noise: Vec<_> = std::iter::repeat_with(|| fastrand::u8(..)).take(9000).collect();
    for bytes in [&noise[..], b"\n", b"some notes", b"SQLite format 3\0"] {
        let folder = Folder::new();
        fs::write(folder.path(), bytes).unwrap();
        folder.assert_refused_and_left_alone("not a Waypost store");
    }
    for statements in [
        "CREATE TABLE notes (text)",
        "PRAGMA journal_mode = WAL; CREATE TABLE notes (text)",
        "PRAGMA application_id = 7; PRAGMA user_version = 1",
    ] {
        let folder = Folder::new();
        let program = folder.sql(statements);
        folder.copy().assert_refused_and_left_alone("not a Waypost store");
        drop(program);
        folder.assert_refused_and_left_alone("not a Waypost store");
    }
    let folder = Folder::new();
    fs::create_dir(folder.path()).unwrap();
    folder.assert_refused_and_left_alone("not a Waypost store");
    assert_says(Sqlite::open(folder.path().join("a/b")).unwrap_err(), "folder does not exist");
    Sqlite::open("").unwrap_err();
}

#[test]
fn a_newer_format_is_refused_and_left_alone() {
    let folder = Folder::new();
    drop(folder.open());
    let newer = folder.sql("PRAGMA user_version = 2");
    // Here only the log has the new number. Its index, `-shm`, holds no data.
    let crashed = folder.copy();
    let data = || crashed.files().into_iter().filter(|it| it.0.extension().unwrap() != "db-shm");
    let before: Vec<_> = data().collect();
    assert_says(crashed.refusal(), "newer format 2");
    assert!(data().eq(before));
    drop(newer);
    folder.assert_refused_and_left_alone("newer format 2");
}

#[test]
fn an_empty_file_becomes_a_store_that_survives_with_its_log() {
    let folder = Folder::new();
    fs::write(folder.path(), b"").unwrap();
    let store = folder.open();
    fill_fixture(&store);
    assert_eq!(folder.files().len(), 3);
    check_fixture(&folder.copy().open());
}

#[test]
fn a_crash_in_a_checkpoint_is_no_reason_for_a_refusal() {
    let folder = Folder::new();
    let store = folder.open();
    fill_fixture(&store);
    load(&store, 100..3000);
    let crashed = folder.copy();
    drop(store);
    // The first page has been moved, and names pages that have not.
    let mut bytes = fs::read(crashed.path()).unwrap();
    bytes[..4096].copy_from_slice(&fs::read(folder.path()).unwrap()[..4096]);
    fs::write(crashed.path(), bytes).unwrap();
    check_fixture(&crashed.open());
}

#[test]
fn a_copy_has_another_identity_and_a_renamed_file_the_same() {
    let folder = Folder::new();
    let (identity, renamed) = (folder.open().identity(), folder.0.path().join("renamed"));
    assert_ne!(folder.copy().open().identity(), identity);
    fs::rename(folder.path(), &renamed).unwrap();
    assert_eq!(Sqlite::open(renamed).unwrap().identity(), identity);
    assert_ne!(folder.open().identity(), identity);
}

#[test]
fn a_commit_to_a_removed_file_fails() {
    let folder = Folder::new();
    let store = folder.open();
    load(&store, [1]);
    fs::remove_file(folder.path()).unwrap();
    assert_says(store.commit(&[write(1, 1, 1, None)]).unwrap_err(), "removed or replaced");
}

#[test]
fn processes_may_create_one_store_at_once_and_a_path_is_only_a_path() {
    const CHILD: &str = "WAYPOST_TEST_STORE_CHILD";
    let names = [":memory:", "file:store?mode=memory", "plain"];
    if std::env::var_os(CHILD).is_some() {
        std::io::read_to_string(std::io::stdin()).unwrap();
        return names.iter().for_each(|name| drop(load(&Sqlite::open(name).unwrap(), [1])));
    }
    let folder = Folder::new();
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.arg("processes_may_create_one_store").env(CHILD, "1").current_dir(&folder.0);
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut children = [(); 6].map(|()| command.spawn().unwrap());
    children.iter_mut().for_each(|child| child.stdin = None);
    for ended in children.map(|child| child.wait_with_output().unwrap()) {
        assert!(ended.status.success(), "{}", String::from_utf8_lossy(&ended.stdout));
    }
    for path in names.map(|name| folder.0.path().join(name)) {
        assert_eq!(load(&Sqlite::open(path).unwrap(), [1])[0].owner, 7);
    }
}

#[test]
fn a_backup_of_an_open_store_is_a_store() {
    let (folder, backup) = (Folder::new(), Folder::new());
    let store = folder.open();
    fill_fixture(&store);
    folder.sql(&format!("VACUUM INTO '{}'", backup.path().display()));
    check_fixture(&backup.open());
}

const STORE_OF_CHILD: &str = "WAYPOST_TEST_STORE";

/// Runs one test of this program again, after `script`, which has the folder as `$FOLDER`.
fn child(shell: &[&str], script: &str, test: &str, folder: &Folder) -> Command {
    let mut command = Command::new(shell[0]);
    command.args(&shell[1..]).arg("-c").arg(format!(r#"{script} && exec "$0" "$@""#));
    command.arg(std::env::current_exe().unwrap()).args([test, "--include-ignored"]);
    command.env(STORE_OF_CHILD, folder.path()).env("FOLDER", folder.0.path());
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    command
}

fn assert_passes(mut child: Command) {
    let ended = child.output().unwrap();
    let said = String::from_utf8_lossy(&[ended.stdout, ended.stderr].concat()).into_owned();
    assert_says(said, "ok. 1 passed");
}

#[test]
fn another_process_is_refused_by_any_path_until_it_is_killed() {
    if let Some(path) = std::env::var_os(STORE_OF_CHILD) {
        let engine = start(Sqlite::open(path).unwrap());
        add(&engine, 1, 7).wait().unwrap();
        return drop(std::io::read_to_string(std::io::stdin()));
    }
    let (folder, elsewhere) = (Folder::new(), Folder::new());
    let mut other = child(&["sh"], "true", "another_process_is_refused", &folder).spawn().unwrap();
    let (store, written) = (folder.open(), "SELECT count(state) FROM waypost_actors");
    wait_until(|| folder.sql("").query_row(written, (), |row| row.get(0)) == Ok(1));
    std::os::unix::fs::symlink(folder.path(), elsewhere.path()).unwrap();
    assert!(matches!(builder(elsewhere.open()).start(), Err(StartError::StoreInUse)));
    other.kill().and_then(|()| other.wait()).unwrap();
    assert_eq!(add(&start(store), 1, 0).wait(), Ok(7));
}

#[test]
fn a_reservation_ends_with_its_file() {
    let folder = Folder::new();
    let mut reservation = folder.open().reserve(1).unwrap().unwrap();
    fs::remove_file(folder.path().with_extension("db-lock")).unwrap();
    assert!(!reservation.holds());
}

#[test]
fn a_limit_on_the_size_of_files_is_named() {
    let Some(path) = std::env::var_os(STORE_OF_CHILD) else {
        let script = "trap '' XFSZ && ulimit -f 400";
        return assert_passes(child(&["sh"], script, "a_limit_on_the_size", &Folder::new()));
    };
    let store = Sqlite::open(path).unwrap();
    load(&store, [1]);
    let error = store.commit(&[write(1, 1, 1, contents(&[7; 1 << 20]))]).unwrap_err();
    assert_says(error, "File too large");
    assert_eq!(store.commit(&[write(1, 1, 1, contents(b"small"))]), Ok(vec![true]));
}

#[test]
#[ignore = "needs `unshare`, and the right to make a user namespace"]
fn a_disk_that_is_really_full_pauses_an_engine_until_there_is_room() {
    let Some(path) = std::env::var_os(STORE_OF_CHILD).map(PathBuf::from) else {
        let (shell, mount) =
            (["unshare", "-rm", "sh"], r#"mount -t tmpfs -o size=16m none "$FOLDER""#);
        return assert_passes(child(&shell, mount, "a_disk_that_is_really_full", &Folder::new()));
    };
    let (engine, filler) = (start(Sqlite::open(&path).unwrap()), path.with_file_name("filler"));
    assert_eq!(add(&engine, 0, 1).wait(), Ok(1));
    fs::write(&filler, vec![1; 16 << 20]).unwrap_err();
    let calls: Vec<_> = (1..2000).map(|id| add(&engine, id, id)).collect();
    let health = || engine.snapshot().wait().unwrap().health();
    wait_until(|| health().is_err_and(|cause| cause.ends_with("disk is full")));
    assert_eq!(add(&engine, 0, 0).wait(), Ok(1));
    fs::remove_file(filler).unwrap();
    assert!(calls.into_iter().map(|call| call.wait().unwrap()).eq(1..2000));
    engine.shutdown().unwrap();
    let engine = start(Sqlite::open(&path).unwrap());
    let reads: Vec<_> = (1..2000).map(|id| add(&engine, id, 0)).collect();
    assert!(reads.into_iter().map(|read| read.wait().unwrap()).eq(1..2000));
}
