"""dsh's home: which files are configuration, which are generated, and which are the user's data."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from .places import STATE

HOME_PATCH = "cordis.patch.yml"
SETTINGS = "settings.yaml"
ENV = ".env"
CREDENTIALS = ".credentials.yaml"
DESKS = f"{STATE}/desks"  # workspaces: what is in them is no part of the home, and is never copied with it
PROFILES = "profiles"
PRESETS = ".agent-presets"
CHATS = "sessions"
STORAGE = "storages"
WORKSPACES = f"{STORAGE}/workspace.json"
EXTERNAL = ".external"  # in a snapshot or a copy, the `--patch` file /a/b.yml is .external/a/b.yml
LINKED = ".linked"  # in a snapshot, the code /a/plugin that a link in the profile points to is .linked/a/plugin
LINK_RECORDS = ".links"  # in a snapshot, the text of each link whose target it holds in the link's place

# Read afresh for every chat, so a change needs no restart and can never stop a boot.
GUIDANCE = ("AGENTS.md", "skills")
DATA = (CHATS, STORAGE, "attachments")
# Schedules, chat connectors and turns to resume: a dsh that has a copy of these runs them a second time.
JOB_DATA = re.compile(rf"{STORAGE}/(schedule|im_\w+|session_auto_resume)(\.json$|/)")
OWN_DATA = (CHATS, "attachments", WORKSPACES)  # the rest may be a plugin's
DATA_ROWS = {"session-persistence-jsonl": CHATS, "storage-json": STORAGE}
DISPOSABLE = ("logs", "cache", "llm-deepseek", ".anonymous-user-id", f"{SETTINGS}.imported")

STOCK_PROFILE = "web"
STOCK_BUNDLES = ("@deepseek-ai/dsh-base", "@deepseek-ai/dsh-web-app")


def is_within(path: str, *folders: str) -> bool:
    return any(path == folder or path.startswith(f"{folder}/") for folder in folders)


@dataclass(frozen=True)
class Home:
    """One profile of one home. Every `str` path is relative to the home."""

    path: Path
    profile: str = STOCK_PROFILE
    extra_patches: tuple[str, ...] = field(default=(), compare=False)
    """The paths of the `--patch` files."""
    is_copy: bool = field(default=False, compare=False)
    """A trial's or the twin's home, which has its own copies of the files under `EXTERNAL`."""

    def with_patch_files(self, files: Iterable[str]) -> "Home":
        """Return this home with the `--patch` files at the absolute paths `files`."""
        paths: list[str] = []
        for file in map(Path, files):
            real_file = file.parent.resolve() / file.name
            path = os.path.relpath(real_file, self.path)
            paths.append(f"{EXTERNAL}{file}" if is_within(path, "..", STATE, *DATA) else path)
        return replace(self, extra_patches=tuple(paths))

    def make_copy_at(self, path: Path) -> "Home":
        return replace(self, path=path, is_copy=True)

    def get_location(self, path: str) -> Path:
        """Return where `path` is on disk."""
        return Path(path.removeprefix(EXTERNAL)) if path in self.external_patches else self.path / path

    @property
    def external_patches(self) -> tuple[str, ...]:
        """The paths of the `--patch` files that are outside the home on disk."""
        return () if self.is_copy else tuple(path for path in self.extra_patches if is_within(path, EXTERNAL))

    @property
    def extra_patch_files(self) -> tuple[str, ...]:
        return tuple(str(self.get_location(path)) for path in self.extra_patches)

    @property
    def folder(self) -> str:
        return f"profiles/{self.profile}"

    @property
    def real_profile_directory(self) -> Path:
        """Where the profile is on disk, if it or `profiles` is a link."""
        return (self.path / self.folder).resolve()

    @property
    def patch(self) -> str:
        return f"{self.folder}/cordis.patch.yml"

    @property
    def manifest(self) -> str:
        return f"{self.folder}/package.json"

    @property
    def modules(self) -> str:
        return f"{self.folder}/node_modules"

    @property
    def shared_modules(self) -> str:
        """Before 0.2, dsh links its own packages here at each boot."""
        return "profiles/node_modules"

    @property
    def exemptions(self) -> str:
        return f"{self.folder}/compatibility.json"

    @property
    def workspace_file(self) -> str:
        return f"{self.folder}/pnpm-workspace.yaml"

    @property
    def patches(self) -> tuple[str, ...]:
        """In the order in which dsh applies them."""
        return self.patch, HOME_PATCH, *self.extra_patches

    @property
    def config_files(self) -> tuple[str, ...]:
        """What dsh reads before it loads any plugin."""
        return *self.patches, self.manifest, self.exemptions, SETTINGS, ENV, CREDENTIALS

    @property
    def install_records(self) -> tuple[str, ...]:
        """pnpm's account of `node_modules`. They hold paths that are only right in one place."""
        own = (".modules.yaml", ".pnpm/lock.yaml", ".pnpm-workspace-state-v1.json", ".package-map.json")
        return f"{self.folder}/pnpm-lock.yaml", *(f"{self.modules}/{name}" for name in own)

    @property
    def belongings(self) -> tuple[str, ...]:
        """Configuration and code: what a snapshot holds."""
        extra_patches = (path for path in self.extra_patches if not is_within(path, self.folder, HOME_PATCH))
        return self.folder, HOME_PATCH, SETTINGS, ENV, CREDENTIALS, PRESETS, *GUIDANCE, *extra_patches

    @property
    def generated(self) -> tuple[str, ...]:
        """What dsh writes inside the profile by itself, as names or globs."""
        names = ("cordis.yml", ".dsh-module-fallback", ".plugin-manager", "*.lock", "*.tmp")
        return tuple(f"{self.folder}/{name}" for name in names)

    def patch_of(self, bundle: str) -> str:
        """By custom; its manifest may name another."""
        return f"{self.modules}/{bundle}/cordis.patch.yml"

    def skills(self) -> Iterator[Path]:
        return self.path.glob("skills/*/SKILL.md")

    def can_change_a_boot(self, path: str) -> bool:
        """Unlike guidance, and the logs and state that plugins keep beside their code."""
        is_code = re.search(r"\.([cm]?[jt]s|node|ya?ml)$|(^|/)package\.json$", path) is not None
        return path in self.config_files or (is_code and not is_within(path, *GUIDANCE))

    def is_hot_loaded(self, path: str) -> bool:
        """Whether a running dsh has taken up a change to this file without a restart."""
        return is_within(path, self.patch, HOME_PATCH, SETTINGS, CREDENTIALS, LINK_RECORDS, *GUIDANCE)

    def why_off_limits(self, path: str) -> str | None:
        """Why a change set may not name this path."""
        if path == CREDENTIALS:
            return "it holds credentials, which only dsh may change"
        if is_within(path, *DATA):
            return "it is the user's data, not configuration"
        if is_within(path, STATE):
            return "it is dshd's own state"
        if is_within(path, EXTERNAL):
            return "it is outside the home"
        return None

    def module_path(self, patch: str, name: str) -> Path | None:
        """The file that a row's `name` stands for; None for a package."""
        if not name.startswith(("/", "./", "../")):
            return None
        return self.get_location(patch).parent / name

    def unit_of(self, path: str) -> str:
        """A plugin's files only work as a set: this is the folder that holds them, or else the path itself."""
        if not path.startswith(f"{self.folder}/"):
            return path
        parts = PurePosixPath(path).relative_to(self.folder).parts
        return "/".join([self.folder, *parts[: 2 if parts[0] == "plugins" else 1]])

    def is_real_folder(self, path: str) -> bool:
        return (self.path / path).is_dir() and not (self.path / path).is_symlink()
