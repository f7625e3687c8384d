"""Opening the store: one alerter at a time, and only a format that this version knows."""

import fcntl
import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from forewarn_common.config.settings import Config
from forewarn_common.problems import BadValueError, InputError, Problem, describe_error
from forewarn_common.slurm.jobs import Job

FILE_NAME = "forewarn.db"
BUSY_TIMEOUT = 60.0
GARBLED_SCHEMA = "its list of tables is malformed"

# Script N turns format N into format N + 1. The format's number is SQLite's user_version.
_MIGRATIONS = (
    """
    CREATE TABLE alerts (
        rule TEXT NOT NULL,
        labels TEXT NOT NULL,
        state TEXT NOT NULL,
        PRIMARY KEY (rule, labels)
    );
    CREATE TABLE ledgers (
        receiver TEXT PRIMARY KEY,
        state TEXT NOT NULL
    );
    CREATE TABLE frames (
        metric TEXT NOT NULL,
        origin TEXT NOT NULL,
        time REAL NOT NULL,
        stands_until REAL NOT NULL,
        series BLOB NOT NULL,
        samples BLOB NOT NULL,
        PRIMARY KEY (metric, origin, time)
    );
    CREATE TABLE jobs (
        cluster TEXT NOT NULL,
        job_id INTEGER NOT NULL,
        submit INTEGER NOT NULL,
        state TEXT NOT NULL,
        user TEXT NOT NULL,
        account TEXT NOT NULL,
        partition TEXT NOT NULL,
        qos TEXT NOT NULL,
        name TEXT NOT NULL,
        array_job_id INTEGER,
        array_tasks TEXT NOT NULL,
        reason TEXT NOT NULL,
        eligible INTEGER,
        start INTEGER,
        end INTEGER,
        time_limit REAL,
        cpus INTEGER,
        memory_bytes INTEGER,
        node_count INTEGER,
        gpus INTEGER NOT NULL,
        nodes TEXT NOT NULL,
        exit_code INTEGER,
        signal INTEGER,
        cpu_seconds REAL,
        max_rss_bytes INTEGER,
        requested_cpus INTEGER,
        requested_memory_bytes INTEGER,
        requested_nodes INTEGER,
        step_rss_bytes INTEGER,
        executables TEXT NOT NULL,
        certainty INTEGER NOT NULL,
        PRIMARY KEY (cluster, job_id, submit)
    );
    CREATE INDEX jobs_by_end ON jobs (cluster, end, job_id, submit);
    CREATE INDEX jobs_by_user ON jobs (cluster, user, end, job_id, submit);
    CREATE INDEX jobs_by_task ON jobs (cluster, array_job_id, array_tasks, submit) WHERE array_job_id IS NOT NULL;
    CREATE INDEX jobs_running ON jobs (cluster, job_id) WHERE end IS NULL AND start IS NOT NULL;
    CREATE TABLE job_usage (
        cluster TEXT NOT NULL,
        job_id INTEGER NOT NULL,
        submit INTEGER NOT NULL,
        time INTEGER NOT NULL,
        cpu_efficiency REAL,
        memory_efficiency REAL,
        io_wait REAL,
        swapping REAL,
        network_share REAL,
        PRIMARY KEY (cluster, job_id, submit, time)
    ) WITHOUT ROWID;
    CREATE TABLE job_summaries (
        cluster TEXT NOT NULL,
        job_id INTEGER NOT NULL,
        submit INTEGER NOT NULL,
        kept_at INTEGER NOT NULL,
        summary BLOB NOT NULL,
        PRIMARY KEY (cluster, job_id, submit)
    );
    CREATE TABLE job_signatures (
        cluster TEXT NOT NULL,
        job_id INTEGER NOT NULL,
        submit INTEGER NOT NULL,
        signature TEXT NOT NULL,
        PRIMARY KEY (cluster, job_id, submit)
    );
    CREATE TABLE job_samples (
        cluster TEXT NOT NULL,
        job_id INTEGER NOT NULL,
        submit INTEGER NOT NULL,
        samples BLOB NOT NULL,
        PRIMARY KEY (cluster, job_id, submit)
    );
    CREATE TABLE node_samples (
        cluster TEXT NOT NULL,
        time REAL NOT NULL,
        samples BLOB NOT NULL,
        PRIMARY KEY (cluster, time)
    );
    CREATE TABLE job_risks (
        cluster TEXT NOT NULL,
        job_id INTEGER NOT NULL,
        submit INTEGER NOT NULL,
        at_submit REAL,
        at_start REAL,
        PRIMARY KEY (cluster, job_id, submit)
    ) WITHOUT ROWID;
    CREATE TRIGGER job_is_gone AFTER DELETE ON jobs BEGIN
        DELETE FROM job_usage WHERE cluster = old.cluster AND job_id = old.job_id AND submit = old.submit;
        DELETE FROM job_signatures WHERE cluster = old.cluster AND job_id = old.job_id AND submit = old.submit;
        DELETE FROM job_samples WHERE cluster = old.cluster AND job_id = old.job_id AND submit = old.submit;
        DELETE FROM job_risks WHERE cluster = old.cluster AND job_id = old.job_id AND submit = old.submit;
    END;
    CREATE TABLE imported_clusters (
        name TEXT PRIMARY KEY,
        stored_as TEXT NOT NULL
    );
    CREATE TABLE node_states (
        cluster TEXT NOT NULL,
        node TEXT NOT NULL,
        time REAL NOT NULL,
        state TEXT NOT NULL,
        flags TEXT NOT NULL,
        reason TEXT NOT NULL,
        PRIMARY KEY (cluster, node, time)
    );
    CREATE TABLE feeds (
        exporter TEXT PRIMARY KEY,
        cursor REAL NOT NULL,
        complete_until REAL NOT NULL
    );
    CREATE TABLE gaps (
        exporter TEXT NOT NULL,
        start REAL NOT NULL,
        end REAL NOT NULL,
        lost_because TEXT
    );
    """,
    """
    ALTER TABLE jobs ADD COLUMN total_rss_bytes INTEGER;
    ALTER TABLE jobs ADD COLUMN rss_bytes_per_cpu INTEGER;
    ALTER TABLE jobs ADD COLUMN most_steps INTEGER;
    ALTER TABLE jobs ADD COLUMN most_tasks INTEGER;
    ALTER TABLE jobs ADD COLUMN failed_steps INTEGER;
    ALTER TABLE jobs ADD COLUMN elapsed INTEGER;
    ALTER TABLE jobs ADD COLUMN suspended INTEGER;
    ALTER TABLE jobs ADD COLUMN het_job_id INTEGER;
    ALTER TABLE jobs ADD COLUMN het_job_offset INTEGER;
    ALTER TABLE jobs ADD COLUMN clocks_back_at INTEGER;
    CREATE INDEX jobs_by_component ON jobs (cluster, het_job_id) WHERE het_job_id IS NOT NULL;
    CREATE INDEX jobs_in_doubt ON jobs (clocks_back_at) WHERE clocks_back_at IS NOT NULL;
    """,
)
FORMAT_VERSION = len(_MIGRATIONS)
_PLAUSIBLE_FORMATS = range(1_000_000)


