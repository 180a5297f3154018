"""One SQLite store for FactBank and the other event factuality corpora."""
