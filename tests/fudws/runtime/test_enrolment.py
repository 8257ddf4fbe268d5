"""Addresses, certificates, kits and keys: all that comes before a connection."""

import json
from datetime import UTC, datetime, timedelta

import pytest
import yaml
from cryptography import x509
from deployments import Deployment as Federation
from federations import CLASSES, command, draw_domain, operate, write_domain

from fudws.runtime.coordinator.certificates import Certificates, read_certificate
from fudws.runtime.coordinator.deployment import Deployment
from fudws.runtime.flower.bundle import bundle_hash
from fudws.runtime.silo.route import Route
from fudws_core.addresses import parse_address
from fudws_core.errors import FudwsError
from fudws_core.keys import read_public_key
from fudws_core.policy import Policy, SiloHome
from server_app.workspace import Workspace, hold, is_held
from server_app.workspace.exports import export


def listed(folder):
    silos = json.loads(command("silo", "list", folder, "--json"))["silos"]
    return {silo["name"]: silo for silo in silos}


def certified_names(certificates):
    extensions = read_certificate(certificates.server).extensions
    names = extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    return {str(name.value) for name in names}


@pytest.fixture
def federation(tmp_path):
    return Federation(tmp_path, CLASSES)


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("FL.example.org", "fl.example.org:9092"),
        ("192.0.2.7:443", "192.0.2.7:443"),
        ("[2001:db8::1]", "[2001:db8::1]:9092"),
    ],
)
def test_addresses(text, meant):
    assert str(parse_address(text)) == meant


@pytest.mark.parametrize(
    "text",
    ["", "https://a.example", "a:0", "a:70000", "a b", "::1", "1.2.3", "é.example", "0.0.0.0"],
)
def test_a_bad_address_makes_no_workspace(text, tmp_path):
    with pytest.raises(FudwsError, match="--address"):
        command("init", tmp_path / "w", "--classes", "a,b", "--address", text)
    assert not (tmp_path / "w").exists()


@pytest.mark.parametrize("options", [["--classes", "a,b"], ["--address", "a.example"], []])
def test_init_names_what_it_lacks(options, tmp_path):
    with pytest.raises(FudwsError, match="--classes and --address"):
        command("init", tmp_path / "w", *options)


def test_the_certificate_carries_every_name_and_renewal_keeps_the_authority(tmp_path):
    folder = tmp_path / "w"
    command("init", folder, "--classes=b,a", "--address=a.example:443", "--address=192.0.2.7")
    certificates = Certificates(folder)
    assert certified_names(certificates) == {"a.example", "192.0.2.7", "127.0.0.1"}
    assert str(Deployment.of(Workspace(folder)).bound) == "0.0.0.0:443"
    authority = read_certificate(certificates.ca)
    command("renew", folder, "--address", "b.example")
    assert certified_names(certificates) == {"a.example", "b.example", "192.0.2.7", "127.0.0.1"}
    read_certificate(certificates.server).verify_directly_issued_by(authority)
    assert not any(path.stat().st_mode & 0o077 for path in (folder / "keys").iterdir())


def test_a_certificate_is_renewed_only_when_due(federation):
    certificates, deployment = Certificates(federation.folder), Deployment.of(federation.workspace)
    assert deployment.bound.host == "127.0.0.1"
    fresh = certificates.server.read_bytes()
    certificates.renew_if_due(deployment.dialled)
    assert certificates.server.read_bytes() == fresh
    certificates.issue(deployment.dialled, life=timedelta(days=3))
    certificates.renew_if_due(deployment.dialled)
    assert certificates.expiry > datetime.now(UTC) + timedelta(days=300)


def test_a_kit_can_reserve_a_gpu(federation):
    command("silo", "add", federation.folder, "a")
    kit = federation.folder / "kits" / "a"
    silo = yaml.safe_load((kit / "compose.gpu.yaml").read_text())["services"]["silo"]
    assert silo["deploy"]["resources"]["reservations"]["devices"][0]["capabilities"] == ["gpu"]
    assert "compose.gpu.yaml" in (kit / "README.md").read_text()


def test_a_kit_holds_no_secret_and_enrols_nobody(federation):
    command("silo", "add", federation.folder, "st {mary}'s", "--domain", "north")
    kit = federation.folder / "kits" / "st {mary}'s"
    files = {path.name: path.read_text() for path in kit.iterdir() if path.is_file()}
    assert files.keys() == {"README.md", "compose.yaml", "compose.gpu.yaml", "ca.crt", "silo.toml"}
    assert not any("PRIVATE" in text for text in files.values())
    assert bundle_hash() in files["README.md"] and federation.address in files["silo.toml"]
    assert "ports" not in yaml.safe_load(files["compose.yaml"])["services"]["silo"]
    assert listed(federation.folder)["st {mary}'s"]["state"] == "invited"
    assert not federation.workspace.history.silos


