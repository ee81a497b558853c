"""The browser's code: dshd's page, and the panels inside dsh."""

from pathlib import Path

FILES = Path(__file__).parent
