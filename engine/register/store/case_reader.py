"""Loading of cases, and their lookup through the index tables."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice

import msgspec
from msgspec import structs

from needlepoint.errors import InputError
from needlepoint.messages.register import RegisterMessage
from needlepoint.register.domain.case import Case
from needlepoint.register.domain.patient import (
    MIN_PEOPLE_FOR_SHARED_ID,
    PatientIdentity,
    find_shared_ids,
    normalize_patient_id,
    normalize_patient_name,
)
from needlepoint.register.domain.records import Revision
from needlepoint.register.store.case_index import format_former_id_term
from needlepoint.register.store.documents import DamagedRegisterError, DocumentStore
from needlepoint.register.store.row_encoding import (
    decode_revision_row,
)
from needlepoint.table_io.labels import normalize_id

IN_JSON_ARRAY = "IN (SELECT value FROM json_each(?))"  # Takes a parameter from `encode_json_array`.
DAMAGED_WITHDRAWAL_REASON = "Its stored record is damaged."
CASE_BATCH_SIZE = 1000


def encode_json_array(values: Iterable[object]) -> str:
    """Encode `values` as the parameter of `IN_JSON_ARRAY`, which takes a list of any length."""
    return msgspec.json.encode(list(values)).decode()


class CaseReader(DocumentStore):
    """The register's cases within one transaction. Every method includes withdrawn and damaged cases."""

    def __len__(self) -> int:
        return self.fetch_scalar("SELECT count(*) FROM cases")

    def _load_batch(self, numbers: Sequence[int]) -> dict[int, Case]:
        """Load the cases with `numbers`. One that lacks an intact revision is returned as damaged."""
        parameters = (encode_json_array(numbers),)
        revisions: dict[tuple[int, str], list[Revision]] = defaultdict(list)
        query = f"SELECT number, CAST(content AS BLOB) FROM revisions WHERE number {IN_JSON_ARRAY}"
        for number, content in self.execute(query, parameters):
            if decoded := decode_revision_row(content):
                revisions[number, decoded[0]].append(decoded[1])
        query = f"""
            SELECT number, key, revision_count, is_damaged, case_id, patient_id, patient_name, birth_date
            FROM cases JOIN case_keys USING (number) WHERE is_primary AND number {IN_JSON_ARRAY}
        """
        cases = {}
        for number, key, revision_count, is_damaged, case_id, *identifiers in self.execute(query, parameters):
            case = Case.from_revisions(key, revisions[number, key])
            if case.organ and any(revision.predictions for revision in case.revisions):
                case = case.with_model_organs(self.catalog)
            if is_damaged or not (isinstance(revision_count, int) and len(case.revisions) >= max(revision_count, 1)):
                case = mark_damaged(case, case_id, PatientIdentity(*identifiers))
            cases[number] = case
        return cases

    def _select_cases(self, number_query: str, *parameters: object) -> Iterator[Case]:
        """Yield the cases whose numbers `number_query` selects, in order of arrival."""
        numbers = iter(sorted({number for (number,) in self.execute(number_query, parameters)}))
        while batch := list(islice(numbers, CASE_BATCH_SIZE)):
            yield from self.load_by_numbers(batch)

    def _select_where(self, condition: str, *parameters: object) -> Iterator[Case]:
        return self._select_cases(f"SELECT number FROM cases WHERE {condition}", *parameters)

    def iter_cases(self) -> Iterator[Case]:
        """Yield every case, in order of arrival."""
        return self._select_where("1")

    def iter_organ_cases(self, organ: str) -> Iterator[Case]:
        """Yield the cases of `organ`. An empty `organ` selects the cases that have none."""
        return self._select_where("organ = ?", organ)

    def iter_withdrawn_cases(self) -> Iterator[Case]:
        """Yield the withdrawn cases."""
        return self._select_where("is_withdrawn")

    def iter_damaged_cases(self) -> Iterator[Case]:
        """Yield the cases that are marked as damaged."""
        return self._select_where("is_damaged")

    def iter_linked_cases(self) -> Iterator[Case]:
        """Yield the cases that were merged from linked records."""
        return self._select_cases("SELECT number FROM case_keys WHERE NOT is_primary")

    def iter_renamed_cases(self) -> Iterator[Case]:
        """Yield the cases whose case id has been corrected."""
        return self._select_where("is_renamed")

    def iter_photo_cases(self, protocol_id: str) -> Iterator[Case]:
        """Yield the cases that now have photos of `protocol_id`."""
        return self._select_cases("SELECT number FROM photos WHERE is_current AND protocol_id = ?", protocol_id)

    def search_text(self, text: str) -> Iterator[Case]:
        """Yield the cases that have ever had `text` in an id, a name or a note."""
        return self._select_cases("SELECT number FROM search_texts WHERE instr(text, ?)", normalize_id(text))

    def load_by_numbers(self, case_numbers: Sequence[int]) -> list[Case]:
        """Load the cases with `case_numbers`, in that order."""
        cases = self._load_batch(case_numbers)
        if len(cases) < len(set(case_numbers)):
            raise DamagedRegisterError
        return [cases[number] for number in case_numbers]

    def map_keys_to_numbers(self, keys: Iterable[str]) -> dict[str, int]:
        """Return the case number of each of `keys` that is present. The key of a merged linked record counts."""
        query = f"SELECT key, number FROM case_keys WHERE key {IN_JSON_ARRAY}"
        return dict(self.execute(query, (encode_json_array(keys),)))

    def map_primary_keys(self, keys: Iterable[str]) -> dict[str, str]:
        """Return the key of the case of each of `keys` that is present."""
        query = f"""
            SELECT known.key, own.key FROM case_keys AS known JOIN case_keys AS own USING (number)
            WHERE own.is_primary AND known.key {IN_JSON_ARRAY}
        """
        return dict(self.execute(query, (encode_json_array(keys),)))

    def find_by_keys(self, keys: Iterable[str]) -> dict[str, Case]:
        """Return the case of each of `keys` that is present. The key of a merged linked record finds its case."""
        numbers = self.map_keys_to_numbers(keys)
        return dict(zip(numbers, self.load_by_numbers(list(numbers.values())), strict=True))

    def load_case(self, key: str) -> Case:
        """Load one case. Raises `InputError` if it is not in the register."""
        case = self.find_by_keys([key]).get(key)
        if case is None:
            raise InputError(RegisterMessage.CASE_NOT_IN_REGISTER)
        return case

    def find_by_case_ids(self, case_ids: Iterable[str]) -> list[Case]:
        """Return the cases that now have any of `case_ids`, ignoring case and spaces."""
        return list(self._select_where(f"case_id {IN_JSON_ARRAY}", encode_json_array(set(map(normalize_id, case_ids)))))

    def find_by_identities(self, identities: Iterable[PatientIdentity]) -> list[Case]:
        """Return the cases that have the patient id or the name of any of `identities`. Compare them to decide."""
        identities = list(identities)
        shared_ids = self.find_shared_ids(identities)
        id_keys = {identity.get_id_key(shared_ids) for identity in identities} - {""}
        name_keys = {normalize_patient_name(identity.name) for identity in identities} - {""}
        condition = f"patient_id {IN_JSON_ARRAY} OR patient_name {IN_JSON_ARRAY}"
        return list(self._select_where(condition, encode_json_array(id_keys), encode_json_array(name_keys)))

    def find_shared_ids(self, identities: Iterable[PatientIdentity] | None = None) -> frozenset[str]:
        """Return the normalized patient ids that serve many people among the active cases.

        With `identities`, only their ids are examined.
        """
        if identities is None:
            query = f"SELECT patient_id FROM cases GROUP BY 1 HAVING count(*) >= {MIN_PEOPLE_FOR_SHARED_ID}"
            id_keys = {id_key for (id_key,) in self.execute(query)}
        else:
            id_keys = {normalize_patient_id(identity.patient_id) for identity in identities}
        return find_shared_ids(self.list_identities(id_keys - {""}))

    def list_identities(self, id_keys: Iterable[str]) -> list[PatientIdentity]:
        """Return the normalized identity of each active case whose normalized patient id is among `id_keys`."""
        query = f"""
            SELECT patient_id, patient_name, birth_date FROM cases WHERE NOT is_withdrawn AND patient_id {IN_JSON_ARRAY}
        """
        return [PatientIdentity(*row) for row in self.execute(query, (encode_json_array(id_keys),))]

    def find_by_photo_fingerprints(self, fingerprints: Iterable[str]) -> list[Case]:
        """Return the cases that have ever had a photo with any of `fingerprints`."""
        query = f"SELECT number FROM photos WHERE fingerprint {IN_JSON_ARRAY}"
        return list(self._select_cases(query, encode_json_array(fingerprints)))

    def list_photo_scales(self, protocol_id: str) -> set[float]:
        """Return the scales, in µm per pixel, of the active cases' photos of `protocol_id`."""
        query = """
            SELECT microns_per_pixel FROM photos JOIN cases USING (number)
            WHERE is_current AND NOT is_withdrawn AND protocol_id = ?
        """
        return {scale for (scale,) in self.execute(query, (protocol_id,))}

    def map_origins_to_keys(self) -> dict[str, str]:
        """Map the digest of each imported row to the key of its case."""
        return dict(self.execute("SELECT origin, key FROM origins JOIN case_keys USING (number) WHERE is_primary"))

    def _iter_record_keys(self, table: str, column: str, among: Collection[str] | None) -> Iterator[tuple[str, int]]:
        query = f"SELECT {column}, number FROM {table}"
        if among is None:
            return self.execute(query)
        return self.execute(f"{query} WHERE {column} {IN_JSON_ARRAY}", (encode_json_array(among),))

    def iter_keys(self, among: Collection[str] | None = None) -> Iterator[tuple[str, int]]:
        """Yield `(key, case_number)` for every key, those of linked records too, or only for the keys in `among`."""
        return self._iter_record_keys("case_keys", "key", among)

    def iter_origins(self, among: Collection[str] | None = None) -> Iterator[tuple[str, int]]:
        """Yield `(origin, case_number)` for every revision's origin, or only for the origins in `among`."""
        return self._iter_record_keys("origins", "origin", among)

    def find_by_origins(self, origins: Iterable[str]) -> list[Case]:
        """Return the cases that have a revision with any of `origins`."""
        return list(
            self._select_cases(f"SELECT number FROM origins WHERE origin {IN_JSON_ARRAY}", encode_json_array(origins))
        )

    def find_by_former_patient_ids(self, id_keys: Iterable[str]) -> list[Case]:
        """Return the cases that once had, and no longer have, any of the normalized patient ids `id_keys`."""
        return [case for id_key in id_keys for case in self.search_text(format_former_id_term(id_key))]

    def list_record_keys(self, keys: Iterable[str]) -> list[str]:
        """Return the indexed keys and origins of the cases with `keys`, which a damaged case's revisions can lack."""
        numbers = encode_json_array(self.map_keys_to_numbers(keys).values())
        query = f"""
            SELECT key FROM case_keys WHERE number {IN_JSON_ARRAY}
            UNION SELECT origin FROM origins WHERE number {IN_JSON_ARRAY}
        """
        return [record_key for (record_key,) in self.execute(query, (numbers, numbers))]

    def find_ids_in_use(self, normalized_ids: Iterable[str], excluded_keys: Iterable[str]) -> set[str]:
        """Return those of `normalized_ids` that a case outside `excluded_keys` has as its case id or patient id."""
        excluded_numbers = self.map_keys_to_numbers(excluded_keys).values()
        parameters = (encode_json_array(normalized_ids), encode_json_array(excluded_numbers))
        return {
            text
            for column in ("case_id", "patient_id")
            for (text,) in self.execute(
                f"SELECT {column} FROM cases WHERE {column} {IN_JSON_ARRAY} AND number NOT {IN_JSON_ARRAY}", parameters
            )
        }

    def list_case_identifiers(self) -> list[tuple[str, str, str]]:
        """Return `(key, normalized_case_id, normalized_patient_id)` for every key, those of linked records too."""
        return self.execute("SELECT key, case_id, patient_id FROM cases JOIN case_keys USING (number)").fetchall()


def mark_damaged(case: Case, case_id: str, identity: PatientIdentity) -> Case:
    """Mark `case`, which is built from its readable revisions, as damaged. The identifiers come from the index."""
    return structs.replace(
        case,
        case_id=case.case_id if normalize_id(case.case_id) == case_id else case_id,
        patient_id=case.patient_id
        if normalize_patient_id(case.patient_id) == identity.patient_id
        else identity.patient_id,
        name=case.name if normalize_patient_name(case.name) == identity.name else identity.name,
        birth_date=identity.birth_date,
        withdrawn=DAMAGED_WITHDRAWAL_REASON,
        is_damaged=True,
    )
