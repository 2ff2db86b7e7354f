"""What a search found, as tables, refits, averages, a report and figures."""
