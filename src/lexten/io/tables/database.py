"""DuckDB, which knows the dialects of CSV and the formats of dates."""

import os
from functools import cache
from typing import Any

import pyarrow as pa


@cache
def _database(process: int) -> Any:
    """One for each process, since opening it takes longer than reading a small table."""
    import duckdb

    # It starts no threads, and downloads nothing.
    settings: dict[str, Any] = {
        "threads": 1,
        "async_threads": 0,
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
    }
    database = duckdb.connect(config=settings)
    database.execute("set global TimeZone = 'UTC'")
    return database


def query(sql: str, *parameters: Any, **tables: pa.Table) -> pa.Array:
    """Return the one column of a query's result. Users' text must come as parameters or in tables."""
    import duckdb

    with _database(os.getpid()).cursor() as cursor:
        for name, table in tables.items():
            cursor.register(name, table)
        try:
            return pa.table(cursor.sql(sql, params=list(parameters))).column(0).combine_chunks()
        except duckdb.InvalidInputException as error:
            raise ValueError(str(error)) from error
