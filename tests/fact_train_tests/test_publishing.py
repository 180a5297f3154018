"""Locking a folder of unfinished work, and moving finished files into place."""

import os
import stat
from pathlib import Path

import pytest

from fact_eval import FactError
from fact_train.harness.workspace import claim_folder, discard, publish


def test_a_claimed_folder_is_refused_to_others_until_it_is_released(tmp_path):
    folder = tmp_path / "work"
    with claim_folder(folder, tmp_path / "out"):
        for _ in range(2):  # A refusal must not take the lock away from its owner.
            with pytest.raises(FactError, match="Another process"), claim_folder(folder, folder):
                pass
        (folder / "half").write_text("done")
    with claim_folder(folder, tmp_path / "out"):
        pass
    assert os.listdir(folder) == ["half"]


def test_folders_that_were_made_in_vain_are_removed(tmp_path):
    (tmp_path / "mine").mkdir()
    with pytest.raises(ZeroDivisionError), claim_folder(tmp_path / "mine/a/b", tmp_path / "out"):
        raise ZeroDivisionError
    assert os.listdir(tmp_path / "mine") == []


def test_publishing_keeps_the_link_and_the_permissions_of_the_replaced_file(tmp_path):
    old, new, link = tmp_path / "old", tmp_path / "new", tmp_path / "link"
    old.write_text("old")
    old.chmod(0o600)
    link.symlink_to(old)
    new.write_text("new")
    publish(new, link)
    assert (link.is_symlink(), old.read_text(), new.exists()) == (True, "new", False)
    assert stat.S_IMODE(old.stat().st_mode) == 0o600


def test_discarding_a_link_leaves_the_folder_that_it_points_to(tmp_path):
    Path(tmp_path, "real", "inner").mkdir(parents=True)
    (tmp_path / "link").symlink_to(tmp_path / "real")
    discard(tmp_path / "link")
    assert os.listdir(tmp_path) == ["real"] and os.listdir(tmp_path / "real") == ["inner"]
