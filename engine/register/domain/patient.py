"""Patient identity: the one key and the one comparison that saving, history, folds and erasure share."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from enum import Enum
from functools import lru_cache

from msgspec import Struct

from needlepoint.table_io.labels import normalize_id
from needlepoint.table_io.vocabulary import TermMatcher, normalize_words

MIN_PEOPLE_FOR_SHARED_ID = 3  # Two people under one id are a typing error; more make it a placeholder.
MIN_CASES_FOR_SHARED_ID = 20  # No patient has this many aspirates.
_PLACEHOLDER_TERMS = TermMatcher(
    "unknown unk none null nil nan na n_a nk n_k nd no(_id)? not_(known|available|applicable|given|recorded|stated) "
    "missing pending tb[acd] temp(orary)? anon* private outside external opd? out_patient walk_in new x+"
)
_PLACEHOLDER_NUMBER = re.compile(r"9{4,}|(\d)\1{5,}|123456(7(8(90?)?)?)?")


class IdentityMatch(Enum):
    """The result of comparing two identities."""

    SAME = "same"
    DIFFERENT = "different"
    CONFLICTING = "conflicting"  # Some identifiers agree and others differ, as after a typing error.
    POSSIBLE = "possible"  # Nothing differs, but what agrees is weak: a name alone or a date of birth alone.
    UNKNOWN = "unknown"  # The two have no identifier in common.


@lru_cache(maxsize=4096)
def normalize_patient_id(patient_id: str) -> str:
    """Return `patient_id` without case, punctuation or leading zeros, or an empty string for a placeholder."""
    key = "".join(filter(str.isalnum, normalize_id(patient_id).removesuffix(".0"))).lstrip("0")
    if key.isalpha():
        return "" if _PLACEHOLDER_TERMS.matches_fully(patient_id.casefold()) else key
    return "" if _PLACEHOLDER_NUMBER.fullmatch(key) else key


@lru_cache(maxsize=4096)
def normalize_patient_name(name: str) -> str:
    """Return the words of `name` in sorted order, or an empty string for a placeholder."""
    if not name or _PLACEHOLDER_TERMS.matches_fully(name):
        return ""
    return " ".join(sorted(set(normalize_words(name).split())))


def is_same_name(name: str, other_name: str) -> bool | None:
    """Compare two names, ignoring word order. Return None if either is empty or abbreviates the other."""
    words = normalize_patient_name(name).split()
    other_words = normalize_patient_name(other_name).split()
    if words and words == other_words:
        return True
    return None if _is_abbreviation(words, other_words) or _is_abbreviation(other_words, words) else False


def _is_abbreviation(short_words: list[str], full_words: list[str]) -> bool:
    return all(any(word.startswith(prefix) for word in full_words) for prefix in short_words)


class PatientIdentity(Struct, frozen=True, gc=False):
    """A patient's identifiers as entered. `birth_date` is in ISO format.

    The methods take `shared_ids`, the normalized ids that `find_shared_ids` found. Those identify nobody.
    """

    patient_id: str = ""
    name: str = ""
    birth_date: str = ""

    def get_id_key(self, shared_ids: Collection[str] = ()) -> str:
        """Return the normalized patient id, or an empty string if it identifies nobody."""
        id_key = normalize_patient_id(self.patient_id)
        return "" if id_key in shared_ids else id_key

    def get_key(self, shared_ids: Collection[str] = ()) -> str:
        """Return the patient key: the id, else the name with the date of birth, else an empty string."""
        if id_key := self.get_id_key(shared_ids):
            return id_key
        name_key = normalize_patient_name(self.name)
        return f"{name_key}|{self.birth_date}" if name_key else ""

    def compare(self, other: "PatientIdentity", shared_ids: Collection[str] = ()) -> IdentityMatch:
        """Compare the identifiers that both identities have."""
        is_same_id = compare_if_present(self.get_id_key(shared_ids), other.get_id_key(shared_ids))
        details = (is_same_name(self.name, other.name), compare_if_present(self.birth_date, other.birth_date))
        if is_same_id is not None:
            if not is_same_id:
                return IdentityMatch.DIFFERENT
            return IdentityMatch.CONFLICTING if False in details else IdentityMatch.SAME
        if False in details:
            return IdentityMatch.CONFLICTING if True in details else IdentityMatch.DIFFERENT
        if all(details):
            return IdentityMatch.SAME
        return IdentityMatch.POSSIBLE if True in details else IdentityMatch.UNKNOWN


def compare_if_present(text: str, other_text: str) -> bool | None:
    """Return whether two texts are equal, or None if either is empty."""
    return text == other_text if text and other_text else None


def find_shared_ids(identities: Iterable[PatientIdentity]) -> frozenset[str]:
    """Return the normalized patient ids that serve many people, given the identity of each case."""
    identities_by_id = defaultdict(list)
    for identity in identities:
        identities_by_id[identity.get_id_key()].append(identity)
    identities_by_id.pop("", None)
    return frozenset(id_key for id_key, group in identities_by_id.items() if _has_many_people(group))


def _has_many_people(identities: list[PatientIdentity]) -> bool:
    """Return whether `identities`, which share a patient id, belong to several people."""
    if len(identities) < MIN_PEOPLE_FOR_SHARED_ID:
        return False
    people: list[PatientIdentity] = []
    for identity in identities:
        is_identified = identity.name or identity.birth_date
        if is_identified and all(identity.compare(person) is IdentityMatch.CONFLICTING for person in people):
            people.append(identity)
            if len(people) == MIN_PEOPLE_FOR_SHARED_ID:
                return True
    return len(identities) >= MIN_CASES_FOR_SHARED_ID and not people
