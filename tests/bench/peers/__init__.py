"""Programs that do Levee's jobs with other tools. Each runs as a process of its own."""
