"""The store's tables, and the migrations from each earlier format."""

import sqlite3
from contextlib import closing
from pathlib import Path

from forewarn_alerting.store.database import StoreError, may_be_damage
from forewarn_alerting.store.episodes import Episode
from forewarn_alerting.store.levels import Level
from forewarn_alerting.store.mail import Told
from forewarn_alerting.store.node_loads import NodeLoad
from forewarn_alerting.store.outage_merging import OUTAGES_IN_NODE_STATES
from forewarn_alerting.store.usage import USAGE
from forewarn_common.problems import BadValueError
from forewarn_common.slurm.events import KernelEvent
from forewarn_common.slurm.jobs import Job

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
    f"""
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
    ALTER TABLE jobs ADD COLUMN read_bytes INTEGER;
    ALTER TABLE jobs ADD COLUMN written_bytes INTEGER;
    ALTER TABLE jobs ADD COLUMN gpu_busy_seconds REAL;
    ALTER TABLE jobs ADD COLUMN gpu_memory_bytes INTEGER;
    ALTER TABLE jobs ADD COLUMN unix_group TEXT;
    ALTER TABLE jobs ADD COLUMN failed_node TEXT;
    ALTER TABLE jobs ADD COLUMN cancelled_by TEXT;
    ALTER TABLE jobs ADD COLUMN canceller TEXT;
    ALTER TABLE jobs ADD COLUMN folder TEXT;
    ALTER TABLE jobs ADD COLUMN command TEXT;
    ALTER TABLE jobs ADD COLUMN extension TEXT;
    ALTER TABLE jobs ADD COLUMN dependency TEXT;
    ALTER TABLE jobs ADD COLUMN blamed_at REAL;
    ALTER TABLE jobs ADD COLUMN chain_id INTEGER;
    ALTER TABLE job_usage ADD COLUMN io_stall REAL;
    ALTER TABLE job_usage ADD COLUMN memory_stall REAL;
    ALTER TABLE job_usage ADD COLUMN cpu_stall REAL;
    ALTER TABLE job_usage ADD COLUMN node_load REAL;
    ALTER TABLE job_usage ADD COLUMN node_free_memory REAL;
    ALTER TABLE feeds ADD COLUMN outages_until REAL;
    CREATE INDEX jobs_by_component ON jobs (cluster, het_job_id) WHERE het_job_id IS NOT NULL;
    CREATE INDEX jobs_in_doubt ON jobs (clocks_back_at) WHERE clocks_back_at IS NOT NULL;
    DROP INDEX jobs_by_user;
    CREATE INDEX jobs_by_user ON jobs (cluster, user, end, job_id, submit, start, state, blamed_at, chain_id);
    CREATE INDEX jobs_timed_out ON jobs (cluster, user, account, name, end) WHERE state = 'TIMEOUT';
    CREATE INDEX jobs_in_chains ON jobs (cluster, end) WHERE chain_id IS NOT NULL;
    CREATE INDEX jobs_by_node ON jobs (cluster, nodes, end, start, state, user);
    CREATE INDEX jobs_on_many_nodes ON jobs (cluster, end, start, state, user, nodes, job_id, submit)
        WHERE nodes GLOB '*[,[]*';
    CREATE INDEX jobs_failed ON jobs (cluster, end, nodes, job_id, state) WHERE state = 'FAILED';
    CREATE INDEX jobs_out_of_memory ON jobs (cluster, end, user, state) WHERE state = 'OUT_OF_MEMORY';
    CREATE INDEX jobs_hit ON jobs (cluster, end, job_id, submit)
        WHERE state = 'NODE_FAIL' OR state = 'BOOT_FAIL' OR blamed_at IS NOT NULL OR failed_node IS NOT NULL;
    CREATE INDEX jobs_by_length ON jobs (cluster, end - start) WHERE end - start > 86400;
    CREATE TABLE episodes (
        cluster TEXT NOT NULL,
        name TEXT NOT NULL,
        node TEXT NOT NULL,
        labels TEXT NOT NULL,
        starts_at REAL NOT NULL,
        fired_at REAL NOT NULL,
        ends_at REAL,
        summary TEXT NOT NULL,
        description TEXT NOT NULL,
        peak REAL,
        PRIMARY KEY (labels, fired_at)
    );
    CREATE INDEX episodes_by_end ON episodes (ends_at);
    CREATE INDEX episodes_by_node ON episodes (node, ends_at);
    CREATE INDEX episodes_by_cluster ON episodes (cluster, node);
    CREATE TABLE outages (
        cluster TEXT NOT NULL,
        node TEXT NOT NULL,
        start REAL NOT NULL,
        end REAL,
        state TEXT NOT NULL,
        reason TEXT NOT NULL,
        slurm_start REAL,
        slurm_end REAL,
        PRIMARY KEY (cluster, node, start, state, reason)
    );
    INSERT INTO outages {OUTAGES_IN_NODE_STATES};
    CREATE INDEX outages_by_node ON outages (node, end);
    CREATE INDEX outages_by_end ON outages (end);
    CREATE INDEX outages_by_start ON outages (cluster, start);
    CREATE INDEX node_states_by_time ON node_states (cluster, time);
    CREATE TABLE searches (
        cluster TEXT PRIMARY KEY,
        until REAL NOT NULL
    );
    ALTER TABLE frames ADD COLUMN present BLOB;
    CREATE TABLE frame_series (
        metric TEXT NOT NULL,
        origin TEXT NOT NULL,
        first INTEGER NOT NULL,
        labels BLOB NOT NULL,
        PRIMARY KEY (metric, origin, first)
    );
    CREATE TABLE levels (
        day INTEGER NOT NULL,
        cluster TEXT NOT NULL,
        kind TEXT NOT NULL,
        name TEXT NOT NULL,
        time REAL NOT NULL,
        value REAL NOT NULL,
        PRIMARY KEY (day, cluster, kind, name)
    );
    CREATE TABLE node_loads (
        time INTEGER NOT NULL,
        cluster TEXT NOT NULL,
        node TEXT NOT NULL,
        load REAL NOT NULL,
        free_memory_bytes INTEGER NOT NULL,
        PRIMARY KEY (time, cluster, node)
    ) WITHOUT ROWID;
    CREATE TABLE job_transitions (
        cluster TEXT NOT NULL,
        job_id INTEGER NOT NULL,
        submit INTEGER NOT NULL,
        time REAL NOT NULL,
        state TEXT NOT NULL,
        PRIMARY KEY (cluster, job_id, submit, time)
    ) WITHOUT ROWID;
    CREATE TRIGGER transitions_are_gone AFTER DELETE ON jobs BEGIN
        DELETE FROM job_transitions WHERE cluster = old.cluster AND job_id = old.job_id AND submit = old.submit;
    END;
    CREATE TABLE kernel_events (
        cluster TEXT NOT NULL,
        time REAL NOT NULL,
        node TEXT NOT NULL,
        boot_id TEXT NOT NULL,
        cursor INTEGER NOT NULL,
        kind TEXT NOT NULL,
        name TEXT NOT NULL,
        category TEXT NOT NULL,
        device TEXT NOT NULL,
        code INTEGER,
        job_id INTEGER,
        text TEXT NOT NULL,
        PRIMARY KEY (cluster, node, boot_id, cursor, device)
    );
    CREATE INDEX kernel_events_by_node ON kernel_events (node, time);
    CREATE INDEX kernel_events_by_time ON kernel_events (time);
    CREATE TABLE mails (
        kind TEXT NOT NULL,
        is_trial INTEGER NOT NULL,
        key TEXT NOT NULL,
        message_id TEXT NOT NULL,
        time REAL NOT NULL,
        state TEXT NOT NULL,
        user TEXT NOT NULL,
        habit TEXT NOT NULL,
        recipients TEXT NOT NULL,
        subject TEXT NOT NULL,
        reply TEXT NOT NULL,
        PRIMARY KEY (kind, is_trial, key)
    );
    CREATE INDEX mails_by_user ON mails (user, time);
    CREATE INDEX mails_by_time ON mails (time);
    CREATE TABLE mail_kinds (
        kind TEXT PRIMARY KEY,
        is_trial INTEGER NOT NULL,
        since REAL NOT NULL
    );
    CREATE TABLE waits (
        cluster TEXT NOT NULL,
        job_id INTEGER NOT NULL,
        submit INTEGER NOT NULL,
        time REAL NOT NULL,
        can_never_start INTEGER NOT NULL,
        record TEXT NOT NULL,
        PRIMARY KEY (cluster, job_id, submit)
    );
    CREATE INDEX waits_for_ever ON waits (cluster, job_id, submit) WHERE can_never_start;
    """,
)
FORMAT_VERSION = len(_MIGRATIONS)
_PLAUSIBLE_FORMATS = range(1_000_000)
_GARBLED = "its list of tables is malformed"


