"""What the Patient page last saved, which decides what a later save removes and which texts are unsaved."""

from collections.abc import Mapping, Set
from dataclasses import dataclass

from needlepoint.register.case_entry import ClearedData
from needlepoint.register.domain.case import Case
from needlepoint.register.drafts import EntryKey, SavedEntry


@dataclass(frozen=True)
class SaveRecord:
    """The case that the entry was last saved as, with the ids of the values and photos that the page then showed."""

    case_key: str
    field_id_by_key: dict[EntryKey, str]
    protocol_id: str
    case: Case | None = None  # None after a draft is resumed, because the case may have changed since.
    comment: str = ""

    @classmethod
    def from_saved_entry(cls, saved_entry: SavedEntry) -> "SaveRecord":
        """Restore the record from a draft's `saved_entry`."""
        return cls(saved_entry.case_key, dict(saved_entry.field_ids), saved_entry.protocol_id)

    def to_saved_entry(self) -> SavedEntry:
        """Return the part of the record that a draft stores."""
        return SavedEntry(self.case_key, tuple(self.field_id_by_key.items()), self.protocol_id)

    def collect_cleared_data(self, cleared_keys: Set[EntryKey], protocol_id: str) -> ClearedData:
        """Return what to remove from the case, given the page's `cleared_keys` and its photos' `protocol_id`."""
        return ClearedData(
            self.case_key,
            frozenset(entry_key for entry_key in cleared_keys if isinstance(entry_key, str)),
            frozenset(field_id for entry_key, field_id in self.field_id_by_key.items() if entry_key in cleared_keys),
            "" if protocol_id in ("", self.protocol_id) else self.protocol_id,
        )

    def select_unstored_texts(
        self, texts: Mapping[EntryKey, str], photo_texts: Mapping[EntryKey, str]
    ) -> dict[EntryKey, str]:
        """Return the field texts among `texts` that are neither values of `case` nor in the saved `photo_texts`."""
        values = self.case.values if self.case else {}
        stored_texts = {entry_key: values.get(field_id) for entry_key, field_id in self.field_id_by_key.items()}
        stored_texts |= photo_texts
        return {
            entry_key: text
            for entry_key, text in texts.items()
            if isinstance(entry_key, tuple) and text != stored_texts.get(entry_key)
        }
