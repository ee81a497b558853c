"""Telling a person. `watch` and `concerns` decide what to say; `observer`, `outbox` and `sinks` are their shell."""
