"""The profile's package.json: which packages are installed, and which of them are mounted as bundles."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from .home import STOCK_BUNDLES
from .yamltext import as_list, as_mapping


def is_package_name(name: str) -> bool:
    return re.fullmatch(r"(@[\w-][\w.-]*/)?[\w-][\w.-]*", name) is not None


def package_of(path: str) -> str:
    """Of what is imported by this name, or lies at this path below `node_modules`."""
    return "/".join(path.split("/")[: 2 if path.startswith("@") else 1])


@dataclass(frozen=True)
class Manifest:
    fields: dict[str, Any]

    @classmethod
    def parse(cls, text: str | None) -> "Manifest | None":
        try:
            fields = as_mapping(json.loads(text or ""))
        except (ValueError, RecursionError):
            return None
        return cls(fields) if fields else None

    @classmethod
    def stock(cls, profile: str, bundles: Iterable[str] = ()) -> "Manifest":
        bare = cls({"name": f"dsh-profile-{profile}", "private": True, "dependencies": {}})
        return bare.with_bundles([*STOCK_BUNDLES, *bundles])

    @classmethod
    def salvaged(cls, profile: str, broken_text: str) -> "Manifest":
        """A stock manifest with the bundles and dependencies that can still be made out in the text."""

        def section(name: str) -> str:
            return re.split(r"[]}]", broken_text.partition(f'"{name}"')[2], maxsplit=1)[0]

        listed = filter(is_package_name, re.findall(r'"([^"\s,]+)"', section("bundles")))
        bundles = [name for name in listed if name not in STOCK_BUNDLES]
        dependencies = dict(re.findall(r'"([^"]+)"\s*:\s*"([^"]+)"', section("dependencies")))
        return cls({**cls.stock(profile, bundles).fields, "dependencies": dependencies})

    def __str__(self) -> str:
        return json.dumps(self.fields, indent=2, ensure_ascii=False) + "\n"

    @property
    def dependencies(self) -> dict[str, str]:
        return as_mapping(self.fields.get("dependencies"))

    @property
    def bundles(self) -> list[str]:
        profile = as_mapping(as_mapping(self.fields.get("dsh")).get("profile"))
        return [name for name in as_list(profile.get("bundles")) if isinstance(name, str)]

    def with_bundles(self, bundles: list[str]) -> "Manifest":
        dsh = as_mapping(self.fields.get("dsh"))
        profile = {**as_mapping(dsh.get("profile")), "bundles": bundles}
        return replace(self, fields={**self.fields, "dsh": {**dsh, "profile": profile}})

    def without_bundle(self, name: str) -> "Manifest":
        return self.with_bundles([bundle for bundle in self.bundles if bundle != name])

    def with_package_as_in(self, other: "Manifest", name: str) -> "Manifest":
        """This manifest, but with one package's version and place among the bundles taken from `other`."""
        dependencies = {**self.dependencies, name: other.dependencies.get(name)}
        dependencies = {package: spec for package, spec in dependencies.items() if spec is not None}
        bundles = [bundle for bundle in self.bundles if bundle != name or name in other.bundles]
        if name in other.bundles and name not in bundles:
            bundles.insert(other.bundles.index(name), name)
        fields = {**self.fields, "dependencies": dependencies}
        if not dependencies and "dependencies" not in other.fields:
            del fields["dependencies"]
        return replace(self, fields=fields).with_bundles(bundles)
