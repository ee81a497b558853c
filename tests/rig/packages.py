"""Plugins as packages, for `dsh plugin`."""

import json
import shutil

from .deployment import write


def bundle(folder, name, code, version="1.0.0"):
    manifest = {"name": name, "version": version, "type": "module", "main": "index.js"}
    write(folder / "package.json", json.dumps(manifest | {"dsh": {"bundle": {"patch": "./cordis.patch.yml"}}}))
    write(folder / "cordis.patch.yml", f"- insert:\n    - id: {name}\n      name: {name}\n")
    write(folder / "index.js", code)
    return folder


def tarball(root, name, code, version="1.0.0"):
    bundle(root / "package", name, code, version)
    return shutil.make_archive(str(root / f"{name}-{version}"), "gztar", root, "package")


def signing_in(version):
    """Code that leaves its version in dsh's workspace as it loads."""
    return f"import fs from 'node:fs'\nexport const apply = () => fs.writeFileSync('loaded.txt', '{version}')\n"
