"""An exported bundle names nobody, and can still tell whom it was trained on."""

import hashlib
import shutil

import pytest
from cohorts import audit, save_segments
from helpers import save, scan, write_folder

from dcpseg.scripts.cohort.audit_leaks import leaks_from, trained_identities
from dcpseg.scripts.cohort.layouts import find_cohort
from dcpseg.scripts.cohort.memory import sealed
from dcpseg.scripts.files import write_json
from dcpseg.scripts.model.shareable import doubtful_names


def doubted(root, names):
    """Of a run whose labels have these segments, before and after its data has moved."""
    data = write_folder(root / "data", len(names), 0)
    for seed, name in enumerate(names):
        save_segments(data / "labels" / f"case{seed}.seg.nrrd", scan(seed)[1] % 2, {1: name})
    write_json(root / "datalist.json", find_cohort(data).datalist())
    before = doubtful_names({names[0]: 1}, find_cohort(root / "datalist.json"))
    shutil.rmtree(data)
    return before, doubtful_names({names[0]: 1}, find_cohort(root / "datalist.json"))


@pytest.mark.parametrize("name", ["Okafor Ngozi", "smith_liver", "Mark White", "JSmith"])
@pytest.mark.parametrize("others", [0, 2])
def test_a_name_that_only_one_persons_label_has_is_withheld(tmp_path, name, others):
    assert doubted(tmp_path, [name, *["Segment_1"] * others]) == ([name], [name])


@pytest.mark.parametrize("names", [["Left_Kidney"], ["Parotid L", "Segment_1"], ["white matter"], ["Leber"] * 2])
def test_anatomy_and_names_that_recur_are_kept(tmp_path, names):
    assert doubted(tmp_path, names)[0] == []


def test_sealed_identities_catch_a_leak_but_give_no_name_away(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "ours"))
    for name, seed in (("old/patient1_visit1", 0), ("old/b", 1), ("new/c", 2)):
        save(tmp_path / f"{name}.nii", scan(seed)[0])
    for name, seed in (("patient1_visit2", 3), ("renamed", 1), ("patient2", 4)):
        save(tmp_path / "new" / "test" / f"{name}.nii", scan(seed)[0])
    identities = trained_identities(audit(tmp_path / "old"))
    held = set(map(sealed, identities))
    new = audit(tmp_path / "new")
    subject, copy = leaks_from(held, new, "the bundle")
    assert "its subject 'patient1'" in subject and "renamed.nii is held out" in copy
    assert set(map(sealed, held)) == held
    guesses = [*identities, *(hashlib.sha256(text.encode()).hexdigest()[:24] for text in identities)]
    assert not any(guess in token for guess in guesses for token in held)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "theirs"))
    assert list(leaks_from(held, new, "the bundle")) == [copy]
