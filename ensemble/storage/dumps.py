"""A run's held-out rows with their predictions, as Parquet."""

from typing import TYPE_CHECKING, BinaryIO

if TYPE_CHECKING:
    import pyarrow as pa


def write_dump(table: "pa.Table", file: BinaryIO) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    predictions = [one.name for one in table.schema if one.name != "rating" and pa.types.is_floating(one.type)]
    pq.write_table(table, file, use_dictionary=["user", "item"], use_byte_stream_split=predictions, compression="zstd")
