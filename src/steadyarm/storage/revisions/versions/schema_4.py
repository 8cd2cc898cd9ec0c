"""Store snapshots in chunks, never reuse a log's id, and add the columns of a log's status."""

from alembic import op
from sqlalchemy import BigInteger, Column, Double, ForeignKey, Integer, LargeBinary

revision, down_revision = "4", "3"


def upgrade() -> None:
    # A larger snapshot cannot be read from PostgreSQL, and no earlier schema compacted its log.
    op.execute(
        "CREATE TABLE steadyarm_old_snapshots AS "
        "SELECT * FROM steadyarm_snapshots WHERE length(content) <= 500000000"
    )
    op.drop_table("steadyarm_snapshots")
    with op.batch_alter_table(
        "steadyarm_logs",
        recreate="always" if op.get_bind().dialect.name == "sqlite" else "never",
        table_kwargs={"sqlite_autoincrement": True},
    ) as logs:
        logs.add_column(Column("retention", Double))
        for name in ("generation", "compacted_position", "base_position"):
            logs.add_column(Column(name, BigInteger, nullable=False, server_default="0"))
    op.create_table(
        "steadyarm_snapshots",
        Column("log", Integer, ForeignKey("steadyarm_logs.id"), primary_key=True),
        Column("position", BigInteger, primary_key=True),
        Column("chunk", Integer, primary_key=True),
        Column("content", LargeBinary, nullable=False),
    )
    op.execute(
        "INSERT INTO steadyarm_snapshots (log, position, chunk, content) "
        "SELECT log, position, 0, content FROM steadyarm_old_snapshots"
    )
    op.drop_table("steadyarm_old_snapshots")
