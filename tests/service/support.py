"""External processes for the tests: PostgreSQL, a browser, and the server with its metrics."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from checks import skip_or_fail
from prometheus_client.parser import text_string_to_metric_families

# PostgreSQL and PgBouncer do not run as root.
_USER = "nobody" if hasattr(os, "geteuid") and os.geteuid() == 0 else None


def read_metrics(client):
    return {
        (sample.name.removeprefix("steadyarm_"), *sorted(sample.labels.values())): sample.value
        for family in text_string_to_metric_families(client.get("/metrics").text)
        for sample in family.samples
    }


def find_program(name, *extra_directories):
    directories = os.pathsep.join([os.environ.get("PATH", ""), *map(str, extra_directories)])
    if found := shutil.which(name, path=directories):
        return Path(found).resolve()
    return skip_or_fail(f"{name} is not installed. See the Debian packages in .ci/run.")


@contextmanager
def start_postgresql():
    """Start a temporary cluster without TCP, and yield the directory of its socket."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    programs = find_program("initdb", *debian).parent
    with tempfile.TemporaryDirectory() as directory:
        if _USER:
            shutil.chown(directory, _USER)

        def run_program(program, *arguments):
            command = [programs / program, "-D", "data", *arguments]
            subprocess.run(
                command, cwd=directory, user=_USER, check=True, stdout=subprocess.DEVNULL
            )

        run_program("initdb", "--username=tester", "--auth=trust", "--no-sync", "--encoding=UTF8")
        # No test simulates a power failure, so fsync is unnecessary.
        options = f"-c listen_addresses='' -c fsync=off -k {directory}"
        run_program("pg_ctl", "start", "--wait", "-l", "log", "-o", options)
        try:
            yield directory
        finally:
            run_program("pg_ctl", "stop", "--mode=immediate")


@contextmanager
def start_pgbouncer(socket_directory):
    """Yield the loopback port of a transaction pooler that has one session for each database."""
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    (config := Path(socket_directory, "pgbouncer.ini")).write_text(
        f"[databases]\n* = host={socket_directory} user=tester\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        "auth_type = any\npool_mode = transaction\ndefault_pool_size = 1\n"
        "log_connections = 0\nlog_disconnections = 0\n"
    )
    command = [find_program("pgbouncer", "/usr/sbin"), config]
    with subprocess.Popen(command, user=_USER, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert any("process up" in line for line in process.stderr)
            yield port
        finally:
            process.kill()


@contextmanager
def start_servers(database, count, *options):
    """Yield each process with its address."""
    command = [sys.executable, "-m", "steadyarm", "serve", "--db", str(database), "--port", "0"]
    command += map(str, options)
    environment = {key: value for key, value in os.environ.items() if not key.endswith("_TOKEN")}
    with ExitStack() as stack:
        servers = []
        for _ in range(count):
            server = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment)
            servers.append(stack.enter_context(server))
            stack.callback(server.kill)
        yield [(server, _read_address(server)) for server in servers]


def _read_address(server):
    line = server.stderr.readline()
    assert line.startswith("Serving"), line + server.stderr.read()
    return line.split()[-1]