def migrate(connection: sqlite3.Connection, path: Path) -> None:
    """Create the tables, or bring them up to the current format."""
    version = read_version(connection, path)
    connection.execute("PRAGMA journal_mode = WAL")
    for number, script in enumerate(_MIGRATIONS[version:], start=version + 1):
        connection.executescript(f"BEGIN; {script} PRAGMA user_version = {number}; COMMIT;")


def show_as_migrated(connection: sqlite3.Connection) -> None:
    """Let a reader, which must not change the file, see it with later formats' columns and tables."""
    tables = {
        "jobs": ("cluster", *Job._fields, "certainty"),
        "job_usage": ("cluster", "job_id", "submit", "time", *USAGE),
        "frames": ("metric", "origin", "time", "stands_until", "series", "samples", "present"),
    }
    for table, names in tables.items():
        if stored := [name for _, name, *_ in connection.execute(f"PRAGMA table_info({table})")]:
            columns = (name if name in stored else f"NULL AS {name}" for name in names)
            connection.execute(f"CREATE TEMP VIEW {table} AS SELECT {', '.join(columns)} FROM main.{table}")
    connection.execute(f"CREATE TEMP TABLE kernel_events (cluster, time, {', '.join(KernelEvent._fields)})")
    connection.execute(f"CREATE TEMP TABLE episodes ({', '.join(Episode._fields)})")
    connection.execute(f"CREATE TEMP TABLE mails ({', '.join(Told._fields)})")
    connection.execute("CREATE TEMP TABLE frame_series (metric, origin, first, labels)")
    connection.execute("CREATE TEMP TABLE mail_kinds (kind, is_trial, since)")
    connection.execute(f"CREATE TEMP TABLE levels (day, {', '.join(Level._fields)})")
    connection.execute(f"CREATE TEMP TABLE node_loads ({', '.join(NodeLoad._fields)})")
    connection.execute("CREATE TEMP TABLE job_transitions (cluster, job_id, submit, time, state)")
    connection.execute("CREATE TEMP TABLE waits (cluster, job_id, submit, time, can_never_start, record)")
    connection.execute(f"CREATE TEMP VIEW outages AS {OUTAGES_IN_NODE_STATES}")


