"""The store as the rest of forewarn uses it, and the ways to open one."""

import fcntl
import logging
import math
import os
import sqlite3
import struct
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from forewarn_alerting.rules.state import Alerts
from forewarn_alerting.store.chains import ChainTable
from forewarn_alerting.store.database import Database, StoreError, connect_read_only
from forewarn_alerting.store.episodes import Episode, EpisodeTable
from forewarn_alerting.store.history import HistoryTables
from forewarn_alerting.store.jobs import JobTable, RiskTable
from forewarn_alerting.store.latest import LatestQueries
from forewarn_alerting.store.levels import LevelTable
from forewarn_alerting.store.mail import MailTables
from forewarn_alerting.store.node_loads import NodeLoadTable
from forewarn_alerting.store.nodes import NodeQueries
from forewarn_alerting.store.outages import OutageTable
from forewarn_alerting.store.outlines import OutlineQueries
from forewarn_alerting.store.precedents import PrecedentQueries
from forewarn_alerting.store.saved_state import AlertTable, LedgerTable
from forewarn_alerting.store.schema import FORMAT_VERSION, migrate, read_version, show_as_migrated
from forewarn_alerting.store.transitions import TransitionTable
from forewarn_alerting.store.usage import UsageTables
from forewarn_alerting.store.waits import WaitTable
from forewarn_common.config.settings import Config
from forewarn_common.logs import log_error_change
from forewarn_common.problems import BadValueError, InputError, Problem, describe_error

if TYPE_CHECKING:  # These load numpy, which commands that only list jobs do without.
    from forewarn_alerting.series.embedded.storage import Storage
    from forewarn_alerting.store.frames import FrameTable
    from forewarn_alerting.store.node_samples import NodeSampleTable

log = logging.getLogger(__name__)

FILE_NAME = "forewarn.db"
BUSY_TIMEOUT = 60.0


class Store:
    """All tables of one file. Their methods raise StoreError, as they always do while there is no connection."""

    def __init__(self, path: Path, connection: sqlite3.Connection | None = None) -> None:
        self.path = path
        self.database = Database(connection)
        self.alerts = AlertTable(self.database)
        self.episodes = EpisodeTable(self.database)
        self.history = HistoryTables(self.database)
        self.jobs = JobTable(self.database)
        self.latest = LatestQueries(self.database)
        self.ledgers = LedgerTable(self.database)
        self.mail = MailTables(self.database)
        self.levels = LevelTable(self.database)
        self.node_loads = NodeLoadTable(self.database)
        self.precedents = PrecedentQueries(self.database)
        self.nodes = NodeQueries(self.database)
        self.outages = OutageTable(self.database)
        self.outlines = OutlineQueries(self.database)
        self.risks = RiskTable(self.database)
        self.transitions = TransitionTable(self.database)
        self.usage = UsageTables(self.database)
        self.chains = ChainTable(self.database)
        self.waits = WaitTable(self.database)
        self.error = ""
        """Why the last `save` failed."""
        self.damage = ""
        """What is wrong with the file, from when that is known until the keeper has rebuilt it."""
        self.may_prune: Callable[[], bool] = lambda: True
        """Whether the clock can be trusted to say what is old."""

    @cached_property
    def frames(self) -> "FrameTable":
        from forewarn_alerting.store.frames import FrameTable

        return FrameTable(self.database)

    @cached_property
    def node_samples(self) -> "NodeSampleTable":
        from forewarn_alerting.store.node_samples import NodeSampleTable

        return NodeSampleTable(self.database)

    @contextmanager
    def snapshot(self) -> Iterator["Store"]:
        """Open a read-only view of this moment, with its own connection, for use in another thread."""
        if self.damage:
            raise StoreError("the store is damaged, and has yet to be rebuilt")
        try:
            with _snapshot_of(self.path) as snapshot:
                yield snapshot
        except StoreError as error:
            self.database.needs_check |= error.may_be_damage
            raise

    def clusters(self) -> list[str]:
        """Name the clusters that have jobs or nodes. Only where none has, name those of the alerts."""
        tables = ("jobs", "outages", "node_states", "kernel_events")
        names = {name for table in tables for name in self.database.clusters_in(table)}
        return sorted(names or self.database.clusters_in("episodes"))

    def cluster_of(self, label: str) -> str:
        """Return the cluster that alerts with this value of the label `cluster` are about.

        Prometheus may add a name that the exporter lacks, or drop it. That is allowed for if no other cluster fits.
        """
        stored = self.clusters()
        if label in stored:
            return label
        if not label:
            return stored[0] if len(stored) == 1 else label
        others = set(self.database.clusters_in("episodes")) - {label, *stored}
        return "" if "" in stored and not others else label

    def episodes_of(
        self, cluster: str, since: float = -math.inf, until: float = math.inf, node: str | None = None
    ) -> list[Episode]:
        cluster_of = cache(self.cluster_of)
        return [each for each in self.episodes.between(since, until, node) if cluster_of(each.cluster) == cluster]

    def restore_alerts(self) -> dict[str, Alerts]:
        """Load the alerts and the ledgers. A damaged table costs only itself, and sets `damage`."""
        with self._restoring():
            self.ledgers.load()
        with self._restoring():
            return self.alerts.load()
        return {}

    def restoring_samples(self, storage: "Storage") -> Iterator[None]:
        """Load the embedded source's samples. It yields often, since on a large cluster this takes seconds."""
        with self._restoring():
            yield from self.frames.loading(storage)

    def save(self, alerts: Mapping[str, Alerts], storage: "Storage", cluster: str = "") -> None:
        """Save an evaluation. `cluster` is that of alerts with no such label.

        It never raises: a full disk must not stop the alert that says so.
        """
        before, self.error = self.error, ""
        try:
            with self.episodes.saving(alerts, cluster):
                self.alerts.save(alerts)
            self.frames.save(storage)
        except StoreError as error:
            self.error = str(error)
        log_error_change(log, before, self.error, failed="Store: cannot save", recovered="Store: saving again")

    @contextmanager
    def _restoring(self) -> Iterator[None]:
        try:
            yield
        except StoreError as error:
            if error.may_be_damage:
                self.damage = self.damage or str(error)
            elif self.database.connection:
                raise BadValueError(f"cannot read {FILE_NAME}: {error}", "check the disk") from None
        except (struct.error, zlib.error, AttributeError, KeyError, TypeError, ValueError) as error:
            self.damage = self.damage or str(error)


