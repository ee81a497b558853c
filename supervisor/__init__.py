"""The daemon and its faces: life support, evolve, recovery, ctl, metrics and the service."""
