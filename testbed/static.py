"""The static check: everything that can be told of a home without booting it."""

import os
import tempfile
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from ..base.durable import naming_full_disk
from ..base.threads import in_thread
from ..harness import commands, lint, output
from ..harness.findings import Finding
from ..harness.home import Home
from ..harness.lint import Config, ConfigFile
from ..harness.versions import Dsh
from .hometree import HomeTree


@dataclass(frozen=True)
class Subject:
    """A home as the static check sees it, be it on disk or in the store."""

    home: Home
    config: Config
    exists: Callable[[Path], bool]
    is_real_folder: Callable[[str], bool]
    file_at: Callable[[Path], ConfigFile | None]

    @classmethod
    def live(cls, home: Home) -> "Subject":
        return cls(home, lint.read_config(home), Path.exists, home.is_real_folder, lint.read_file)

    @classmethod
    def of(cls, tree: HomeTree) -> "Subject":
        return cls(tree.home, tree.config, tree.exists, tree.is_folder, tree.file_at)

    def read(self, dsh: Dsh) -> list[Finding]:
        """The part of the check that does not run dsh."""
        findings = lint.check_files(self.home, dsh, self.config, self.exists)
        findings += lint.check_data_roots(self.home, self.config, _can_hold_files)
        return self.located(findings + lint.check_core_copies(self.home, self.is_real_folder))

    def located(self, findings: Iterable[Finding]) -> list[Finding]:
        return [lint.locate(self.home, self.config, finding) for finding in findings]


def _can_hold_files(folder: Path) -> bool:
    nearest = next(each for each in (folder, *folder.parents) if os.path.exists(each))
    return nearest.is_dir() and os.access(nearest, os.W_OK)


def is_certain(finding: Finding) -> bool:
    """dsh itself has shown this to be fatal. The rest of the static check is forecast, which a trial may overrule."""
    return finding.fatal and finding.kind in ("syntax", "bom", "bundle")


@dataclass(frozen=True)
class StaticCheck:
    scratch: Path
    port: int
    environment: Mapping[str, str]

    async def run(self, subject: Subject, read: list[Finding], dsh: Dsh, modules: Path) -> list[Finding]:
        """All problems at once: those that `subject.read` gave, and those of the composition."""
        home = subject.home
        composed, unparsable = await self._compose(subject, dsh, modules)
        read = [*read, *subject.located(unparsable)]
        if composed.status == 0:
            # dsh has read these files, whatever our parser made of them.
            read = [each for each in read if each.kind != "syntax" or each.file not in (*home.patches, home.manifest)]
            return read + subject.located(
                lint.check_composition(home, dsh, self.port, composed.stdout, composed.stderr)
            )
        if any(finding.fatal and (finding.kind == "syntax" or finding.file in home.extra_patches) for finding in read):
            return read
        if rejected_boms := lint.find_rejected_boms(home, subject.config, composed.stderr):
            return [*read, *rejected_boms]
        detail = f"dsh cannot compose its configuration: {output.last_words(composed.stderr) or composed.stderr[-300:]}"
        return [*read, Finding("syntax", "dsh", detail, fatal=True)]

    async def _compose(self, subject: Subject, dsh: Dsh, modules: Path) -> tuple[commands.Finished, list[Finding]]:
        """In a throwaway home of just the files that it reads, because composing also writes."""
        home = subject.home
        with naming_full_disk("run the static check"):
            self.scratch.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
                copy = home.make_copy_at(Path(folder))
                (copy.path / copy.folder).mkdir(parents=True)
                for path in (*home.patches, home.manifest, home.exemptions):
                    if path in subject.config:
                        (copy.path / path).parent.mkdir(parents=True, exist_ok=True)
                        (copy.path / path).write_bytes(lint.encode(subject.config[path].text))
                # Bundle by bundle: dsh tidies node_modules, and must not do so to the real one.
                for bundle in lint.bundles(home, subject.config):
                    if (modules / bundle).exists():
                        (link := copy.path / copy.modules / bundle).parent.mkdir(parents=True, exist_ok=True)
                        link.symlink_to(modules / bundle)
                plugins = await in_thread(_copy_code, subject, copy.path)
                composed = await commands.compose(dsh, copy, commands.also_parsing(list(plugins), self.environment))
                errors = ((plugin, lint.read_file(Path(f"{file}.error"))) for file, plugin in plugins.items())
                unparsable = [lint.unparsable(dsh, *plugin, error.text) for plugin, error in errors if error]
        return replace(composed, stderr=composed.stderr.replace(folder, str(home.path))), unparsable


def _copy_code(subject: Subject, folder: Path) -> dict[Path, tuple[str, Path]]:
    """Each copy, with its row and its original."""
    copies: dict[Path, tuple[str, Path]] = {}
    for row, module in lint.local_plugins(subject.home, subject.config).items():
        if (file := subject.file_at(module)) and len(content := lint.encode(file.text)) <= lint.MOST_CONFIG_BYTES:
            (copy := folder / f"code-{len(copies)}").write_bytes(content)
            copies[copy] = row, module
    return copies
