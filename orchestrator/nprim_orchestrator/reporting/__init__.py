"""From rows to statistics, tables and the report."""