def store_path(given: Path | None, config: Config) -> Path:
    return given or config.alerter.data_dir / FILE_NAME


@contextmanager
def open_database(folder: Path) -> Iterator[sqlite3.Connection]:
    """Open or create the store, or raise BadValueError."""
    path = folder / FILE_NAME
    with locked(folder), ExitStack() as stack:
        with refusing(folder):
            path.touch(mode=0o600)
            database = stack.enter_context(closing(sqlite3.connect(path, check_same_thread=False)))
            migrate(database, path)
        yield database


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Have the data folder to this process, or raise BadValueError."""
    with ExitStack() as stack:
        with refusing(folder):
            # Alerts and series name users and their jobs.
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = stack.enter_context((folder / "lock").open("a"))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield


@contextmanager
def refusing(folder: Path) -> Iterator[None]:
    """Turn a failure to open the store into a BadValueError."""
    try:
        yield
    except BlockingIOError:
        cause = f"another forewarn is using {folder}"
        raise BadValueError(cause, "stop it, or give this one its own `alerter.data_dir`") from None
    except OSError as error:
        cause = f"cannot write to {folder}: {error.strerror}"
        raise BadValueError(cause, "set `alerter.data_dir` to a folder that this account may write") from None
    except sqlite3.Error as error:
        fix = "check the disk, and that this account may write the file"
        raise BadValueError(f"cannot open {folder / FILE_NAME}: {error}", fix) from None


@contextmanager
def read_database(path: Path, fix: str = "") -> Iterator[sqlite3.Connection]:
    """Open a store to read it, even while an alerter writes to it. Raises InputError."""
    try:
        # Closing the file drops every lock that this process has on it. Another would then delete the alerter's -wal.
        if not (path.is_file() and os.access(path, os.R_OK)):
            path.open("rb").close()  # SQLite's own message would not say why.
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as database:
            if _checked_version(database, path) < FORMAT_VERSION:
                _show_as_migrated(database)
            yield database
    except (OSError, sqlite3.Error) as error:
        fix = fix or f"name the alerter's {FILE_NAME} with --db, or its config with --config"
        raise InputError(Problem(str(path), None, f"cannot be read as a store: {describe_error(error)}", fix)) from None
    except BadValueError as error:
        raise InputError(Problem(str(path), None, error.cause, error.fix)) from None


def _show_as_migrated(database: sqlite3.Connection) -> None:
    """A reader must not change the file. A view of its own gives the columns that are still to come as unknown."""
    if stored := [name for _, name, *_ in database.execute("PRAGMA table_info(jobs)")]:
        columns = (name if name in stored else f"NULL AS {name}" for name in ("cluster", *Job._fields, "certainty"))
        database.execute(f"CREATE TEMP VIEW jobs AS SELECT {', '.join(columns)} FROM main.jobs")


@contextmanager
def write_database(path: Path) -> Iterator[sqlite3.Connection]:
    """Open or create a store to add to it, even while an alerter has it. Raises InputError."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        os.close(os.open(path, os.O_RDWR | os.O_CREAT, 0o600))
        with closing(sqlite3.connect(path.absolute(), timeout=BUSY_TIMEOUT)) as database:
            if not _checked_version(database, path) and database.execute("SELECT 1 FROM sqlite_master").fetchone():
                raise BadValueError("is another program's database", "name a store, or a new file, with --db")
            migrate(database, path)
            database.execute("PRAGMA synchronous = NORMAL")  # A power cut can cost the last writes, but not the file.
            yield database
    except (OSError, sqlite3.Error) as error:
        fix = "name a store, or a new file, with --db; this account must be able to write it, and the disk have room"
        cause = f"cannot be written as a store: {describe_error(error)}; nothing was added"
        raise InputError(Problem(str(path), None, cause, fix)) from None
    except BadValueError as error:
        raise InputError(Problem(str(path), None, error.cause, error.fix)) from None


