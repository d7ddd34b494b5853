"""Tests that an erasure leaves no stale copy of a row in the database's pages."""

import random
import re
import shutil

from benchmarks.old_registers import build_case_attributes, create_format_2_register
from needlepoint.nuclei.case_measurements import PackedPhoto
from needlepoint.register.domain.entry_validation import create_revision
from needlepoint.register.erasure import search
from needlepoint.register.integrity import IntegrityResult, check_register
from needlepoint.register.revising import apply_revision


def revise_random_cases(driver, keys, rng, case_count):
    """Give `case_count` of `keys` a note of random length that repeats the case id, and change some indexed texts."""
    with driver.register.open_write_transaction() as store:
        cases = []
        for case in store.find_by_keys(rng.sample(keys, case_count)).values():
            changes = {"aspirator": f"{case.case_id} " * rng.randrange(8), "name": f"{case.name[:30]} {rng.random()}"}
            revision = create_revision("Ng", changes, f"{case.case_id} " * rng.choice([1, 5, 40, 600]))
            cases.append(apply_revision(driver.register, store.catalog, case, revision))
        store.save_cases(cases)


def test_no_erased_byte_remains_after_heavy_churn(create_driver, wdbc_batch, tmp_path):
    case_count = 3000
    create_format_2_register(wdbc_batch, tmp_path / "home", case_count, photo_count=200, photo_bytes=6000)
    driver = create_driver(tmp_path / "home")
    other_driver = create_driver(shutil.copytree(tmp_path / "home", tmp_path / "other"))
    cases = driver.load_cases()
    keys = list(cases)
    rng = random.Random(0)
    for _ in range(6):
        revise_random_cases(driver, keys, rng, 300)
        revise_random_cases(other_driver, keys, rng, 50)
        for key in rng.sample(keys, 5):
            image = cases[key].case_id.encode() * rng.choice([3, 300, 3000])
            driver.attach_photo(key, PackedPhoto("field 2", image, key.encode()))
    other_driver.create_backup(tmp_path / "backup")
    driver.restore_backup(tmp_path / "backup")
    erased_texts = set()
    for _ in range(3):
        erased_cases = driver.register.load_cases(rng.sample(keys, 200))
        scope = search.ErasureScope(tuple(search.build_case_candidate(case, "", True) for case in erased_cases), (), ())
        search.erase_patient_data(driver.register, scope, scope.candidates, "Ng")
        for case in erased_cases:
            keys.remove(case.key)
            surname = build_case_attributes(int(case.case_id[4:]), case_count)["name"].split()[1]
            uids = (revision.uid for revision in case.revisions)
            digest_halves = (digest[:32] for digest in case.file_digests)
            erased_texts |= {
                text.lower().encode() for text in (case.case_id, case.patient_id, surname, *uids, *digest_halves)
            }
        content = b" ".join(driver.read_files().values()).lower()
        stored_texts = {
            text
            for pattern in (rb"fna-\d{6}", rb"h\d{6}", rb"surname[a-j]{6}", rb"[0-9a-f]{32}")
            for text in re.findall(pattern, content)
        }
        assert cases[keys[0]].case_id.lower().encode() in stored_texts
        assert not stored_texts & erased_texts
        revise_random_cases(driver, keys, rng, 200)
    assert check_register(driver.register) == IntegrityResult()
    assert driver.load_cases().keys() == set(keys)
