import tomllib

import pytest
from federations import ROOT

from fudws_core.errors import FudwsError
from fudws_core.hardware import cpu_allowance
from fudws_core.settings import Settings
from server_app.run_config import declared_keys, join_names, read_run_config, split_names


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
    assert project["tool"]["flwr"]["app"]["config"] == declared_keys()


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
