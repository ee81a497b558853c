"""Every operation, registered in the order in which the help lists them."""

# ruff: noqa: F401, I001
# pyright: reportUnusedImport=false
from . import status, lifecycle, snapshots, restore, changes, repairs, approvals, testbed, twin, comm
from . import plans, endeavour, graph, commander, members, board, overview, notify
from .dispatch import perform
from .table import OPERATIONS

__all__ = ["OPERATIONS", "perform"]
