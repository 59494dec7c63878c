"""How fast the product is, each part beside its baseline."""
