import pytest
from dshd.base.errors import Refused
from dshd.harness.address_overrides import make_address_overrides
from dshd.harness.isolation import Move
from dshd.harness.lint import ConfigFile
from dshd.harness.options import DshOptions
from dshd.supervisor import settings

from .homes import HOME


def test_options_of_a_running_dsh_are_kept_with_absolute_paths_and_without_those_that_dshd_sets():
    arguments = "web --from-default-profile web --patch a.yml --patch=/b.yml --no-open --port 1 --tls-cert=../c.pem"

    options = DshOptions.from_arguments([*arguments.split(), "--trusted-host", "x", "y:1", "--new"], "/work/dir")

    assert options.patches == ("/work/dir/a.yml", "/b.yml")
    assert options.web_arguments == ["--tls-cert", "/work/c.pem", "--trusted-host", "x", "y:1", "--new"]
    assert DshOptions.parse(options.arguments, "/elsewhere") == options


@pytest.mark.parametrize(
    ("arguments", "origin"),
    [
        ("", "http://127.0.0.1:80"),
        ("--host 10.0.0.1 --host=10.0.0.2", "http://10.0.0.2:80"),
        ("--host ::1 --tls-cert c --tls-key k", "https://[::1]:80"),
        ("--public-url https://proxy.example/", "http://127.0.0.1:80"),
    ],
)
def test_the_origin_follows_the_host_and_tls_options(arguments, origin):
    assert DshOptions.parse(arguments.split(), "/").get_origin(80) == origin


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("web --host a", "give only options"),
        ("--port 1", "dshd's own --port"),
        ("--profile=tui", "dshd's own --profile"),
        ("--from-default-profile web", "replace the profile"),
        ("--dump-config", "exit instead"),
        ("--patch", "takes one value, and got 0"),
        ("--host=", "takes one value, and got 0"),
        ("--patch a b", "takes one value, and got 2"),
    ],
)
def test_an_option_that_cannot_be_passed_on_is_refused_with_its_cause(arguments, cause):
    with pytest.raises(Refused, match=cause):
        DshOptions.parse(arguments.split(), "/")
    with pytest.raises(Refused, match=f"line 2: dsh_args: .*{cause}"):
        settings.parse(f"\ndsh_args: {arguments}".encode(), "dshd.yaml")


@pytest.mark.parametrize("value", ["--host ::1 --patch 'a b'", "[--host, '::1', --patch, a b]"])
def test_the_setting_is_a_command_line_or_a_list(value):
    assert settings.parse(f"dsh_args: {value}".encode(), "dshd.yaml").dsh_args == ["--host", "::1", "--patch", "a b"]


def test_a_patch_file_is_a_path_of_the_home_or_an_external_one():
    home = HOME.with_patch_files([f"{HOME.path}/more/a.yml", "/etc/dsh/b.yml"])

    assert home.extra_patches == ("more/a.yml", ".external/etc/dsh/b.yml")
    assert home.extra_patch_files == (f"{HOME.path}/more/a.yml", "/etc/dsh/b.yml")
    assert home.make_copy_at(HOME.path / "copy").extra_patch_files[1] == f"{HOME.path}/copy/.external/etc/dsh/b.yml"
    assert not any(map(home.is_hot_loaded, home.extra_patches))


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ("name: ./my plugin.mjs # mine", 'name: "/etc/dsh/my plugin.mjs" # mine'),
        ("{ id: a, name: '../a.mjs' }\r\n", '{ id: a, name: "/etc/a.mjs" }\r\n'),
        ('{"name": "./a.mjs"}', '{"name": "/etc/dsh/a.mjs"}'),
        ("name: some-package", "name: some-package"),
    ],
)
def test_a_copy_of_an_external_patch_names_its_plugins_by_absolute_path(row, expected):
    home = HOME.with_patch_files(["/etc/dsh/b.yml"])

    assert Move(home, home.make_copy_at(HOME.path / "copy")).config_text(home.extra_patches[0], row) == expected


@pytest.mark.parametrize(
    ("row_id", "config", "expected"),
    [
        ("webserver", "{host: 127.0.0.2, port: !!js a}", [{"host": "127.0.0.1", "port": {"__jsExpr": "a"}}]),
        ("webserver", "{host: 127.0.0.1}", []),
        ("webserver", "{host: 0.0.0.0}", []),
        ("webserver", "{host: localhost}", []),
        ("web-runtime", "{publicUrl: 'https://a.example/', printUrl: true}", [{"printUrl": True}]),
        ("web-runtime", "{publicUrl: 'a.example'}", []),
    ],
)
def test_a_copy_loses_a_valid_address_and_keeps_an_invalid_one(row_id, config, expected):
    patch = ConfigFile(f"- id: {row_id}\n  config: {config}\n", 0o600)

    assert [row["config"] for row in make_address_overrides(HOME, {HOME.patch: patch})] == expected
