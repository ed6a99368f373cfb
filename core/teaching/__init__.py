"""The lessons, the glossary and the presentation, apart from how they are drawn."""
