"""The paper's network and how it learns."""
