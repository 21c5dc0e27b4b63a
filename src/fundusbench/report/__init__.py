"""From scores to tables, figures and the report. No training code imports this."""