def check_header(path: Path) -> None:
    """Refuse a newer format that SQLite cannot read. To this version it may only look damaged."""
    with path.open("rb") as file:
        header = file.read(64)
    if header.startswith(b"SQLite format 3\0"):
        _check_version(int.from_bytes(header[60:], signed=True), path)


def _checked_version(database: sqlite3.Connection, path: Path) -> int:
    (version,) = database.execute("PRAGMA user_version").fetchone()
    if version not in _PLAUSIBLE_FORMATS:
        raise sqlite3.DatabaseError("its header is malformed")
    _check_version(version, path)
    try:
        database.execute("SELECT 1 FROM sqlite_master").fetchone()
    except UnicodeDecodeError:  # From SQLite's own message, which quotes the garbled name.
        raise sqlite3.DatabaseError(GARBLED_SCHEMA) from None
    return int(version)


def _check_version(version: int, path: Path) -> None:
    if version > FORMAT_VERSION and version in _PLAUSIBLE_FORMATS:
        cause = f"{path} has format {version}, and this forewarn reads up to {FORMAT_VERSION}"
        raise BadValueError(cause, "upgrade forewarn, or set another `alerter.data_dir`")


def migrate(database: sqlite3.Connection, path: Path) -> None:
    version = _checked_version(database, path)
    database.execute("PRAGMA journal_mode = WAL")
    for number, script in enumerate(_MIGRATIONS[version:], start=version + 1):
        database.executescript(f"BEGIN; {script} PRAGMA user_version = {number}; COMMIT;")
