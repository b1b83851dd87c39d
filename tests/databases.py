"""Throw-away PostgreSQL and MariaDB servers on the loopback address.

A test module imports the fixtures that it needs: `from databases import postgres  # noqa: F401`.
"""

import atexit
import functools
import glob
import os
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from pathlib import Path
from urllib.parse import quote

import pytest

USER = "konomi"
PASSWORD = "s3cret@:/ #pw"  # with characters that an address must escape
_PATH = os.pathsep.join([os.environ["PATH"], "/usr/sbin", *sorted(glob.glob("/usr/lib/postgresql/*/bin"))])


def _program(name):
    """CI must have the servers, so there their absence is a failure."""
    found = shutil.which(name, path=_PATH)
    if found is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return found


class _Server:
    def __init__(self, account):
        # Neither server runs as root, and their accounts cannot enter pytest's own folders.
        self.account = account if os.name == "posix" and os.geteuid() == 0 else None
        self.folder = Path(tempfile.mkdtemp(prefix="konomi-database-"))
        self.password = PASSWORD
        if self.account:
            shutil.chown(self.folder, self.account)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        atexit.register(self._remove)

    def address(self, database):
        return f"{self.scheme}://{USER}:{quote(PASSWORD, safe='')}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        """The address of an empty database."""
        name = f"shop_{uuid.uuid4().hex[:8]}"
        self.execute(self.address(self.first_database), f"CREATE DATABASE {name}")
        return self.address(name)

    def restart(self):
        self.stop()
        self.start()

    def _run(self, *command, **options):
        return subprocess.run(command, user=self.account, cwd=self.folder, capture_output=True, text=True, **options)

    def _remove(self):
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)


class Postgres(_Server):
    scheme, first_database = "postgresql", "postgres"

    def __init__(self):
        self.pg_ctl, initdb = _program("pg_ctl"), _program("initdb")
        super().__init__("postgres")
        (self.folder / "password").write_text(PASSWORD)
        (self.folder / "password").chmod(0o644)
        settings = ["--auth=scram-sha-256", "--pwfile=password", "--encoding=UTF8", "--no-locale", "--no-sync"]
        self._run(initdb, "--pgdata=data", f"--username={USER}", *settings, check=True)
        self.start()

    def start(self):
        settings = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories=''"
        self._run(self.pg_ctl, "start", "--pgdata=data", "--log=log", "--wait", "-o", settings, check=True)

    def stop(self, mode="fast"):
        """`immediate` is as good as a crash."""
        self._run(self.pg_ctl, "stop", "--pgdata=data", f"--mode={mode}", "--wait")

    def execute(self, address, *statements):
        """Run statements, and give the rows of the last."""
        import psycopg

        with psycopg.connect(address, autocommit=True) as connection:
            cursors = [connection.execute(statement) for statement in statements]
            return cursors[-1].fetchall() if cursors[-1].description else []


class MariaDB(_Server):
    scheme, first_database = "mysql", "mysql"
    process = None

    def __init__(self):
        self.server, install = _program("mariadbd"), _program("mariadb-install-db")
        super().__init__("mysql")
        self.settings = ["--no-defaults", f"--datadir={self.folder}/data", "--innodb-log-file-size=8M"]
        self._run(install, *self.settings, "--skip-test-db", check=True)
        account = f"'{USER}'@'127.0.0.1'"
        grants = f"CREATE USER IF NOT EXISTS {account} IDENTIFIED BY '{PASSWORD}';\nGRANT ALL ON *.* TO {account};\n"
        (self.folder / "grants.sql").write_text(grants)
        (self.folder / "grants.sql").chmod(0o644)
        self.start()

    def start(self):
        import pymysql

        places = [f"--socket={self.folder}/socket", f"--init-file={self.folder}/grants.sql", "--log-error=log"]
        network = [f"--port={self.port}", "--bind-address=127.0.0.1", "--skip-name-resolve"]
        self.process = subprocess.Popen([self.server, *self.settings, *places, *network], user=self.account)
        while self.process.poll() is None:
            try:
                self.execute(self.address("mysql"), "SELECT 1")
                return
            except pymysql.OperationalError:
                time.sleep(0.1)
        raise RuntimeError((self.folder / "data" / "log.err").read_text())

    def stop(self):
        if self.process:
            self.process.terminate()
            self.process.wait()

    def execute(self, address, *statements):
        """Run statements, and give the rows of the last."""
        import pymysql

        login = {"user": USER, "password": PASSWORD, "database": address.rpartition("/")[2]}
        with pymysql.connect(host="127.0.0.1", port=self.port, autocommit=True, **login) as connection:
            cursor = connection.cursor()
            for statement in statements:
                cursor.execute(statement)
            return list(cursor.fetchall())


@functools.cache
def _running(server):
    """One of each for the whole run: every module that imports a fixture gets a copy of it."""
    return server()


@pytest.fixture(scope="session")
def postgres():
    """A running server. A test that stops it must start it again."""
    return _running(Postgres)


@pytest.fixture(scope="session")
def mariadb():
    return _running(MariaDB)
