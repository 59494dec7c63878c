"""True geometry: shapes, random forests and scenarios."""
