"""Schema upgrades with Alembic. This module is imported only when one is needed."""

import json
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sql
lazy from alembic import command, op
lazy from alembic.config import Config

from steadyarm.core.extras import require_extra
from steadyarm.storage import schema

require_extra("serve", "Creating or upgrading a database", "alembic")

# Alembic keeps the running migration in module globals.
_ALEMBIC_LOCK = threading.Lock()


def upgrade_schema(connection: sql.Connection, version: int, target_version: int) -> None:
    """Upgrade from schema `version`, or 0 for an empty database, in the caller's transaction."""
    config = Config(attributes={"connection": connection})
    directory = str(Path(__file__).with_name("revisions"))
    config.set_main_option("script_location", directory.replace("%", "%%"))
    with _ALEMBIC_LOCK:
        if version:  # Schema 1 was created without Alembic.
            command.stamp(config, str(version), purge=True)
        command.upgrade(config, str(target_version))
    connection.execute(schema.version.update().values(version=target_version))


def convert_configs(convert: Callable[[dict[str, Any]], dict[str, Any]]) -> None:
    """Within a revision, rewrite the config of every experiment."""
    select = sql.text("SELECT id, config FROM steadyarm_logs WHERE kind = 'experiment'")
    update = sql.text("UPDATE steadyarm_logs SET config = :config WHERE id = :id")
    for log_id, config in op.get_bind().execute(select).all():
        # A corrupt config fails when its experiment is opened, and must not block the others.
        with suppress(KeyError, TypeError, ValueError):
            op.execute(update.bindparams(id=log_id, config=json.dumps(convert(json.loads(config)))))
