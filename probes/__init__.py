"""Checks on a dsh and the verdicts drawn from them. Nothing here changes anything."""