def test_the_key_joins_the_domain_of_its_kit_and_can_be_replaced(federation, tmp_path):
    federation.enrol("a", tmp_path, domain="north")
    federation.enrol("b", tmp_path)
    before, home = listed(federation.folder), federation.home("a")
    assert (before["a"]["domain"], before["a"]["state"]) == ("north", "enrolled")
    with pytest.raises(FudwsError, match="--replace"):
        command("silo", "keygen", "--silo", home.folder)
    lost = home.public_key.rename(tmp_path / "lost.pub")
    command("silo", "keygen", "--silo", home.folder, "--replace")
    command("silo", "add", federation.folder, "a", "--public-key", home.public_key)
    after = listed(federation.folder)
    assert after["b"] == before["b"] and after["a"]["key"] != before["a"]["key"]
    assert federation.workspace.history.silos["a"].public_key == read_public_key(home.public_key)
    with pytest.raises(FudwsError, match="once was"):
        command("silo", "add", federation.folder, "a", "--public-key", lost)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["b", "--public-key", "a/silo.pub"], "key of silo 'a'"),
        (["b", "--public-key", "a/silo.key"], "is a private key"),
        (["b", "--public-key", "a/ca.crt"], "is not the silo.pub"),
        (["a", "--domain", "other"], "for good"),
        (["../b"], "cannot name a silo"),
        (["b", "--data", "a"], "Leave out --data"),
        (["b", "--out", "workspace"], "folder of its own"),
    ],
)
def test_a_refused_enrolment_changes_nothing(federation, arguments, complaint, monkeypatch):
    federation.enrol("a", federation.root)
    before = listed(federation.folder)
    monkeypatch.chdir(federation.root)
    with pytest.raises(FudwsError, match=complaint):
        command("silo", "add", federation.folder, *arguments)
    assert listed(federation.folder) == before


def test_no_request_comes_between_an_enrolment_s_check_and_its_record(federation, monkeypatch):
    kept_out = []
    monkeypatch.setattr(
        "fudws.api.silos.enrol",
        lambda workspace, *_: kept_out.append(is_held(hold(workspace.folder / "inbox.lock", 0))),
    )
    federation.enrol("a", federation.root)
    assert kept_out == [True]


def test_two_bundles_can_be_approved_during_an_upgrade(federation, tmp_path):
    federation.invite("a", tmp_path)
    silo, newer = ("--silo", tmp_path / "a"), "ab" * 32
    command("silo", "approve", newer, *silo)
    assert federation.home("a").policy.approved_bundles == [bundle_hash(), newer]
    command("silo", "approve", "--remove", *silo)
    assert federation.home("a").policy.approved_bundles == [newer]
    with pytest.raises(FudwsError, match="64"):
        command("silo", "approve", newer[:8], *silo)


def test_the_policy_s_proxy_comes_before_the_environment_s(federation, tmp_path, monkeypatch):
    federation.invite("a", tmp_path)
    monkeypatch.setenv("https_proxy", "http://general.example:1")
    monkeypatch.setenv("no_proxy", "other.example")
    assert Route.of(federation.home("a")).proxy == "http://general.example:1"
    monkeypatch.setenv("no_proxy", "localhost")
    assert Route.of(federation.home("a")).proxy == ""
    federation.set_policy("a", proxy="http://own.example:2")
    assert Route.of(federation.home("a")).proxy == "http://own.example:2"
    with pytest.raises(FudwsError, match="http://HOST:PORT"):
        federation.set_policy("a", proxy="socks5://own.example:2")


def test_a_simulated_silo_joins_and_withdraws(trained, tmp_path):
    write_domain(tmp_path / "east.npz", *draw_domain(7))
    command("silo", "add", trained.folder, "east", "--data", tmp_path / "east.npz")
    assert "east" in operate(trained, "train", rounds=1).history.current.silos
    home = trained.simulated_home("east")
    assert home.pixels.exists()
    assert "NOT forgotten" in command("withdraw", "--silo", home.folder)
    assert not home.pixels.exists() and listed(trained.folder)["east"]["state"] == "leaving"
    assert "east" in operate(trained, "train", rounds=0).history.forgotten
    with pytest.raises(FudwsError, match="simulated"):
        command("serve", trained.folder)


def test_a_silo_that_has_lost_its_state_can_verify_on_its_images(trained, tmp_path, monkeypatch):
    export(trained, model := tmp_path / "model.safetensors")
    home = SiloHome.create(tmp_path / "kit", Policy(images="images"))
    arguments = ["verify", model, "--data", trained.simulated_home("west").images, "--json"]
    monkeypatch.setenv("FUDWS_SILO", str(home.folder))
    assert "Without the silo's state" in json.loads(command(*arguments, code=4))["assumptions"][0]
    with pytest.raises(FudwsError, match="no record of training"):
        command(*arguments, "--silo", home.folder)
    monkeypatch.setenv("FUDWS_SILO", str(trained.simulated_folder("west")))
    assert json.loads(command(*arguments, code=4))["assumptions"] == []
