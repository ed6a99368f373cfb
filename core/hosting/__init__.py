"""What the dashboard's visitors may do. Scripts and the command line are never limited."""
