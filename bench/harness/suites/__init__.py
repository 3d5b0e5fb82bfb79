"""Where programs and their inputs come from. Each module describes its suites, and prepares a workload."""
