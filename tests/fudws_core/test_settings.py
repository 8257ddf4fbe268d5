import re
import tomllib

import pytest
from federations import ROOT, operate

from fudws.compare.baselines import REFERENCES
from fudws_core.errors import FudwsError
from fudws_core.hardware import cpu_allowance
from fudws_core.methods.fudws_paper import PaperSettings
from fudws_core.methods.table import METHODS, find_method
from fudws_core.settings import Settings, kebab
from server_app.run_config import declared_keys, join_names, read_run_config, split_names
from server_app.workspace.requests import unfinished


def test_the_commented_file_reads_back_also_as_windows_saves_it(tmp_path):
    settings, path = Settings(rounds=7, weights='C:\\a "b".safetensors'), tmp_path / "fudws.toml"
    path.write_text(settings.to_toml(), encoding="utf-8-sig", newline="\r\n")
    assert Settings.read(path) == settings


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("learning-rat = 0.1", "Did you mean 'learning-rate'"),
        ("learning-rate = nan", "finite"),
        ("rounds = -1", "rounds = -1"),
        ("rounds = true", "rounds = True"),
        ('optimizer = "adam"', "adamw"),
        ("rounds = ", "not valid TOML"),
        ("batch-size = 4\nbatch_size = 8", "twice"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, text, message):
    (tmp_path / "fudws.toml").write_text(text)
    with pytest.raises(FudwsError, match=message):
        Settings.read(tmp_path / "fudws.toml")


def test_pyproject_declares_every_run_config_key():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    methods = map(find_method, [*METHODS, *REFERENCES.values()])
    own = {kebab(name) for m in methods if m.settings for name in m.settings.model_fields}
    assert project["tool"]["flwr"]["app"]["config"].keys() == declared_keys().keys() | own


def test_a_baseline_s_settings_are_its_own_and_a_new_file_shows_none(trained):
    text = Settings().to_toml()
    assert not re.search("paper|fedosd|federaser|recovery-rounds|keep-history", text)
    changed = Settings().changed({"paper_prune_threshold": 0.5, "recovery_rounds": 2})
    assert Settings.parse(tomllib.loads(changed.to_toml()), "") == changed
    assert PaperSettings.of(changed).paper_prune_threshold == 0.5
    request = {"names": "west", "method": "fudws-paper", "accept_unverified": True}
    with pytest.raises(FudwsError, match="Did you mean 'paper-prune-threshold'"):
        operate(trained, "forget", **request, paper_prune_treshold=0.5)
    assert not unfinished(trained)


def test_run_config_refuses_a_relative_path():
    with pytest.raises(FudwsError, match="absolute"):
        read_run_config({"operation": "train", "workspace": "here"})


def test_names_with_commas_and_quotes_survive_run_config():
    names = ["St Mary's, London", 'the "new" wing']
    assert split_names(join_names(names)) == names


def test_a_container_s_quota_limits_the_threads(tmp_path):
    (tmp_path / "cpu.max").write_text("50000 100000\n")
    assert cpu_allowance(tmp_path) == 1
    (tmp_path / "cpu.max").write_text("max 100000\n")
    assert cpu_allowance(tmp_path) == cpu_allowance(tmp_path / "absent")
