"""What every layer needs and none owns: errors, durable files, processes, waiting."""
