"""A dsh as a value, the order of its versions, and the few facts that only its version number can tell."""

from dataclasses import dataclass

from semver import Version


@dataclass(frozen=True)
class Dsh:
    command: tuple[str, ...]
    version: str
    """A SemVer version."""

    def __str__(self) -> str:
        return f"dsh {self.version}"

    @property
    def forgives_broken_rows(self) -> bool:
        """Whether the boot survives an optional row that fails. The static check predicts this without a boot."""
        return self.is_at_least("0.1.6-0")

    @property
    def reads_endpoints_from_env_file(self) -> bool:
        """Whether the home's `.env` may set DeepSeek's base URLs. An older dsh does not boot with them."""
        return self.is_at_least("0.2.2-rc.2")

    @property
    def loads_panels(self) -> bool:
        """Whether the UI can show dshd's panels. Their row must be chosen before the boot."""
        return self.is_at_least("0.1.5-0")

    @property
    def locks_files_at_boot(self) -> bool:
        """Whether a boot on a full disk leaves a partial lock file, for which later boots wait half a minute."""
        return self.is_at_least("0.1.1-0")

    def is_at_least(self, version: str) -> bool:
        return Version.parse(self.version) >= version

    def is_newer_than(self, version: str) -> bool:
        return Version.parse(self.version) > version

    def is_older_than(self, other: "Dsh") -> bool:
        return not self.is_at_least(other.version)


ANY_RECENT = Dsh((), "0.2.1")
"""The assumption when no dsh can be asked for its version."""
