"""What the tests and the benchmarks drive: the installed dshd, a real dsh, and a scripted model on loopback."""
