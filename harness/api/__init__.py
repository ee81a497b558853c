"""Everything that dshd asks of a running dsh over HTTP. `client.DshClient` is the interface."""
