"""Plans as one event-sourced model. The pair, the task graph, the party and the status board are policies of it."""
