import os
import sys
from typing import Annotated

from typer import Argument, Option

from steadyarm.cli import options
from steadyarm.core.extras import require_extra
lazy from steadyarm.service import Tokens, serve, serve_demo
lazy from steadyarm.storage.backup import copy_database


def run_server(
    db: options.Database = options.DEFAULT_DATABASE,
    host: Annotated[str, Option(help="A non-loopback address needs a token.")] = "127.0.0.1",
    port: Annotated[int, Option(help="0 selects a free port.")] = 8000,
    token: Annotated[
        str | None, Option(envvar="STEADYARM_TOKEN", help="For decisions and rewards only.")
    ] = None,
    admin_token: Annotated[
        str | None, Option(envvar="STEADYARM_ADMIN_TOKEN", help="For every endpoint.")
    ] = None,
    plugin: options.Plugins = None,
    demo: Annotated[
        bool, Option("--demo", help="Serve made-up traffic from a temporary database, not --db.")
    ] = False,
) -> None:
    """Serve stored experiments and auctions over HTTP, with a console at /."""
    options.load_plugins(plugin)
    if demo:
        serve_demo(host, port, Tokens(token, admin_token))
    else:
        serve(db, host, port, Tokens(token, admin_token))
    # A normal exit would join a thread whose request has outlasted the shutdown's timeout.
    sys.stdout.flush()
    os._exit(0)


def back_up_database(
    target: Annotated[
        str, Argument(help="The SQLite file to write, or the URL of an empty PostgreSQL database.")
    ],
    db: options.Database = options.DEFAULT_DATABASE,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an existing file.")] = False,
) -> None:
    """Write a consistent copy of a database, even while it is in use."""
    require_extra("serve", "A backup", "sqlalchemy")
    copy_database(db, target, overwrite)
