"""Parsing of the column in which a table declares how its cases were measured in photos."""

import re
from dataclasses import replace

from needlepoint.errors import InputError
from needlepoint.messages.tables import TableMessage
from needlepoint.table_io.table import SELECTION_MODE_LABELS, NucleusRecipe, PhotoProtocol, Table

PROTOCOL_COLUMN = "protocol"
DEFAULT_MIN_NUCLEI = 10  # Per case.
_PROTOCOL_PATTERN = re.compile(r"(.{1,80}); nuclei: (.{1,40}); outliner (\d{1,4})")
_FIELD_NAME_PATTERN = re.compile(r"(.{1,80}) \((.{1,40}) of nuclei\)")


def attach_declared_recipe(table: Table) -> Table:
    """Return `table` with `declared_recipe` set from its protocol column, or unchanged if it has none.

    A model trained on the table then requires the same protocol. Raise `InputError` if the column has several values.
    """
    protocol_column = next((column for column in table.columns if column.name == PROTOCOL_COLUMN), None)
    if protocol_column is None:
        return table
    protocol_texts = set(protocol_column.cells.tolist()) - {""}
    protocol_matches = [match for text in protocol_texts if (match := _PROTOCOL_PATTERN.fullmatch(text))]
    if not protocol_matches:
        return table
    if len(protocol_texts) > 1:
        raise InputError(TableMessage.TABLE_PROTOCOLS_MIXED, protocols=sorted(protocol_texts))
    stain, selection_mode, network_version = protocol_matches[0].groups()
    protocol = PhotoProtocol(stain, selection_mode == SELECTION_MODE_LABELS[True].lower(), int(network_version))
    field_matches = [match for column in table.columns if (match := _FIELD_NAME_PATTERN.fullmatch(column.name))]
    measurements = tuple(dict.fromkeys(match[1] for match in field_matches))
    statistics = tuple(dict.fromkeys(match[2] for match in field_matches))
    recipe = NucleusRecipe(measurements, None, DEFAULT_MIN_NUCLEI, "µm", statistics, protocol)
    return replace(table, declared_recipe=recipe)
