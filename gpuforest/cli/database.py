"""Run a query in DuckDB, which may download nothing."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import duckdb
import pyarrow as pa

_OFFLINE = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}


@cache
def _database() -> duckdb.DuckDBPyConnection:
    return duckdb.connect(config={**_OFFLINE})


def query(sql: str, parameters: dict[str, Any] | None = None, **tables: pa.Table) -> pa.Table:
    """On a thread, so that Ctrl-C arrives at once and as itself. DuckDB makes it a late RuntimeError."""
    with _database().cursor() as connection, ThreadPoolExecutor(1) as thread:
        connection.execute("SET enable_progress_bar=false")
        for name, table in tables.items():
            connection.register(name, table)
        try:
            return thread.submit(lambda: connection.sql(sql, params=parameters).to_arrow_table()).result()
        finally:
            connection.interrupt()
