"""Array operations that know nothing about cameras or networks."""