def store_path(given: Path | None, config: Config) -> Path:
    return given or config.alerter.data_dir / FILE_NAME


@contextmanager
def read_store(path: Path, fix: str = "") -> Iterator[Store]:
    """Open a read-only snapshot of a store, even while an alerter writes to it. Raises InputError."""
    try:
        # Closing the file drops every lock that this process has on it. Another would then delete the alerter's -wal.
        if not (path.is_file() and os.access(path, os.R_OK)):
            path.open("rb").close()  # SQLite's own message would not say why.
        with _snapshot_of(path) as store:
            yield store
    except (OSError, StoreError) as error:
        fix = fix or f"name the alerter's {FILE_NAME} with --db, or its config with --config"
        raise InputError(Problem(str(path), None, f"cannot be read as a store: {describe_error(error)}", fix)) from None
    except BadValueError as error:
        raise InputError(Problem(str(path), None, error.cause, error.fix)) from None


@contextmanager
def _snapshot_of(path: Path) -> Iterator[Store]:
    try:
        with closing(connect_read_only(path)) as connection:
            if read_version(connection, path) < FORMAT_VERSION:
                show_as_migrated(connection)
            connection.execute("BEGIN")
            yield Store(path, connection)
    except sqlite3.Error as error:
        raise StoreError(str(error)) from None


@contextmanager
def write_store(path: Path) -> Iterator[Store]:
    """Open or create a store to add to it, even while an alerter has it. Raises InputError."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        os.close(os.open(path, os.O_RDWR | os.O_CREAT, 0o600))
        opened = path.stat()
        with closing(sqlite3.connect(path.absolute(), timeout=BUSY_TIMEOUT)) as connection:
            if not read_version(connection, path) and connection.execute("SELECT 1 FROM sqlite_master").fetchone():
                raise BadValueError("is another program's database", "name a store, or a new file, with --db")
            migrate(connection, path)
            connection.execute("PRAGMA synchronous = NORMAL")  # A power cut can cost the last writes, but not the file.
            yield Store(path, connection)
        if not os.path.samestat(opened, path.stat()):  # The last writes then went to the damaged file.
            cause = "was rebuilt by the alerter meanwhile, and may lack some of these jobs"
            raise BadValueError(cause, "run the same import again; it stores no job twice")
    except (OSError, sqlite3.Error, StoreError) as error:
        fix = "name a store, or a new file, with --db; this account must be able to write it, and the disk have room"
        cause = f"cannot be written as a store: {describe_error(error)}; nothing was added"
        raise InputError(Problem(str(path), None, cause, fix)) from None
    except BadValueError as error:
        raise InputError(Problem(str(path), None, error.cause, error.fix)) from None


@contextmanager
def memory_store() -> Iterator[Store]:
    """Make an empty store with no file, so that records from elsewhere can be asked the same questions."""
    path = Path(":memory:")
    with closing(sqlite3.connect(path)) as connection:
        migrate(connection, path)
        yield Store(path, connection)


@contextmanager
def open_store(folder: Path) -> Iterator[Store]:
    """Lock a data folder and open its store, with none of the keeper's repairs. Raises BadValueError."""
    path = folder / FILE_NAME
    with locked(folder), ExitStack() as stack:
        with explaining_open_errors(folder):
            path.touch(mode=0o600)
            connection = stack.enter_context(closing(sqlite3.connect(path, check_same_thread=False)))
            migrate(connection, path)
        yield Store(path, connection)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other alerters out of the data folder, or raise BadValueError."""
    with ExitStack() as stack:
        with explaining_open_errors(folder):
            # Alerts and series name users and their jobs.
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = stack.enter_context((folder / "lock").open("a"))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield


@contextmanager
def explaining_open_errors(folder: Path) -> Iterator[None]:
    """Turn a failure to open the store into a BadValueError."""
    try:
        yield
    except BlockingIOError:
        cause = f"another forewarn is using {folder}"
        raise BadValueError(cause, "stop it, or give this one its own `alerter.data_dir`") from None
    except OSError as error:
        cause = f"cannot write to {folder}: {error.strerror}"
        raise BadValueError(cause, "set `alerter.data_dir` to a folder that this account may write") from None
    except (sqlite3.Error, StoreError) as error:
        fix = "check the disk, and that this account may write the file"
        raise BadValueError(f"cannot open {folder / FILE_NAME}: {error}", fix) from None