def read_version(connection: sqlite3.Connection, path: Path) -> int:
    """Return the file's format. Raises BadValueError if it is newer, and StoreError if the schema is unreadable."""
    try:
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if version not in _PLAUSIBLE_FORMATS:
            raise StoreError("its header is malformed", may_be_damage=True)
        _refuse_newer(version, path)
        connection.execute("SELECT 1 FROM sqlite_master").fetchone()
    except UnicodeDecodeError:  # From SQLite's own message, which quotes the garbled name.
        raise StoreError(_GARBLED, may_be_damage=True) from None
    except sqlite3.Error as error:
        raise StoreError(str(error), may_be_damage=may_be_damage(error)) from None
    return int(version)


def check_columns(connection: sqlite3.Connection, path: Path) -> None:
    """Raise StoreError if a table or column is missing. SQLite's own check passes a name that has been garbled."""
    query = "SELECT hex(t.name), hex(c.name) FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table'"
    with closing(sqlite3.connect(":memory:")) as empty:
        migrate(empty, path)
        if not set(empty.execute(query)) <= set(connection.execute(query)):
            raise StoreError(_GARBLED, may_be_damage=True)


def check_header(path: Path) -> None:
    """Refuse a newer format that SQLite cannot read. To this version it may only look damaged."""
    with path.open("rb") as file:
        header = file.read(64)
    if header.startswith(b"SQLite format 3\0"):
        _refuse_newer(int.from_bytes(header[60:], signed=True), path)


def _refuse_newer(version: int, path: Path) -> None:
    if version > FORMAT_VERSION and version in _PLAUSIBLE_FORMATS:
        cause = f"{path} has format {version}, and this forewarn reads up to {FORMAT_VERSION}"
        raise BadValueError(cause, "upgrade forewarn, or set another `alerter.data_dir`")
