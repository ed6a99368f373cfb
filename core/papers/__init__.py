"""The papers' tables, and measuring their counterparts."""
