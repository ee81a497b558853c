"""Every dsh that is not main: the static check, trials, the gate and the standby."""
