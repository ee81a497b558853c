import os
import random
import subprocess

import pytest
from dshd.plans.workspace import Scanner
from rig.deployment import write
from rig.programs import system_program


@pytest.fixture
def scanner(tmp_path):
    (tmp_path / "w").mkdir()
    return Scanner(tmp_path / "scans")


def changed_by(scanner, folder, files):
    before = scanner.fingerprint(str(folder))
    for path, text in files.items():
        (folder / path).unlink() if text is None else write(folder / path, text)
    return scanner.changes(before, scanner.fingerprint(str(folder)))


def seen_by_git(folder):
    git = [system_program("git"), "-C", folder, "-c", "core.excludesFile="]
    subprocess.run([*git, "init", "-q"], check=True)
    return sorted(
        subprocess.check_output([*git, "ls-files", "-z", "-o", "--exclude-standard"], text=True).split("\0")[:-1]
    )


def test_it_sees_what_git_sees_under_random_rules(scanner, tmp_path):
    rng, folder = random.Random(1), tmp_path / "w"
    empty = scanner.fingerprint(str(folder))
    names = ("x.py", "x.log", ".env", "build/x.py", "build/b/y", "b/build", "文 件", "[a]", "#x", "z ")
    for path in (f"{above}{name}" for above in ("", "a/", "a/deep/") for name in names):
        write(folder / path, "x")
    seen_by_git(folder)
    patterns = [
        "*",
        "*/",
        "*.py",
        "build",
        "build/",
        "/build",
        "build/**",
        "build/x.py",
        "**/b",
        "a/**/x.*",
        ".*",
        ".git*",
    ]
    patterns += ["[z-a]", "[^x]*", "x.[l-p]*", r"\[a]", r"\#x", "#x", "z\\ ", "x.log  ", "deep/*", "?", "/", "", "文*"]

    for _ in range(150):
        for file in (".gitignore", "a/.gitignore", ".git/info/exclude"):
            lines = (rng.choice(["", "", "!"]) + each for each in rng.sample(patterns, rng.randint(0, 4)))
            write(folder / file, "\ufeff" * (file == "a/.gitignore") + "\r\n".join(lines))
        assert sorted(scanner.changes(empty, scanner.fingerprint(str(folder))).changed) == seen_by_git(folder)


def test_what_cannot_be_read_is_left_out(scanner, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, _: not path.endswith("/pgdata"))  # root may read anything
    assert changed_by(scanner, tmp_path / "w", {"pgdata/x": "", "y": ""}).changed == ["y"]


def test_edits_removals_modes_and_new_rules_show_and_no_content_is_kept(scanner, tmp_path):
    folder = tmp_path / "w"
    changed_by(scanner, folder, {"a/x": "a secret of the workspace", "a/y": "1", "a/z": "1", ".gitignore": "z"})

    changes = changed_by(scanner, folder, {"a/x": None, "a/y": "2", "a/new": "", "a/z": "2", "node_modules/x": ""})

    assert (changes.changed, changes.altered) == (["a/new", "a/x", "a/y"], ["a/x", "a/y"])
    assert changed_by(scanner, folder, {".gitignore": "q"}).changed == [".gitignore", "a/z"]
    before = scanner.fingerprint(str(folder))
    assert Scanner(tmp_path / "other").fingerprint(str(folder)) == before
    (folder / "a/y").chmod(0o755)
    assert scanner.fingerprint(str(folder)) != before
    assert not any(b"a secret" in each.read_bytes() for each in (tmp_path / "scans").iterdir())
