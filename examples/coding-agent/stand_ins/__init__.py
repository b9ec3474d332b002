"""A model API and a mirror on loopback, behind HTTPS. They need only the standard library."""
