"""Tests of the patient key and of the comparison of identities."""

import pytest

from needlepoint.register.domain.patient import IdentityMatch, PatientIdentity, find_shared_ids


@pytest.mark.parametrize(("patient_id", "other_id"), [("00123", "123"), ("h-77", "H 77"), ("123.0", "123")])
def test_spellings_of_one_id_have_one_key(patient_id, other_id):
    assert PatientIdentity(patient_id).get_key() == PatientIdentity(other_id).get_key() != ""


@pytest.mark.parametrize("patient_id", ["", "0", "000", "unknown", "N/A", "999999", "xxx", "-"])
def test_placeholder_identifies_nobody(patient_id):
    identity = PatientIdentity(patient_id)
    assert identity.get_key() == ""
    assert identity.compare(identity) is IdentityMatch.UNKNOWN


@pytest.mark.parametrize(
    ("other", "expected_match"),
    [
        (PatientIdentity("0123"), IdentityMatch.SAME),
        (PatientIdentity("124", "Ann Lee", "1960-01-02"), IdentityMatch.DIFFERENT),
        (PatientIdentity("123", "Bea Rao"), IdentityMatch.CONFLICTING),
        (PatientIdentity("", "LEE, Ann", "1960-01-02"), IdentityMatch.SAME),
        (PatientIdentity("", "Ann Lee"), IdentityMatch.POSSIBLE),
        (PatientIdentity("", "Ann Lee", "1971-03-04"), IdentityMatch.CONFLICTING),
        (PatientIdentity("unknown", "Bea Rao"), IdentityMatch.DIFFERENT),
    ],
)
def test_comparison_is_symmetric(other, expected_match):
    identity = PatientIdentity("123", "Ann Lee", "1960-01-02")
    assert identity.compare(other) is other.compare(identity) is expected_match


def test_id_of_many_people_identifies_nobody():
    identities = [PatientIdentity("555", name) for name in ("Ann Lee", "Bea Rao", "Cy Oke")]
    assert not find_shared_ids([*identities[:2], *identities[:2]])
    shared_ids = find_shared_ids(identities)
    assert shared_ids == {"555"}
    assert len({identity.get_key(shared_ids) for identity in identities}) == 3
